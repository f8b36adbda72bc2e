/* convert.h: turns Redis layout 1, in which the engine kept whole queues, into a journal. Both calls block.
 */
#ifndef STORE_ENGINE_CONVERT_H
#define STORE_ENGINE_CONVERT_H

#include "journal/journal.h"
#include "store/engine/engine.h"

/* Changes nothing. False, with ENGINE_UNFIT, while a node that uses layout 1 is alive, or if there are
 * queues to convert and the URL asks for several partitions. */
MUST_CHECK bool convert_check(struct engine *engine, struct error *error);

/* What receipts of layout 1 carry in `store`: four bytes for each of its partitions, as from wire_put_32. */
struct old_tags {
    char bytes[4 * SHARD_TAGS];
    size_t size;
};

/* Moves every queue of layout 1 into the journal on this disk, going on from wherever an earlier try ended.
 * With none, it leaves the disk alone. */
MUST_CHECK bool convert_queues(struct engine *engine, struct disk *disk, struct journal_options options,
                               struct old_tags *old_tags, struct error *error);

#endif
