/* Redrives of some messages, and in the background. */
#include "store/requests.h"
#include "support/check.h"

#define DEAD SLICE("dead")
#define PER_SECOND(count) (INT64_C(3600) * (count))

static void keep(struct rig *rig, const char *queue)
{
    set(rig, queue, "lease", "30s");
}

/* Their bodies tell their serial numbers, from 1. Returns the last one's id. */
static int64_t bury(struct rig *rig, const char *source, uint32_t count)
{
    keep(rig, source);
    struct draft draft = {.options = &(struct draft_options){.source = slice_of(source)}};
    for (uint32_t serial = 1; serial <= count; serial++) {
        draft.body = serial_body(serial, 20);
        struct op op = {.kind = OP_PUT, .queue = DEAD, .count = 1, .put.drafts = &draft};
        assert_int_equal(rig_do(rig, op).status, OP_OK);
    }
    return draft.id;
}

static struct op redrive(struct rig *rig, enum op_kind kind, struct redrive_options options)
{
    return rig_do(rig, (struct op){.kind = kind, .queue = DEAD, .redrive.options = &options});
}

static int64_t start(struct rig *rig, struct redrive_options options)
{
    struct op op = redrive(rig, OP_START_REDRIVE, options);
    assert_int_equal(op.status, OP_OK);
    return op.redrives->id;
}

static struct op list(struct rig *rig)
{
    return rig_do(rig, (struct op){.kind = OP_LIST_REDRIVES, .queue = DEAD});
}

static struct redrive_info newest(struct rig *rig)
{
    struct op op = list(rig);
    assert_true(op.status == OP_OK && op.found);
    return *op.redrives;
}

static struct redrive_info await_end(struct rig *rig)
{
    for (int turns = 0; newest(rig).state == REDRIVE_RUNNING; turns++) {
        assert_true(turns < 1000);
        rig_advance(rig, 100);
    }
    return newest(rig);
}

static enum op_status cancel(struct rig *rig, int64_t id)
{
    return rig_do(rig, (struct op){.kind = OP_CANCEL_REDRIVE, .queue = DEAD, .id = id}).status;
}

static void expect_in_order(struct rig *rig, const char *queue, uint32_t count)
{
    struct op op = rig_do(rig, (struct op){.kind = OP_BROWSE, .queue = slice_of(queue), .count = count + 1});
    assert_int_equal(op.found, count);
    for (uint32_t i = 0; i < count; i++) assert_int_equal(body_serial(op.messages[i].body), i + 1);
}

static void named_messages_go_once_and_in_order_though_others_cannot(void **state)
{
    struct rig *rig = *state;
    int64_t last = bury(rig, "q", 2), other = bury(rig, "other", 1);
    const int64_t ids[] = {last, INT64_MAX, last - 1, last, INT64_MIN};
    struct op op = redrive(rig, OP_REDRIVE, (struct redrive_options){.ids = ids, .id_count = COUNT_OF(ids)});
    assert_true(op.status == OP_NO_MESSAGE && op.number == 2);
    expect_in_order(rig, "q", 2);

    struct redrive_options one = {.ids = &other, .id_count = 1, .source = Q};
    assert_int_equal(redrive(rig, OP_REDRIVE, one).status, OP_NO_MESSAGE);
    one.source = (struct slice){0};
    rig_do(rig, (struct op){.kind = OP_LEASE, .queue = DEAD, .fetch.lease_ms = HOUR_MS});
    assert_int_equal(redrive(rig, OP_REDRIVE, one).status, OP_CONFLICT);
    assert_int_equal(ready_in(rig, "other"), 0);
}

static void a_task_keeps_to_its_rate_and_takes_no_later_message(void **state)
{
    struct rig *rig = *state;
    bury(rig, "q", 100);
    start(rig, (struct redrive_options){.rate = PER_SECOND(20)});
    bury(rig, "late", 3);
    for (int64_t second = 1; second < 5; second++) {
        for (int ms = 0; ms < 1000; ms++) rig_advance(rig, 1);
        assert_in_range(newest(rig).moved, 20 * second - 1, 20 * second + 1);
    }
    struct redrive_info task = await_end(rig);
    assert_true(task.state == REDRIVE_COMPLETED && task.moved == 100 && task.total == 100);
    expect_in_order(rig, "q", 100);
    assert_int_equal(ready_in(rig, "dead"), 3);
}

static void a_task_goes_on_through_power_cuts_with_an_exact_count(void **state)
{
    struct rig *rig = *state;
    enum { LETTERS = 1500 };
    bury(rig, "other", 600);
    bury(rig, "q", LETTERS);
    start(rig, (struct redrive_options){.source = Q, .rate = PER_SECOND(2000)});
    int cuts = 0;
    for (; newest(rig).state == REDRIVE_RUNNING; cuts++) {
        assert_true(cuts < 1000);
        for (int ms = 0; ms < 20 + cuts % 7; ms++) rig_advance(rig, 1);
        if (cuts % 8 == 3) pass_a_checkpoint(rig);
        rig_crash(rig, true);
        assert_true(rig_start(rig));
        struct op ops[] = {{.kind = OP_LIST_REDRIVES, .queue = DEAD}, {.kind = OP_COUNT, .queue = Q}};
        rig_send(rig, 0, ops, COUNT_OF(ops));
        rig_await(rig, 0);
        assert_int_equal(ops[0].redrives->moved, ops[1].number);
    }
    assert_true(cuts > 3 && newest(rig).state == REDRIVE_COMPLETED);
    expect_in_order(rig, "q", LETTERS);
    expect_in_order(rig, "dead", 600);
}

static void a_task_waits_for_a_full_target_and_for_the_mode(void **state)
{
    struct rig *rig = *state;
    bury(rig, "q", 5);
    set(rig, "q", "max_items", "2");
    start(rig, (struct redrive_options){0});
    rig_advance(rig, 5000);
    struct redrive_info task = newest(rig);
    assert_true(task.state == REDRIVE_RUNNING && task.moved == 2 && task.refusal == OP_FULL);
    set(rig, "q", "max_items", "0");
    rig_do(rig, (struct op){.kind = OP_MODE, .mode = MODE_READ_ONLY});
    rig_advance(rig, 5000);
    assert_true(newest(rig).moved == 2 && newest(rig).refusal == OP_BARRED);
    rig_do(rig, (struct op){.kind = OP_MODE, .mode = MODE_UP});
    task = await_end(rig);
    assert_true(task.state == REDRIVE_COMPLETED && task.refusal == OP_OK);
    expect_in_order(rig, "q", 5);
}

static void a_task_that_leaves_a_message_behind_has_failed(void **state)
{
    struct rig *rig = *state;
    bury(rig, "secret", 1);
    bury(rig, "q", 2);
    struct op scoped = {.kind = OP_START_REDRIVE, .queue = DEAD, .redrive.scope = SLICE("dead\0q*\0")};
    assert_int_equal(rig_do(rig, scoped).status, OP_OK);
    restart(rig);
    await_end(rig);
    restart(rig);
    struct redrive_info task = newest(rig);
    assert_true(task.state == REDRIVE_FAILED && task.moved == 2 && task.refusal == OP_FORBIDDEN);
    assert_int_equal(ready_in(rig, "secret"), 0);
}

static void a_task_does_not_bring_back_a_deleted_target(void **state)
{
    struct rig *rig = *state;
    bury(rig, "q", 3);
    struct op op = {
        .kind = OP_START_REDRIVE,
        .queue = DEAD,
        .redrive = {.target = SLICE("new"), .options = &(struct redrive_options){.rate = PER_SECOND(1)}}};
    assert_int_equal(rig_do(rig, op).status, OP_NO_QUEUE);
    op.flags = OP_CREATE;
    assert_int_equal(rig_do(rig, op).status, OP_OK);
    rig_advance(rig, 10);
    rig_do(rig, (struct op){.kind = OP_DELETE, .queue = SLICE("new")});
    struct redrive_info task = await_end(rig);
    assert_true(task.state == REDRIVE_FAILED && task.moved == 1 && task.refusal == OP_NO_QUEUE);
    assert_int_equal(ready_in(rig, "dead"), 2);
}

static void a_cancelled_task_stays_so(void **state)
{
    struct rig *rig = *state;
    bury(rig, "q", 3);
    int64_t id = start(rig, (struct redrive_options){.rate = PER_SECOND(1)});
    rig_advance(rig, 10);
    assert_int_equal(cancel(rig, id + 1), OP_NO_REDRIVE);
    assert_int_equal(cancel(rig, id), OP_OK);
    restart(rig);
    rig_advance(rig, 5000);
    assert_int_equal(cancel(rig, id), OP_CONFLICT);
    assert_true(newest(rig).state == REDRIVE_CANCELLED && newest(rig).ended_at);
    assert_int_equal(ready_in(rig, "q"), 1);
}

static void only_tasks_that_have_ended_are_forgotten(void **state)
{
    struct rig *rig = *state;
    bury(rig, "q", 2);
    int64_t slow = start(rig, (struct redrive_options){.source = Q, .rate = 1}), last = 0;
    assert_int_equal(redrive(rig, OP_START_REDRIVE, (struct redrive_options){0}).status, OP_CONFLICT);
    assert_int_equal(redrive(rig, OP_START_REDRIVE, (struct redrive_options){.source = Q}).status,
                     OP_CONFLICT);
    for (int i = 0; i < 2 * REDRIVES_KEPT; i++) {
        last = start(rig, (struct redrive_options){.source = SLICE("other")});
        await_end(rig);
        if (i == REDRIVES_KEPT) pass_a_checkpoint(rig);
    }
    restart(rig);
    struct op op = list(rig);
    assert_int_equal(op.found, REDRIVES_KEPT);
    assert_true(op.redrives[0].id == last && op.redrives[REDRIVES_KEPT - 1].id == slow);

    rig_do(rig, (struct op){.kind = OP_DELETE, .queue = DEAD});
    keep(rig, "dead");
    restart(rig);
    assert_int_equal(list(rig).found, 0);
}

static void running_tasks_have_limits(void **state)
{
    struct rig *rig = *state;
    enum { QUEUES = 1000 / REDRIVES_KEPT };
    struct op ops[REDRIVES_KEPT + 1];
    struct redrive_options options[COUNT_OF(ops)] = {0};
    /* Each task has a message for a target that is full. */
    set(rig, "q", "max_items", "1");
    put(rig, "q", "first", PLAIN);
    static const char sources[] = "0123456789X";
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        options[i].source = (struct slice){sources + i, 1};
        keep(rig, (char[]){sources[i], '\0'});
    }
    for (int number = 0; number <= QUEUES; number++) {
        char name[] = {'d', (char)('a' + number / 26), (char)('a' + number % 26), '\0'};
        for (size_t i = 0; i < COUNT_OF(ops); i++) {
            put(rig, name, "letter", (struct draft_options){.source = options[i].source});
            ops[i] = (struct op){.kind = OP_START_REDRIVE,
                                 .queue = slice_of(name),
                                 .redrive = {.target = Q, .options = &options[i]}};
        }
        rig_send(rig, 0, ops, COUNT_OF(ops));
        rig_await(rig, 0);
        for (size_t i = 0; i < COUNT_OF(ops); i++)
            assert_int_equal(ops[i].status, i < REDRIVES_KEPT && number < QUEUES ? OP_OK : OP_LIMIT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(named_messages_go_once_and_in_order_though_others_cannot),
        TEST(a_task_keeps_to_its_rate_and_takes_no_later_message),
        TEST(a_task_goes_on_through_power_cuts_with_an_exact_count),
        TEST(a_task_waits_for_a_full_target_and_for_the_mode),
        TEST(a_task_that_leaves_a_message_behind_has_failed),
        TEST(a_task_does_not_bring_back_a_deleted_target),
        TEST(a_cancelled_task_stays_so),
        TEST(only_tasks_that_have_ended_are_forgotten),
        TEST(running_tasks_have_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
