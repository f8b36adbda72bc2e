/* What the JSON reader takes and refuses. */
#include "base/json_tree.h"
#include "support/check.h"

static const struct tree_rules strict = {.nesting_max = 3, .values_max = 1000, .is_strict = true};

static enum tree_status status_of(struct slice text, struct tree_rules rules)
{
    struct arena arena = {0};
    struct json_tree root;
    enum tree_status status = tree_read(&arena, text, rules, &root);
    arena_free(&arena);
    return status;
}

static void what_is_read_is_written_again(void **state)
{
    (void)state;
    const char *const texts[] = {"7", "null", "\"\"", "[[],{},\"[\",-9223372036854775808,1.5e300]",
                                 "{\"a\\n\":{\"\":\"é\\u0000\\\\ud800\"},\"b\":[true,false]}"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct arena arena = {0};
        struct json_tree root;
        struct buffer out = {0};
        assert_int_equal(tree_read(&arena, slice_of(texts[i]), strict, &root), TREE_OK);
        tree_write(&out, &root);
        assert_true(slice_equal(buffer_slice(&out), slice_of(texts[i])));
        buffer_free(&out);
        arena_free(&arena);
    }
}

static void a_refusal_has_its_cause_and_an_explanation(void **state)
{
    (void)state;
    const struct {
        struct slice text;
        enum tree_status status;
        const char *words;
    } cases[] = {
        {SLICE(""), TREE_MALFORMED, "end of file"},
        {SLICE(" "), TREE_MALFORMED, "end of file"},
        {SLICE("-"), TREE_MALFORMED, "invalid token"},
        {SLICE("{\"a\":1"), TREE_MALFORMED, "'}' expected"},
        {SLICE("{} \""), TREE_MALFORMED, "premature end"},
        {SLICE("1 2"), TREE_MALFORMED, "end of file expected"},
        {SLICE("{\"a\":1,\"\\u0061\":2}"), TREE_MALFORMED, "duplicate"},
        {SLICE("{\"a\\u0000\":1}"), TREE_MALFORMED, "NUL byte in object key"},
        {SLICE("[9223372036854775808]"), TREE_MALFORMED, "too big"},
        {SLICE("[\f1]"), TREE_MALFORMED, "invalid token"},
        {SLICE("[1\0,2]"), TREE_MALFORMED, "']' expected"},
        {SLICE("1\0"), TREE_MALFORMED, "NUL"},
        {SLICE("\"\xff\""), TREE_NOT_UTF8, "0xff"},
        {SLICE("\"\\ud800\""), TREE_HALF_SURROGATE, "invalid Unicode"},
        {SLICE("[[[[]]]]"), TREE_TOO_DEEP, "deep"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(status_of(cases[i].text, strict), cases[i].status);
        json_error_t error = tree_explain(cases[i].text, JSON_DECODE_ANY);
        if (!strstr(error.text, cases[i].words)) fail_msg("case %zu: %s", i, error.text);
    }
}

/* Otherwise tree_explain could be led to build a tree of any size. */
static void a_limit_is_reported_before_a_later_fault(void **state)
{
    (void)state;
    struct tree_rules two = {.nesting_max = 1, .values_max = 2};
    assert_int_equal(status_of(SLICE("[1,2]"), two), TREE_OK);
    assert_int_equal(status_of(SLICE("[1,2,3,\"\xff\\ud800\"]"), two), TREE_TOO_MANY);
}

static void a_repeated_name_is_found_among_any_number(void **state)
{
    (void)state;
    for (int count = 1; count < 40; count++) {
        for (int last = 0; last <= count; last++) {
            struct buffer text = {0};
            for (int i = 0; i < count; i++) buffer_printf(&text, "%c\"%d\":0", i ? ',' : '{', i);
            buffer_printf(&text, ",\"%d\":0}", last);
            assert_int_equal(status_of(buffer_slice(&text), strict), last < count ? TREE_MALFORMED : TREE_OK);
            buffer_free(&text);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_read_is_written_again),
        cmocka_unit_test(a_refusal_has_its_cause_and_an_explanation),
        cmocka_unit_test(a_limit_is_reported_before_a_later_fault),
        cmocka_unit_test(a_repeated_name_is_found_among_any_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
