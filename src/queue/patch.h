/* patch.h: the few entries of a stored page that have changed since it was stored.
 *
 * Rewriting a page costs some 20 KiB, which is too much for one message that falls due, is leased or is
 * removed in the middle of a long backlog. So the stored bytes stay as they are, and the page keeps a patch
 * of a few bytes a change, in memory and in each checkpoint. Only when the patch outgrows its limit is the
 * page rewritten. docs/storage.md gives the format. */
#ifndef QUEUE_PATCH_H
#define QUEUE_PATCH_H

#include "queue/entry.h"

enum { PATCH_MAX = 320 };

/* Describes the entries that are marked `patched`. False if that takes more than `limit`, which is at most
 * PATCH_MAX. */
bool patch_write(const struct entry *entries, size_t count, size_t limit, char patch[PATCH_MAX],
                 size_t *size);
/* Changes the entries that it names, and marks them `patched`. */
void patch_apply(struct slice patch, struct entry *entries, size_t count);

#endif
