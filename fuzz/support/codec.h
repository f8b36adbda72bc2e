/* codec.h: the whole of a fuzz target for a protocol. */
#ifndef FUZZ_SUPPORT_CODEC_H
#define FUZZ_SUPPORT_CODEC_H

#include "support/dry_run.h"
#include "support/fuzz.h"

/* Runs the bytes as a client's input: once whole, and once in small pieces. */
static inline int fuzz_codec(const struct protocol *protocol, const uint8_t *data, size_t size)
{
    struct slice input = {(const char *)data, size};
    struct buffer replies = {0};
    dry_run(protocol, input, 0, NULL, &replies);
    dry_run(protocol, input, 1 + size % 7, NULL, &replies);
    buffer_free(&replies);
    return 0;
}

#endif
