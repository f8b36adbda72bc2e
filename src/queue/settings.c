#include "queue/settings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/suggest.h"
#include "base/units.h"
#include "queue/op.h"

enum { MOST_ALIAS_TARGETS = 100, LONGEST_QUOTED = 60 };

#define ROW(field, kind) .name = #field, .type = SETTING_##kind, .offset = offsetof(struct settings, field)
#define CENTURY_MS (36500 * DAY_MS)

const struct setting setting_table[] = {
    {ROW(max_items, COUNT), .fast_paths = FAST_DELIVERIES, .most = INT64_MAX,
     .help = "Full at this many waiting messages; 0 is no limit"},
    {ROW(max_size, SIZE), .fast_paths = FAST_DELIVERIES, .most = INT64_MAX,
     .help = "Full once waiting bodies reach this size; 0 is no limit"},
    {ROW(max_item_size, SIZE), .fast_paths = FAST_ALL, .initial = MIB, .least = 1,
     .most = MESSAGE_SIZE_CEILING, .help = "The largest body accepted"},
    {ROW(discard_old_when_full, SWITCH), .fast_paths = FAST_ALL,
     .help = "When full, drop the oldest ready messages to make room"},
    {ROW(max_age, DURATION), .fast_paths = FAST_MERGED_PUTS, .most = CENTURY_MS,
     .help = "Messages expire this long after their put; 0 is never"},
    {ROW(move_expired_to, QUEUE), .fast_paths = FAST_ALL,
     .help = "Expired messages go to this queue rather than being dropped"},
    {ROW(max_queue_age, DURATION), .fast_paths = FAST_ALL, .most = CENTURY_MS,
     .help = "Delete the queue once it has been empty and unused this long; 0 is never"},
    {ROW(lease, DURATION), .fast_paths = FAST_ALL, .is_client_default = true, .initial = 30 * SECOND_MS,
     .most = OP_TIME_MAX, .help = "How long a lease lasts when the request does not say"},
    {ROW(delay, DURATION), .fast_paths = FAST_DELIVERIES, .most = OP_TIME_MAX,
     .help = "The delay of a put that does not give one"},
    {ROW(wait, DURATION), .fast_paths = FAST_ALL, .is_client_default = true, .most = OP_TIME_MAX,
     .help = "How long a receive waits when the request does not say"},
    {ROW(max_open_reads, COUNT), .fast_paths = FAST_ALL, .initial = 100, .least = 1, .most = 100000,
     .help = "Open reads that one connection may hold on the queue"},
    {ROW(open_read_timeout, DURATION), .fast_paths = FAST_ALL, .most = OP_TIME_MAX,
     .help = "An open read comes back after this long; 0 is only when its connection ends"},
    {ROW(retry_backoff, DURATION), .fast_paths = FAST_ALL, .most = OP_TIME_MAX,
     .help = "The delay after a first failed delivery; it doubles with each further one"},
    {ROW(retry_backoff_max, DURATION), .fast_paths = FAST_ALL, .initial = HOUR_MS, .most = OP_TIME_MAX,
     .help = "The longest back-off"},
    {ROW(max_deliveries, COUNT), .fast_paths = FAST_MERGED_PUTS | FAST_RUNS, .most = INT32_MAX,
     .help = "After this many deliveries a message moves to dead_letter_queue; 0 is no limit"},
    {ROW(dead_letter_queue, QUEUE), .fast_paths = FAST_ALL,
     .help = "Where dead letters go; otherwise NAME-dead"},
    {ROW(accept_dead_letters, SWITCH), .fast_paths = FAST_ALL, .initial = true, .own = true,
     .help = "When off, no request may make this queue another's dead_letter_queue"},
    {ROW(dead_letter_sources, QUEUES), .fast_paths = FAST_ALL, .own = true,
     .help = "If set, a request may make this the dead_letter_queue of these queues only"},
    {ROW(fair, SWITCH), .fast_paths = FAST_MERGED_PUTS,
     .help = "Groups take turns, and messages with no group count as one more"},
    {ROW(group_concurrency, COUNT), .fast_paths = FAST_ALL, .initial = 1, .most = INT32_MAX,
     .help = "The most messages of one group out at once; 1 keeps it in order, and 0 is no limit"},
    {ROW(max_leased, COUNT), .fast_paths = FAST_ALL, .most = INT32_MAX,
     .help = "The most messages out at once; 0 is no limit"},
    {ROW(rate, RATE), .fast_paths = FAST_ALL, .most = RATE_MAX,
     .help = "The most deliveries, such as 50/s, 300/m or 1000/h"},
    {ROW(group_rate, RATE), .fast_paths = FAST_ALL, .most = RATE_MAX,
     .help = "The most deliveries from each group, written like rate"},
    {ROW(burst, COUNT), .fast_paths = FAST_ALL, .most = 1000000,
     .help = "How many deliveries a rate allows at once; 0 is 10 ms' worth, and at least 1"},
    {ROW(dedupe_window, DURATION), .fast_paths = FAST_ALL, .initial = 5 * MINUTE_MS, .least = 1,
     .most = OP_TIME_MAX, .help = "How long a dedupe key is remembered"},
    {ROW(dedupe_per_group, SWITCH), .fast_paths = FAST_ALL, .is_client_default = true,
     .help = "A dedupe key counts only within its group"},
    {ROW(content_dedupe, SWITCH), .fast_paths = FAST_ALL, .is_client_default = true,
     .help = "An SQS FIFO send without a dedupe key uses its body's digest"},
    {ROW(subscribe_to, QUEUE), .fast_paths = FAST_ALL, .own = true,
     .help = "Get a copy of each put to this queue"},
    {ROW(fanout_only, SWITCH), .fast_paths = FAST_DELIVERIES, .own = true,
     .help = "Pass puts to subscribers and keep no copy"},
    {ROW(alias_for, QUEUES), .fast_paths = FAST_DELIVERIES, .own = true,
     .help = "Pass puts to these queues; the alias itself gives nothing"},
    {ROW(journal, SWITCH), .fast_paths = FAST_ALL, .initial = true,
     .help = "When off, new messages stay in memory and end with the server"},
    {ROW(paused, SWITCH), .fast_paths = FAST_ALL, .own = true, .help = "Accept puts but deliver nothing"},
};
const size_t setting_count = COUNT_OF(setting_table);
_Static_assert(COUNT_OF(setting_table) <= 64, "widen settings.given");

static uint64_t bit_of(const struct setting *setting)
{
    return UINT64_C(1) << (setting - setting_table);
}

static int64_t *number_in(const struct settings *layer, const struct setting *setting)
{
    return (int64_t *)(void *)((char *)layer + setting->offset);
}

static char **text_in(const struct settings *layer, const struct setting *setting)
{
    return (char **)(void *)((char *)layer + setting->offset);
}

const struct setting *setting_find(struct slice name, struct error *error)
{
    for (size_t i = 0; i < setting_count; i++)
        if (slice_equal_nocase(name, slice_of(setting_table[i].name))) return &setting_table[i];
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < setting_count; i++) suggestion_offer(&suggestion, setting_table[i].name);
    error_set(error, "unknown queue setting '%.*s'%s", SLICE_ARGS(slice_prefix(name, LONGEST_QUOTED)),
              suggestion_hint(&suggestion));
    return NULL;
}

const struct setting *setting_row(size_t offset)
{
    const struct setting *row = setting_table;
    while (row->offset != offset) row++;
    return row;
}

static bool parse_number(const struct setting *setting, struct slice text, int64_t *value,
                         struct error *error)
{
    bool parsed;
    const char *wanted;
    switch (setting->type) {
    case SETTING_SWITCH:
        parsed = parse_switch(text, value);
        wanted = "true or false";
        break;
    case SETTING_SIZE:
        parsed = parse_size(text, value);
        wanted = "a size such as 64MiB";
        break;
    case SETTING_DURATION:
        parsed = parse_duration(text, 1, value);
        wanted = "a duration such as 30s";
        break;
    case SETTING_RATE:
        parsed = parse_rate(text, value) && *value <= RATE_MAX;
        wanted = "a rate such as 50/s, 300/m or 1000/h, up to 1000000/s";
        break;
    default: parsed = slice_to_int(slice_trim(text), value); wanted = "a whole number";
    }
    if (!parsed)
        return error_set(error, "%s must be %s, not '%.*s'", setting->name, wanted,
                         SLICE_ARGS(slice_prefix(text, LONGEST_QUOTED)));
    if (setting->type == SETTING_SWITCH || (*value >= setting->least && *value <= setting->most)) return true;
    const char *unit = setting->type == SETTING_SIZE       ? " bytes"
                       : setting->type == SETTING_DURATION ? " ms"
                                                           : "";
    return error_set(error, "%s must be from %" PRId64 " to %" PRId64 "%s", setting->name, setting->least,
                     setting->most, unit);
}

static char *parse_names(const struct setting *setting, struct slice text, struct error *error)
{
    struct buffer names = {0};
    for (size_t count = 0; text.size; count++) {
        struct slice name = text;
        if (setting->type == SETTING_QUEUES)
            name = slice_trim(slice_cut(&text, ','));
        else
            text.size = 0;
        if (!queue_name_valid(name) || count == MOST_ALIAS_TARGETS) {
            if (count == MOST_ALIAS_TARGETS)
                error_set(error, "%s may name at most %d queues", setting->name, MOST_ALIAS_TARGETS);
            else
                error_set(error, "%s: " QUEUE_NAME_RULE, setting->name);
            buffer_free(&names);
            return NULL;
        }
        if (count) buffer_add_char(&names, ',');
        buffer_add(&names, name);
    }
    buffer_add_char(&names, '\0');
    if (!names.failed) return names.data;
    buffer_free(&names);
    error_set(error, "out of memory");
    return NULL;
}

static void settings_unset(struct settings *layer, const struct setting *setting)
{
    layer->given &= ~bit_of(setting);
    if (!setting_names_queues(setting)) return;
    free(*text_in(layer, setting));
    *text_in(layer, setting) = NULL;
}

bool settings_set(struct settings *layer, const struct setting *setting, struct slice value,
                  struct error *error)
{
    if (setting_names_queues(setting)) {
        char *names = parse_names(setting, value, error);
        if (!names) return false;
        settings_unset(layer, setting);
        *text_in(layer, setting) = names;
    } else {
        int64_t number;
        if (!parse_number(setting, value, &number, error)) return false;
        *number_in(layer, setting) = number;
    }
    layer->given |= bit_of(setting);
    return true;
}

bool settings_given(const struct settings *layer, const struct setting *setting)
{
    return layer->given & bit_of(setting);
}

void settings_format(const struct settings *layer, const struct setting *setting, struct buffer *out)
{
    if (setting_names_queues(setting))
        buffer_add(out, slice_of(*text_in(layer, setting)));
    else if (setting->type == SETTING_SWITCH)
        buffer_add(out, *number_in(layer, setting) ? SLICE("true") : SLICE("false"));
    else if (setting->type == SETTING_RATE)
        format_rate(out, *number_in(layer, setting));
    else
        buffer_add_int(out, *number_in(layer, setting));
}

bool settings_agree(const struct settings *a, const struct settings *b, const struct setting *setting)
{
    if (!setting_names_queues(setting)) return *number_in(a, setting) == *number_in(b, setting);
    return slice_equal(slice_of(*text_in(a, setting)), slice_of(*text_in(b, setting)));
}

bool settings_suit(const struct settings *layer, struct slice queue, struct error *error)
{
    const char *const others[] = {layer->dead_letter_queue, layer->move_expired_to, layer->subscribe_to};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (slice_equal(slice_of(others[i]), queue))
            return error_set(error, "a queue cannot be its own target or source");
    for (struct slice targets = slice_of(layer->alias_for); targets.size;)
        if (slice_equal(slice_cut(&targets, ','), queue))
            return error_set(error, "a queue cannot be an alias for itself");
    return true;
}

void settings_free(struct settings *layer)
{
    for (size_t i = 0; i < setting_count; i++) settings_unset(layer, &setting_table[i]);
}

struct settings settings_builtin(void)
{
    struct settings builtin = {.fast_paths = FAST_ALL};
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++)
        if (!setting_names_queues(setting)) *number_in(&builtin, setting) = setting->initial;
    return builtin;
}

static unsigned open_fast_paths(const struct settings *settings)
{
    unsigned open = FAST_ALL;
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        bool is_default = setting_names_queues(setting) ? slice_of(*text_in(settings, setting)).size == 0
                                                        : *number_in(settings, setting) == setting->initial;
        if (!is_default) open &= setting->fast_paths;
    }
    return open;
}

void settings_overlay(struct settings *onto, const struct settings *layer, bool inherited)
{
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        if (!settings_given(layer, setting) || (inherited && setting->own)) continue;
        onto->given |= bit_of(setting);
        if (setting_names_queues(setting))
            *text_in(onto, setting) = *text_in(layer, setting);
        else
            *number_in(onto, setting) = *number_in(layer, setting);
    }
    onto->fast_paths = open_fast_paths(onto);
}
