/* requests.h: the one block, from the worker's pool, that holds a batch's requests and then its operations.
 * Codecs fill it through protocol.h. */
#ifndef CONNECTION_REQUESTS_H
#define CONNECTION_REQUESTS_H

#include "connection/protocol.h"

/* What a reply function asked for with request_continue. */
struct continuation {
    struct request *block; /* Or NULL. It has room for as many requests as the old, and for the operations. */
    uint32_t op_count;
};

/* Switches to the continuation's block. Only the newest request is copied there, at the same index. */
void requests_continue(struct client *client, const struct continuation *next);
void requests_free(struct client *client);

#endif
