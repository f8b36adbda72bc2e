/* sink.h: what stands between the sources of `saker import` and the server. A source reads its input in order
 * and hands over queues and messages; it knows nothing of batches or HTTP. To add one, write its function and
 * give it a row and an option in import.c. */
#ifndef CLI_TRANSFER_SINK_H
#define CLI_TRANSFER_SINK_H

#include "base/error.h"
#include "cli/client/record.h"
#include "cli/progress.h"
#include "queue/op.h"

/* Once a call has failed, the source returns false at once and leaves the error as it is. */
struct sink {
    /* Creates the queue if need be. `change` is as the API takes it: "settings" and "labels", both optional.
     */
    bool (*configure)(struct sink *sink, const char *queue, const json_t *change, struct error *error);
    /* `rules` are as the API takes them. */
    bool (*set_group)(struct sink *sink, const char *queue, struct slice group, const json_t *rules,
                      struct error *error);
    /* The message is copied, and stored later. */
    bool (*put)(struct sink *sink, const char *queue, const struct record *record, struct error *error);
    /* Sets a schedule. `schedule` is as the API takes it. */
    bool (*schedule)(struct sink *sink, const char *queue, struct slice name, const json_t *schedule,
                     struct error *error);
    /* Creates the queue if need be, and gives the name of the queue for its dead letters. */
    bool (*find_dead_letter_queue)(struct sink *sink, const char *queue, char name[QUEUE_NAME_MAX + 1],
                                   struct error *error);
    /* Returns once every message so far is stored. */
    bool (*flush)(struct sink *sink, struct error *error);
    /* Tells of input that was passed over. If it may have held messages, the import ends as a failure. */
    void (*warn)(struct sink *sink, bool is_loss, const char *words);

    /* The source keeps these up to date. A refusal is reported as, say, "line 7". */
    const char *unit;
    int64_t position;
    struct progress progress;
};

PRINTF_LIKE(3, 4) void sink_warn(struct sink *sink, bool is_loss, const char *format, ...);

/* Reads whatever `where` names. An error of its own says where in the input it arose. */
typedef bool import_source(const char *where, struct sink *sink, struct error *error);

/* JSON Lines as `saker export` writes them, from a file, or standard input for NULL or "-". */
import_source jsonl_import;
/* A folder of Kestrel's journals, which it only reads. */
import_source kestrel_import;
/* The lists of a Redis server, given its URL. It only reads. */
import_source redis_lists_import;
/* The jobs of a running beanstalkd, given its address. It deletes each there once it is stored. */
import_source beanstalkd_import;

#endif
