/* The shortcut for usual heads reads nothing differently from llhttp. Heads are built at random from ordinary
 * and awkward parts, and some have a byte changed. SAKER_HEADS sets how many are tried. */
#include <inttypes.h>

#include "base/buffer.h"
#include "protocol/http/usual_head.h"
#include "support/check.h"
#include "support/dice.h"
#include "support/seeds.h"

enum { BODY_MAX = 1000, BODY_SIZE = 20, MOST_HEADERS = 5 };

/* The first of each list is ordinary, and is chosen most often. */
#define ANY(dice, list) slice_of((list)[dice_one_in(dice, 6) ? dice_roll(dice, COUNT_OF(list)) : 0])

static void add_header(struct buffer *out, struct dice *dice)
{
    static const char *const headers[][2] = {
        {"Host", "localhost:8080"},
        {"Content-Length", "12"},
        {"content-length", "007"},
        {"CONTENT-LENGTH", "-0"},
        {"Content-Length", "1001"},
        {"Content-Length", "99999999999999999999"},
        {"Content-Lengths", "x"},
        {"Content-Encoding", "gzip"},
        {"Connection", "Keep-Alive"},
        {"Connection", "close"},
        {"Proxy-Connection", "close"},
        {"Upgrade", "h2c"},
        {"Transfer-Encoding", "chunked"},
        {"Expect", "100-continue"},
        {"Authorization", "Bearer a b"},
        {"traceparent", "00-1"},
        {"X-Amz-Target-0123456789", "a value that is longer than a vector: \"x\""},
        {"X_Y", "\xC3\xA9"},
        {"Empty", ""},
    };
    static const char *const joints[] = {": ", ":", ":  ", " : ", ":\t"};
    static const char *const ends[] = {"\r\n", " \r\n", "\n", "\r\n "};
    const char *const *header = headers[dice_roll(dice, COUNT_OF(headers))];
    buffer_add(out, slice_of(header[0]));
    buffer_add(out, ANY(dice, joints));
    buffer_add(out, slice_of(header[1]));
    buffer_add(out, ANY(dice, ends));
}

static struct buffer any_request(struct dice *dice)
{
    static const char *const methods[] = {"POST ", "GET ", "PUT ", "get ", "GET  "};
    static const char *const targets[] = {"/v1/queues/a/take?wait=1s", "/", "/?", "/a#b", "*", "http://a/b"};
    static const char *const versions[] = {" HTTP/1.1\r\n", " HTTP/1.0\r\n", " HTTP/2.0\r\n", "\r\n"};
    struct buffer out = {0};
    buffer_add(&out, ANY(dice, methods));
    buffer_add(&out, ANY(dice, targets));
    buffer_add(&out, ANY(dice, versions));
    for (uint32_t left = dice_roll(dice, MOST_HEADERS); left > 0; left--) add_header(&out, dice);
    buffer_add(&out, SLICE("\r\n"));
    assert_false(out.failed);
    if (dice_one_in(dice, 2)) out.data[dice_roll(dice, (uint32_t)out.size)] = (char)dice_roll(dice, 256);
    buffer_printf(&out, "%0*d", BODY_SIZE, 0);
    return out;
}

static void describe_part(struct buffer *out, struct slice part, const char *input)
{
    buffer_printf(out, " %td+%zu", part.data ? part.data - input : -1, part.size);
}

/* All that the reader says of the input, as text. A reader that has already seen the start of a head takes no
 * shortcut. */
static struct buffer describe_reading(struct buffer input, bool in_two_parts)
{
    struct http_reader reader = {0};
    struct http_request request;
    if (in_two_parts)
        assert_int_equal(http_read(&reader, input.data, 1, BODY_MAX, &request).outcome, READ_MORE);
    struct http_progress progress = http_read(&reader, input.data, input.size, BODY_MAX, &request);
    struct buffer out = {0};
    buffer_printf(&out, "outcome %d, size %zu, status %d", progress.outcome, progress.size, progress.status);
    if (progress.outcome != READ_DONE) return out;
    buffer_printf(&out, ", method %d, %d %d", request.method, request.version_1_0, request.keep_alive);
    describe_part(&out, request.path, input.data);
    describe_part(&out, request.query, input.data);
    describe_part(&out, request.body, input.data);
    for (size_t i = 0; i < FIELD_COUNT; i++) describe_part(&out, request.fields[i], input.data);
    for (size_t i = 0; i < request.header_count; i++) {
        describe_part(&out, request.headers[i].name, input.data);
        describe_part(&out, request.headers[i].value, input.data);
    }
    return out;
}

static void a_usual_head_is_read_as_llhttp_reads_it(void **state)
{
    (void)state;
    struct seeds seeds = seeds_from_environment("SAKER_HEADS", 100000);
    uint64_t usual = 0;
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        struct buffer input = any_request(&(struct dice){.seed = seed});
        struct http_request request;
        if (usual_head_read(buffer_slice(&input), &request).size) {
            struct buffer quick = describe_reading(input, false), slow = describe_reading(input, true);
            if (!slice_equal(buffer_slice(&quick), buffer_slice(&slow)))
                fail_msg("seed %" PRIu64 ": %s\n%s\nis not\n%s", seed, input.data, quick.data, slow.data);
            buffer_free(&quick);
            buffer_free(&slow);
            usual++;
        }
        buffer_free(&input);
    }
    assert_true(usual >= (seeds.end - seeds.first) / 10);
}

static void a_head_that_is_cut_short_is_not_usual(void **state)
{
    (void)state;
    struct slice head =
        SLICE("POST /v1/queues/a/take HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n");
    struct http_request request;
    for (size_t size = 0; size <= head.size; size++)
        assert_int_equal(usual_head_read(slice_prefix(head, size), &request).size,
                         size < head.size ? 0 : size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_usual_head_is_read_as_llhttp_reads_it),
        cmocka_unit_test(a_head_that_is_cut_short_is_not_usual),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
