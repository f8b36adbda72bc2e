/* codec.h: operations and their results as bytes, for a batch that is forwarded to its owner.
 * What is decoded points into the bytes, and into the arena. Malformed bytes fail, and do no harm. */
#ifndef STORE_ENGINE_CODEC_H
#define STORE_ENGINE_CODEC_H

#include "base/arena.h"
#include "base/wire.h"
#include "queue/op.h"

/* Raise it when anything that nodes send one another changes. */
enum { FORWARDING_VERSION = 1 };

/* Each function both encodes and decodes, so that the two cannot disagree. */
struct codec {
    struct buffer *out; /* NULL to decode. */
    struct wire in;
    struct arena *arena;
};

void code_numbers(struct codec *codec, int64_t *numbers, size_t count);
void code_requests(struct codec *codec, struct op **ops, uint32_t *count);
/* For operations that both sides have. */
void code_results(struct codec *codec, struct op *ops, uint32_t count);

#endif
