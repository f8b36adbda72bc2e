/* transaction.h: the commands between MULTI and EXEC. EXEC turns them into one chain of operations, which a
 * store runs with nothing in between and keeps whole or not at all. */
#ifndef PROTOCOL_RESP_TRANSACTION_H
#define PROTOCOL_RESP_TRANSACTION_H

#include "protocol/resp/commands.h"

void transaction_queue(const struct command *command, struct call *call);
/* Makes the EXEC of an open transaction fail, since one of its commands was refused. */
void transaction_mark_failed(struct resp_state *state);
void transaction_end(struct resp_state *state);

#endif
