/* settings.h: what can be set on a queue, declared once in one table, and how layers of settings overlay. */
#ifndef QUEUE_SETTINGS_H
#define QUEUE_SETTINGS_H

#include "base/buffer.h"
#include "base/error.h"

#define SETTING_LABEL_PREFIX "label."
#define ALIAS_FOR_ALIAS "queue '%.*s' is an alias, and so cannot be fed by another queue"
#define MESSAGE_SIZE_CEILING (64 * MIB) /* The most that max_item_size can be. */

#define RATE_MAX (INT64_C(1000000) * 3600) /* A million a second. */

enum { SETTING_PAIRS_MAX = 256 }; /* In one request. */

static inline bool setting_is_label(struct slice name)
{
    return slice_starts_with(name, SLICE(SETTING_LABEL_PREFIX));
}

/* Shortcuts that consult the rules once for many messages, or not at all. Each is open to a queue only while
 * every setting that differs from its built-in default lists it in its row. So a new setting turns them all
 * off, until somebody has shown that it is safe. */
enum fast_path {
    FAST_MERGED_PUTS = 1 << 0,  /* Pipelined puts run as one: see merge.h. */
    FAST_MERGED_TAKES = 1 << 1, /* Likewise takes and moves. */
    FAST_RUNS = 1 << 2,         /* Plain entries are delivered in runs, and skip the rules of order.c. */
    FAST_DELIVERIES = FAST_MERGED_TAKES | FAST_RUNS,
    FAST_ALL = FAST_MERGED_PUTS | FAST_DELIVERIES,
};

/* One layer. All zeros is a layer that sets nothing. A limit of 0 is no limit. */
struct settings {
    uint64_t given;      /* A bit for each row of setting_table that this layer sets. */
    unsigned fast_paths; /* In an overlay: those that its settings leave open. */
    int64_t max_items, max_size, max_item_size, discard_old_when_full;
    int64_t max_age, max_queue_age;
    int64_t lease, delay, wait, max_open_reads, open_read_timeout;
    int64_t retry_backoff, retry_backoff_max, max_deliveries, accept_dead_letters;
    int64_t fair, group_concurrency, max_leased, rate, group_rate, burst;
    int64_t dedupe_window, dedupe_per_group, content_dedupe;
    int64_t fanout_only, journal, paused;
    /* NULL or empty when unused. */
    char *move_expired_to, *dead_letter_queue, *dead_letter_sources, *subscribe_to, *alias_for;
};

enum setting_type {
    SETTING_COUNT,
    SETTING_SIZE,
    SETTING_DURATION, /* A bare number is milliseconds, as in Kestrel. */
    SETTING_RATE,     /* Written as "50/s", and kept as a number an hour. */
    SETTING_SWITCH,
    SETTING_QUEUE,
    SETTING_QUEUES, /* Joined by commas. */
};

struct setting {
    const char *name;
    enum setting_type type;
    size_t offset;
    int64_t initial, least, most;
    unsigned fast_paths; /* Those that give the right results whatever its value. */
    bool own; /* Says what one queue is, so it neither stands in [defaults] nor passes to subscribers. */
    bool is_client_default; /* Only stands in for what a request may say, so whoever creates a queue may set
                               it. */
    const char *help;
};

/* Its value is then kept as text. Any other setting's is a number. */
static inline bool setting_names_queues(const struct setting *setting)
{
    return setting->type == SETTING_QUEUE || setting->type == SETTING_QUEUES;
}

/* Whether settings_format gives text that JSON must quote. */
static inline bool setting_formats_as_text(const struct setting *setting)
{
    return setting_names_queues(setting) || setting->type == SETTING_RATE;
}

extern const struct setting setting_table[];
extern const size_t setting_count;

/* In any letter case. For an unknown name: NULL, and an error that suggests a close one. */
const struct setting *setting_find(struct slice name, struct error *error);
/* The row for the field at this offset in struct settings. */
const struct setting *setting_row(size_t offset);
MUST_CHECK bool settings_set(struct settings *layer, const struct setting *setting, struct slice value,
                             struct error *error);
bool settings_given(const struct settings *layer, const struct setting *setting);
/* As settings_set reads it: a plain decimal, "true" or "false", or text. */
void settings_format(const struct settings *layer, const struct setting *setting, struct buffer *out);
bool settings_agree(const struct settings *a, const struct settings *b, const struct setting *setting);
/* Whether the layer makes sense on that queue. */
bool settings_suit(const struct settings *layer, struct slice queue, struct error *error);
void settings_free(struct settings *layer);

/* The built-in defaults, to overlay onto. The result borrows its layers' text and is never freed. */
struct settings settings_builtin(void);
/* With `inherited`, leaves out the layer's `own` settings. */
void settings_overlay(struct settings *onto, const struct settings *layer, bool inherited);

#endif
