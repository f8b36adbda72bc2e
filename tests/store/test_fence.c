/* The steps of journal.lua, one at a time on a real engine. These are the orders of arrival that
 * test_engine.c reaches too seldom to rely on. */
#include "store/redis_process.h"
#include "support/check.h"

enum { REFUSED = -1, HEAD = 64 };

/* Tokens: an epoch, then a node. */
#define FIRST "000000000000000900000000000000aa"
#define SECOND "000000000000001000000000000000bb"
#define RIVAL "000000000000001000000000000000cc"

extern const struct slice embedded_journal_lua;

/* Returns the step's number, or 0 if it gives none. */
static int64_t run(const char *step, const char *token, const char *first, const char *second,
                   const char *third)
{
    SCOPED_REPLY reply =
        REDIS_ASK(SLICE("EVAL"), embedded_journal_lua, SLICE("1"), SLICE("key"), slice_of(step),
                  slice_of(token), slice_of(first), slice_of(second), slice_of(third));
    return reply_number(reply);
}

static int64_t claim(const char *token, const char *replaced)
{
    return run("claim", token, replaced, "", "");
}

static int64_t list(const char *token, const char *version, const char *segments)
{
    return run("set", token, version, "segments", segments);
}

static int64_t fence(const char *token, int64_t cut)
{
    return run("fence", token, cut ? word_of("%lld", (long long)cut).text : "", "", "");
}

static int64_t append(const char *token, int offset, const char *bytes)
{
    return run("append", token, word_of("%d", offset).text, bytes, "");
}

static void assert_listed(const char *segments)
{
    SCOPED_REPLY reply = REDIS_ASK(SLICE("HGET"), SLICE("key"), SLICE("segments"));
    assert_slice_equal(reply_text(reply), segments);
}

static void assert_written(const char *bytes)
{
    SCOPED_REPLY reply = REDIS_ASK(SLICE("GETRANGE"), SLICE("key"), NUMBER(HEAD), SLICE("-1"));
    assert_slice_equal(reply_text(reply), bytes);
}

static int empty_engine(void **state)
{
    (void)state;
    REDIS_DO(SLICE("FLUSHALL"));
    return 0;
}

static void of_two_claims_on_one_owner_only_the_first_succeeds(void **state)
{
    (void)state;
    assert_true(claim(FIRST, "") != REFUSED);
    assert_true(claim(SECOND, FIRST) != REFUSED);
    assert_true(claim(RIVAL, FIRST) == REFUSED);
    assert_true(claim(FIRST, "") == REFUSED);
    assert_true(claim(SECOND, FIRST) != REFUSED);
}

static void a_replaced_owner_cannot_change_the_catalog(void **state)
{
    (void)state;
    claim(FIRST, "");
    list(FIRST, "5", "first's");
    claim(SECOND, FIRST);
    assert_true(list(FIRST, "6", "stale") == REFUSED);
    assert_listed("first's");
    assert_true(list(SECOND, "1", "second's") != REFUSED);
    assert_listed("second's");
}

static void a_delayed_change_to_the_catalog_undoes_no_later_one(void **state)
{
    (void)state;
    claim(FIRST, "");
    list(FIRST, "10", "later");
    assert_true(list(FIRST, "10", "later") != REFUSED);
    claim(FIRST, "");
    assert_true(list(FIRST, "9", "earlier") == REFUSED);
    assert_listed("later");
}

static void only_a_later_epoch_can_take_a_segment_or_remove_it(void **state)
{
    (void)state;
    fence(FIRST, 0);
    append(FIRST, HEAD, "one");
    assert_int_equal(fence(SECOND, 0), HEAD + 3);
    const char *const outsiders[] = {FIRST, RIVAL};
    for (size_t i = 0; i < COUNT_OF(outsiders); i++) {
        assert_true(fence(outsiders[i], HEAD) == REFUSED);
        assert_true(append(outsiders[i], HEAD + 3, "two") == REFUSED);
        assert_true(run("remove", outsiders[i], "", "", "") == REFUSED);
    }
    assert_written("one");
}

static void a_write_must_continue_the_segment(void **state)
{
    (void)state;
    assert_true(append(FIRST, HEAD, "one") == REFUSED);
    fence(FIRST, 0);
    assert_true(append(FIRST, HEAD + 1, "one") == REFUSED);
    append(FIRST, HEAD, "one");
    append(FIRST, HEAD + 3, "two");
    append(FIRST, HEAD, "one");
    assert_written("onetwo");
}

static void a_repeated_fence_cuts_off_nothing_of_its_own_owner(void **state)
{
    (void)state;
    fence(FIRST, 0);
    append(FIRST, HEAD, "one, unacknowledged");
    assert_int_equal(fence(SECOND, HEAD + 3), HEAD + 3);
    append(SECOND, HEAD + 3, "two");
    fence(SECOND, HEAD + 3);
    assert_written("onetwo");
}

#define FENCE_TEST(name) cmocka_unit_test_setup(name, empty_engine)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FENCE_TEST(of_two_claims_on_one_owner_only_the_first_succeeds),
        FENCE_TEST(a_replaced_owner_cannot_change_the_catalog),
        FENCE_TEST(a_delayed_change_to_the_catalog_undoes_no_later_one),
        FENCE_TEST(only_a_later_epoch_can_take_a_segment_or_remove_it),
        FENCE_TEST(a_write_must_continue_the_segment),
        FENCE_TEST(a_repeated_fence_cuts_off_nothing_of_its_own_owner),
    };
    return cmocka_run_group_tests(tests, redis_process_start, redis_process_stop);
}
