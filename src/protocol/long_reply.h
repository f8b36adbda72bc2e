/* long_reply.h: a reply that is gathered over several rounds of a request, because its size must be sent
 * first. It is then sent in parts, so that no other connection waits while all of it is copied. */
#ifndef PROTOCOL_LONG_REPLY_H
#define PROTOCOL_LONG_REPLY_H

#include "connection/protocol.h"

/* The queues that one round of a listing asks for. */
enum { QUEUES_A_ROUND = 1000 };

/* All zeros is empty. Its parts are in client_alloc memory. */
struct long_reply {
    struct reply_part *first, *last;
    size_t size;
};

/* Appends a copy of the buffer, and frees that. */
void long_reply_add(struct client *client, struct long_reply *reply, struct buffer *text);
/* Appends the parts of another. */
void long_reply_join(struct long_reply *reply, struct long_reply more);
/* From a reply function that may call request_continue, and last: it takes the request over. */
void long_reply_send(struct client *client, struct request *request, struct long_reply reply,
                     struct buffer *out);

#endif
