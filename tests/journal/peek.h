/* peek.h: a look inside a rig's journal, for tests that must act at a chosen point of its maintenance. */
#ifndef JOURNAL_PEEK_H
#define JOURNAL_PEEK_H

#include "journal/internal.h"
#include "store/local/state.h"
#include "support/rig.h"

static inline struct journal *peek_journal(const struct rig *rig)
{
    return CONTAINER_OF(rig->store, struct local_store, store)->journal;
}

/* Makes a checkpoint due, as the retry timer does on a full disk, and sends a request so that the store
 * notices. It runs nothing. */
static inline void peek_ask_for_checkpoint(struct rig *rig)
{
    static struct op count;
    count = (struct op){.kind = OP_COUNT, .queue = SLICE("q")};
    rig_run_until_idle(rig);
    peek_journal(rig)->wants_checkpoint = true;
    rig_send(rig, RIG_CLIENTS - 1, &count, 1);
}

#endif
