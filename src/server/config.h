/* config.h: the server's own settings, declared once in one table, and the rulebook for its queues.
 * A flag beats a SAKER_* variable, which beats the file, which beats the default. */
#ifndef SERVER_CONFIG_H
#define SERVER_CONFIG_H

#include "queue/rulebook.h"

/* Sizes are bytes and durations milliseconds. Text that is not set is NULL. */
struct config {
    char *config, *data, *store;
    char *memcache, *http, *resp, *beanstalk;
    int64_t sync, threads, memory, segment_size;
    char *token, *token_file;
    int64_t no_auth, beanstalk_no_auth;
    char *tls_cert, *tls_key, *tls;
    char *allowed_hosts, *public_url;
    int64_t encrypted_disk;
    int64_t max_connections, max_request_size, max_pipeline, max_output, buffer_memory, max_pending_puts;
    int64_t request_timeout, peer_timeout, shutdown_timeout;
    struct queue_limits limits;
    int64_t log_level, log_format, slow_request, metrics_queues;

    struct rulebook *book; /* Whoever takes ownership sets this to NULL. */
};

enum option_type {
    OPTION_TEXT,
    OPTION_ADDRESS,
    OPTION_COUNT,
    OPTION_SIZE,
    OPTION_DURATION,
    OPTION_SWITCH,
    OPTION_CHOICE, /* The index of one of the words in `hint`. */
    OPTION_SYNC,
};

struct config_option {
    const char *name;
    size_t offset;
    enum option_type type;
    const char *hint;    /* What the value is called in the help. */
    const char *initial; /* As a user would write it. */
    int64_t least, most;
    bool live;   /* A reload applies it. */
    bool secret; /* It has no flag, and is never shown. */
    const char *help;
};

extern const struct config_option config_options[];
extern const size_t config_option_count;

/* Reads the flags, the environment and the file. Call config_free whatever the outcome. */
MUST_CHECK bool config_load(struct config *config, int flag_count, char *const *flags, struct error *error);
void config_free(struct config *config);

/* The parts of config_load. */
MUST_CHECK bool config_init(struct config *config, struct error *error);
MUST_CHECK bool config_parse_file(struct config *config, const char *source, struct slice text,
                                  struct error *error);
/* In any letter case, with - for _. For an unknown name: NULL, and an error that suggests a close one. */
const struct config_option *config_find(struct slice name, struct error *error);
MUST_CHECK bool config_set(struct config *config, const struct config_option *option, struct slice value,
                           struct error *error);

bool config_option_equal(const struct config *a, const struct config *b, const struct config_option *option);
/* Writes the settings in effect as a settings file, without secrets. */
void config_write(const struct config *config, struct buffer *out);
/* Writes nothing for a setting that has no default, or is a switch. */
void config_write_default(const struct config_option *option, struct buffer *out);

#endif
