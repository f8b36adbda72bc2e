/* access.h: checks a request against the client's token. The check looks at the request's operations rather
 * than its bytes, so every protocol gets the same rules. */
#ifndef CONNECTION_ACCESS_H
#define CONNECTION_ACCESS_H

#include "connection/protocol.h"
#include "connection/tokens.h"

/* Call it only on a server that has tokens. `token` is NULL if the client has not logged in.
 * With REFUSAL_FORBIDDEN, `cause` names the token, the right that it lacks, and the queue. */
enum refusal access_check(const struct token *token, const struct request *request, const struct op *ops,
                          struct error *cause);

/* Whether a client with one token may end the wait of a client with the other. Either may be NULL. */
bool access_may_unblock(const struct token *token, const struct token *waiter);

/* Only the store knows where each dead letter came from, so it is told where the token may send them. */
void access_limit_redrive(const struct token *token, struct op *op);
/* For such a redrive that has ended in OP_FORBIDDEN: adds the token and the right to the store's cause. */
void access_explain_redrive(const struct token *token, const struct op *op, struct error *cause);

/* A token with queue patterns must see only its own queues in an OP_LIST. Call access_narrow before the
 * listing runs and access_filter after it. The result then holds only queues that the token may use, and its
 * `totals` is NULL. */
void access_narrow(const struct token *token, struct op *op);
void access_filter(const struct token *token, struct op *op);

#endif
