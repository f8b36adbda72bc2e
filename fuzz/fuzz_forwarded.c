/* Reads the input as a forwarded batch's operations, and what follows as their results. Whatever is accepted
 * must encode to bytes that are accepted too, and mean the same. */
#include <assert.h>

#include "store/engine/codec.h"
#include "support/fuzz.h"

/* Decodes the bytes and encodes them again, which reads all that the operations point to. */
static bool recode(struct slice bytes, bool with_results, struct buffer *out)
{
    struct arena arena = {0};
    struct codec decoder = {.in.rest = bytes, .arena = &arena}, encoder = {.out = out};
    struct op *ops = NULL;
    uint32_t count = 0;
    code_requests(&decoder, &ops, &count);
    if (!decoder.in.failed) code_requests(&encoder, &ops, &count);
    if (!decoder.in.failed && with_results) code_results(&decoder, ops, count);
    if (!decoder.in.failed && with_results) code_results(&encoder, ops, count);
    arena_free(&arena);
    return !decoder.in.failed;
}

static void check(struct slice bytes, bool with_results)
{
    struct buffer once = {0}, twice = {0};
    if (recode(bytes, with_results, &once)) {
        bool accepted = recode(buffer_slice(&once), with_results, &twice);
        assert(accepted && slice_equal(buffer_slice(&once), buffer_slice(&twice)));
    }
    buffer_free(&once);
    buffer_free(&twice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {(const char *)data, size};
    check(bytes, false);
    check(bytes, true);
    return 0;
}
