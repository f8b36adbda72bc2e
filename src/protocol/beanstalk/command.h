/* command.h: what the beanstalkd commands share: their arguments, and the ways to answer. */
#ifndef PROTOCOL_BEANSTALK_COMMAND_H
#define PROTOCOL_BEANSTALK_COMMAND_H

#include "protocol/beanstalk/beanstalk.h"
#include "protocol/beanstalk/state.h"
#include "queue/locator.h"

/* A command line whose arguments have been checked against its row in beanstalk.c. */
struct arguments {
    struct slice tube;
    uint64_t numbers[4]; /* In the order given. All but a job's id are below 2^32. */
    struct slice after;  /* Whatever has arrived behind the line. */
    size_t span; /* The line's size. A command with data adds that, or sets 0 until it has all come. */
};

/* Adds the command's request. */
typedef void command_fn(struct client *client, struct arguments *arguments);

command_fn beanstalk_put, beanstalk_reserve, beanstalk_reserve_with_timeout;
command_fn beanstalk_delete, beanstalk_release, beanstalk_bury, beanstalk_touch, beanstalk_reserve_job,
    beanstalk_kick_job, beanstalk_peek, beanstalk_stats_job;
command_fn beanstalk_use, beanstalk_watch, beanstalk_ignore, beanstalk_list_tube_used,
    beanstalk_list_tubes_watched, beanstalk_peek_ready, beanstalk_peek_delayed, beanstalk_peek_buried,
    beanstalk_kick, beanstalk_pause_tube;
command_fn beanstalk_stats, beanstalk_stats_tube, beanstalk_list_tubes;

/* beanstalk.c */
/* The `cmd-` lines of `stats`. */
void beanstalk_write_command_counts(struct buffer *yaml);

/* reserve.c */
/* Notes that the connection holds the job which the operation has opened, and writes RESERVED. */
void beanstalk_write_reserved(struct client *client, struct tube *tube, const struct op *op,
                              struct buffer *out);

/* stats.c */
/* An empty tube may have waiters or a pause. The store reports those only if it may create the queue. */
static inline struct op beanstalk_stats_op(struct slice tube)
{
    return (struct op){.kind = OP_STATS, .flags = OP_CREATE | OP_TRANSIENT, .queue = tube};
}

/* Whether the tube exists, given that operation's results. If not, it has answered. */
bool beanstalk_check_tube(struct client *client, const struct op *stats, struct buffer *out);
/* For the results of OP_LOCATE. */
void beanstalk_write_job_stats(const struct op *op, struct buffer *out);

/* reply.c */
/* Adds a request that is answered with this word. */
void beanstalk_add_word(struct client *client, const char *word);
/* The same, and logs the cause, which the protocol cannot carry. */
COLD void beanstalk_add_error(struct client *client, const char *word, const char *cause);
/* Writes NOT_FOUND if that is all that went wrong. Otherwise it logs the cause and writes an error. */
COLD void beanstalk_write_failure(struct client *client, const struct op *op, struct buffer *out);
void beanstalk_write_number(struct buffer *out, struct slice word, uint64_t number);
void beanstalk_write_job(struct buffer *out, struct slice word, uint64_t id, struct slice body);
/* Writes OK and the document, and frees that. */
void beanstalk_write_yaml(struct buffer *out, struct buffer *yaml);

#define YAML_START SLICE("---\n")

static inline void yaml_add_item(struct buffer *yaml, struct slice item)
{
    buffer_printf(yaml, "- %.*s\n", SLICE_ARGS(item));
}

#endif
