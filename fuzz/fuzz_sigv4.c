/* Any bytes on the HTTP port of a server with a token, seeded with forged signatures. Nothing may reach the
 * store. A signature is checked only if its date is recent, so YYYYMMDD and THHMMSSZ stand for the present.
 */
#include <stdlib.h>
#include <time.h>

#include "protocol/http/http.h"
#include "support/dry_run.h"
#include "support/fuzz.h"

static void fill_in(struct buffer *text, const char *blank, const char *value)
{
    size_t size = strlen(blank);
    char *end = text->data + text->size;
    for (char *at = text->data; (at = memmem(at, (size_t)(end - at), blank, size)); at += size)
        memcpy(at, value, size);
}

static void never_run(struct op *op, struct arena *arena)
{
    (void)op, (void)arena;
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) return 0;
    char now[sizeof "YYYYMMDDTHHMMSSZ"];
    strftime(now, sizeof now, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    struct buffer input = {0}, replies = {0};
    buffer_add(&input, (struct slice){(const char *)data, size});
    fill_in(&input, "YYYYMMDD", now);
    fill_in(&input, "THHMMSSZ", now + strlen("YYYYMMDD"));
    dry_run_with_token(&http_protocol, SLICE("a-secret-that-no-input-has"), buffer_slice(&input), never_run,
                       &replies);
    buffer_free(&input);
    buffer_free(&replies);
    return 0;
}
