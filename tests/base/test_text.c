/* Numbers, units, names and UTF-8 as users write them. */
#include <jansson.h>
#include <stdio.h>

#include "base/json.h"
#include "base/suggest.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "queue/receipt.h"
#include "support/check.h"
#include "support/dice.h"

static void numbers_are_read_exactly_or_refused(void **state)
{
    (void)state;
    const int64_t values[] = {0, -1, 42, INT64_MAX, INT64_MIN};
    const char *const refused[] = {"", "-", "+1", " 1", "1x", "9223372036854775808", "-9223372036854775809"};
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        struct buffer text = {0};
        buffer_add_int(&text, values[i]);
        assert_true(slice_to_int(buffer_slice(&text), &value));
        assert_int_equal(value, values[i]);
        buffer_free(&text);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) assert_false(slice_to_int(slice_of(refused[i]), &value));
}

static void numbers_are_written_as_printf_writes_them(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int64_t value = 0; value < INT64_MAX / 2; value += 1 + value / 10000) {
        char expected[DECIMAL_ROOM + 1];
        text.size = 0;
        buffer_add_int(&text, value);
        assert_int_equal(text.size, snprintf(expected, sizeof expected, "%lld", (long long)value));
        assert_memory_equal(text.data, expected, text.size);
    }
    buffer_free(&text);
}

static void a_bad_byte_is_found_anywhere_in_a_long_text(void **state)
{
    (void)state;
    char text[200];
    for (size_t at = 0; at < sizeof text; at++) {
        memset(text, 'a', sizeof text);
        text[at] = '\xc3';
        assert_false(slice_is_utf8((struct slice){text, sizeof text}));
        if (at + 1 < sizeof text) text[at + 1] = '\xa9';
        assert_int_equal(slice_is_utf8((struct slice){text, sizeof text}), at + 1 < sizeof text);
    }
}

/* Every run of four bytes from the edges of UTF-8's ranges, in text that moves it across a vector's end. */
static void utf8_is_judged_as_jansson_judges_it(void **state)
{
    (void)state;
    static const unsigned char edges[] = {0x00, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC1, 0xC2,
                                          0xDF, 0xE0, 0xE1, 0xED, 0xEF, 0xF0, 0xF1, 0xF4, 0xF5, 0xFF};
    const size_t count = COUNT_OF(edges);
    struct dice dice = {.seed = 1};
    for (size_t run = 0; run < count * count * count * count; run++) {
        char text[300];
        memset(text, 'a', sizeof text);
        if (dice_one_in(&dice, 2)) memcpy(text, "\xc3\xa9", 2);
        size_t size = 2 + dice_roll(&dice, 150);
        for (size_t i = 0, rest = run; i < 4; i++, rest /= count) text[size++] = (char)edges[rest % count];
        if (dice_one_in(&dice, 2)) size += dice_roll(&dice, 140);
        json_t *string = json_stringn(text, size);
        assert_int_equal(slice_is_utf8((struct slice){text, size}), string != NULL);
        json_decref(string);
    }
}

static void units_are_read_in_any_case_and_never_round_to_zero(void **state)
{
    (void)state;
    const struct {
        const char *text;
        int64_t ms, bytes; /* -1: refused. */
    } cases[] = {{"250", 250, 250},
                 {" 30 S ", 30000, -1},
                 {"1.5m", 90000, 3 * MIB / 2},
                 {"64mib", -1, 64 * MIB},
                 {"2GB", -1, 2000000000},
                 {"0.0001s", 1, -1},
                 {"99999999999999d", -1, -1},
                 {"-1", -1, -1},
                 {"1,5s", -1, -1},
                 {"", -1, -1},
                 {"1.", -1, -1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t value;
        assert_int_equal(parse_duration(slice_of(cases[i].text), 1, &value) ? value : -1, cases[i].ms);
        assert_int_equal(parse_size(slice_of(cases[i].text), &value) ? value : -1, cases[i].bytes);
    }
    struct buffer text = {0};
    format_duration(&text, 90000);
    format_size(&text, 3 * MIB / 2);
    assert_slice_equal(buffer_slice(&text), "90s1536KiB");
    buffer_free(&text);
}

static void a_time_needs_an_offset_and_a_day_that_exists(void **state)
{
    (void)state;
    const struct {
        const char *text;
        int64_t ms;
    } cases[] = {{"1970-01-01T00:00:00Z", 0},
                 {"1969-12-31t23:59:59z", -1000},
                 {"1985-04-12T23:20:50.52Z", 482196050520},
                 {"1996-12-19 16:39:57-08:00", 851042397000},
                 {"1990-12-31T23:59:60Z", 662688000000},
                 {"2028-02-29T05:45:00.000000+05:45", 1835395200000},
                 {"2028-02-29T00:00:00.9990001Z", 1835395201000}};
    const char *const refused[] = {"",
                                   "2030-01-31",
                                   "2030-01-31T09:00:00",
                                   "2030-01-31T09:00Z",
                                   "2030-02-29T09:00:00Z",
                                   "2030-00-10T09:00:00Z",
                                   "2030-01-00T09:00:00Z",
                                   "2030-1-31T09:00:00Z",
                                   "2030-01-31T24:00:00Z",
                                   "2030-01-31T09:00:00.Z",
                                   "2030-01-31T09:00:00+0100",
                                   "2030-01-31T09:00:00+01:60",
                                   "2030-01-31T09:00:00Z ",
                                   "1896080400000"};
    int64_t ms;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(parse_timestamp(slice_of(cases[i].text), &ms));
        assert_int_equal(ms, cases[i].ms);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) assert_false(parse_timestamp(slice_of(refused[i]), &ms));
}

static void queue_names_are_well_formed_text(void **state)
{
    (void)state;
    const char *const valid[] = {"q", "a b/c.d", "long enough for a word: caf\xc3\xa9", "\xf0\x9f\xa6\x85"};
    const char *const invalid[] = {"",
                                   "a\nb",
                                   "\x7f",
                                   "\xc2\x85",
                                   "\xc3",
                                   "\xc0\xaf",
                                   "\xed\xa0\x80",
                                   "\xf4\x90\x80\x80",
                                   "12345678\x80"};
    for (size_t i = 0; i < COUNT_OF(valid); i++) assert_true(queue_name_valid(slice_of(valid[i])));
    for (size_t i = 0; i < COUNT_OF(invalid); i++) assert_false(queue_name_valid(slice_of(invalid[i])));
}

static void a_name_is_suggested_only_if_it_is_close(void **state)
{
    (void)state;
    const char *const names[] = {"max_size", "max_items",         "max_item_size", "group",
                                 "rate",     "group_concurrency", "delay_ms",      "ttl"};
    const struct {
        const char *typed, *meant;
    } cases[] = {{"maxItems", "max_items"},
                 {"gruop", "group"},
                 {"tll", "ttl"},
                 {"delay", "delay_ms"},
                 {"rate_limit", "rate"},
                 {"concurrency", "group_concurrency"},
                 {"priority", NULL},
                 {"max_retries", NULL},
                 {"wait", NULL},
                 {"m", NULL},
                 {"", NULL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct suggestion suggestion = {.typed = slice_of(cases[i].typed)};
        for (size_t j = 0; j < COUNT_OF(names); j++) suggestion_offer(&suggestion, names[j]);
        if (cases[i].meant)
            assert_string_equal(suggestion.match, cases[i].meant);
        else
            assert_string_equal(suggestion_hint(&suggestion), "");
    }
}

static void a_mistyped_receipt_is_refused(void **state)
{
    (void)state;
    const struct receipt receipts[] = {{-77, 3, 0xfedcba98, -77}, {91, 1, 7, -77}};
    for (const struct receipt *receipt = receipts; receipt < receipts + COUNT_OF(receipts); receipt++) {
        struct receipt parsed;
        char room[RECEIPT_TEXT_MAX];
        struct slice text = receipt_format(*receipt, room);
        assert_true(receipt_parse(text, &parsed));
        assert_memory_equal(&parsed, receipt, sizeof parsed);
        for (size_t at = 0; at < text.size; at++) {
            assert_false(receipt_parse(slice_prefix(receipt_format(*receipt, room), at), &parsed));
            room[at] = room[at] == '0' ? '1' : '0';
            assert_false(receipt_parse(text, &parsed));
        }
    }
}

static void a_json_string_keeps_any_byte_at_any_place(void **state)
{
    (void)state;
    const char *const oddities[] = {"\"", "\\", "\n", "\x01", "\x1f", "\x7f", "\xc3\xa9", "\"\"\t"};
    for (size_t size = 3; size < 52; size++)
        for (size_t at = 0; at + 3 <= size; at++)
            for (size_t i = 0; i < COUNT_OF(oddities); i++) {
                char bytes[52];
                memset(bytes, 'a', size);
                bytes[0] = size % 2 ? '"' : 'a';
                put_slice(bytes + at, slice_of(oddities[i]));
                struct buffer out = {0};
                buffer_add(&out, SLICE("{\"m\":"));
                assert_true(json_add_if_utf8(&out, (struct slice){bytes, size}));
                buffer_add_char(&out, '}');
                json_t *root = json_loadb(out.data, out.size, 0, NULL);
                assert_true(slice_equal(slice_of(json_string_value(json_object_get(root, "m"))),
                                        (struct slice){bytes, size}));
                bytes[at] = '\xff';
                assert_false(json_add_if_utf8(&out, (struct slice){bytes, size}));
                json_decref(root);
                buffer_free(&out);
            }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_read_exactly_or_refused),
        cmocka_unit_test(numbers_are_written_as_printf_writes_them),
        cmocka_unit_test(a_bad_byte_is_found_anywhere_in_a_long_text),
        cmocka_unit_test(utf8_is_judged_as_jansson_judges_it),
        cmocka_unit_test(units_are_read_in_any_case_and_never_round_to_zero),
        cmocka_unit_test(a_time_needs_an_offset_and_a_day_that_exists),
        cmocka_unit_test(queue_names_are_well_formed_text),
        cmocka_unit_test(a_name_is_suggested_only_if_it_is_close),
        cmocka_unit_test(a_json_string_keeps_any_byte_at_any_place),
        cmocka_unit_test(a_mistyped_receipt_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
