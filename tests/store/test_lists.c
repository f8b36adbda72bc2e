/* Queues as Redis lists: which end is the head, the tail of a backlog on disk, trims and searches. */
#include <stdio.h>

#include "store/requests.h"
#include "support/check.h"

enum { AT_ONCE = 500, BACKLOG = 40 * AT_ONCE };

/* Pushes the messages with these serial numbers. */
static void push(struct rig *rig, enum list_end end, uint32_t first, uint32_t last)
{
    uint32_t serials[AT_ONCE];
    struct draft drafts[AT_ONCE];
    while (first <= last) {
        struct op op = {.kind = OP_PUT, .flags = OP_TRANSIENT, .queue = Q, .put = {drafts, end}};
        for (; first <= last && op.count < AT_ONCE; op.count++) {
            serials[op.count] = first++;
            drafts[op.count] = (struct draft){.body = {(const char *)&serials[op.count], sizeof *serials}};
        }
        assert_int_equal(rig_do(rig, op).status, OP_OK);
    }
}

static struct op pop(struct rig *rig, enum list_end end, uint32_t count)
{
    return rig_do(rig, (struct op){.kind = OP_TAKE, .queue = Q, .count = count, .fetch.end = (uint8_t)end});
}

static void assert_pops(struct rig *rig, enum list_end end, uint32_t serial)
{
    struct op op = pop(rig, end, 1);
    assert_int_equal(op.found, 1);
    assert_int_equal(body_serial(op.messages[0].body), serial);
}

static void assert_pops_text(struct rig *rig, enum list_end end, const char *body)
{
    struct op op = pop(rig, end, 1);
    assert_int_equal(op.found, 1);
    assert_slice_equal(op.messages[0].body, body);
}

static struct op trim(struct rig *rig, int64_t start, int64_t stop)
{
    return rig_do(rig, (struct op){.kind = OP_TRIM, .queue = Q, .range = {start, stop}});
}

static void do_nothing(struct rig *rig)
{
    (void)rig;
}

static void use_many_throwaway_lists(struct rig *rig)
{
    enum { LISTS = 20000, A_BATCH = 100 };
    static char names[A_BATCH][16];
    static struct op ops[2 * A_BATCH];
    static struct draft draft;
    for (size_t number = 0; number < LISTS; number++) {
        size_t at = number % A_BATCH;
        snprintf(names[at], sizeof names[at], "reply %zu", number);
        struct op *pair = &ops[2 * at];
        pair[0] = (struct op){.kind = OP_PUT, .flags = OP_TRANSIENT, .count = 1, .put = {&draft, END_RIGHT}};
        pair[1] = (struct op){.kind = OP_TAKE, .fetch.end = END_LEFT};
        pair[0].queue = pair[1].queue = slice_of(names[at]);
        if (at < A_BATCH - 1) continue;
        rig_send(rig, 0, ops, COUNT_OF(ops));
        rig_await(rig, 0);
        assert_int_equal(pair[1].status, OP_OK);
    }
}

static void a_put_back_never_reverses_what_other_protocols_read(void **state)
{
    struct rig *rig = *state;
    void (*const meanwhile[])(struct rig *) = {do_nothing, restart, restart_from_a_checkpoint,
                                               use_many_throwaway_lists};
    for (size_t i = 0; i < COUNT_OF(meanwhile); i++) {
        enum list_end consumers = i % 2 ? END_RIGHT : END_LEFT, producers = i % 2 ? END_LEFT : END_RIGHT;
        push(rig, producers, 1, 2);
        assert_int_equal(pop(rig, consumers, 2).found, 2);
        meanwhile[i](rig);
        push(rig, consumers, 1, 1);
        assert_pops(rig, END_ANY, 1);
        push(rig, consumers, 2, 2);
        push(rig, producers, 3, 4);
        for (uint32_t serial = 2; serial <= 4; serial++) assert_pops(rig, END_ANY, serial);
    }
}

static void a_put_back_goes_to_the_head_of_what_another_protocol_has_put(void **state)
{
    struct rig *rig = *state;
    push(rig, END_ANY, 1, 4);
    assert_pops(rig, END_LEFT, 1);
    assert_pops(rig, END_RIGHT, 2);
    assert_pops(rig, END_RIGHT, 3);
    push(rig, END_RIGHT, 3, 3);
    push(rig, END_ANY, 5, 5);
    assert_pops(rig, END_ANY, 3);
    assert_pops(rig, END_RIGHT, 4);
}

static void a_stray_pop_at_the_producers_end_is_soon_forgotten(void **state)
{
    struct rig *rig = *state;
    push(rig, END_LEFT, 1, 2);
    assert_pops(rig, END_LEFT, 2);
    push(rig, END_LEFT, 3, 3);
    assert_pops(rig, END_ANY, 1);
    assert_pops(rig, END_ANY, 3);
    push(rig, END_LEFT, 4, 5);
    assert_pops(rig, END_ANY, 4);
}

static void a_backlog_on_disk_drains_from_its_tail_in_few_reads(void **state)
{
    struct rig *rig = *state;
    /* Enough to keep a page open, and for compaction to stay out of the count of reads. */
    rig->options.memory = rig->options.segment_size = MIB;
    restart(rig);
    push(rig, END_RIGHT, 1, BACKLOG);
    restart_from_a_checkpoint(rig);
    uint32_t next = BACKLOG;
    while (next > BACKLOG - 3000) assert_pops(rig, END_RIGHT, next--);
    assert_in_range(rig_totals(rig).cold_reads, 1, 100);
    restart(rig);
    int64_t calls = rig->sim->calls;
    struct op many = pop(rig, END_RIGHT, 10000);
    assert_in_range(rig->sim->calls - calls, 1, 200);
    assert_int_equal(many.found, 10000);
    for (uint32_t i = 0; i < many.found; i++) assert_int_equal(body_serial(many.messages[i].body), next--);
    assert_in_range(rig_totals(rig).cold_reads, 1, 12);
    push(rig, END_RIGHT, BACKLOG + 1, BACKLOG + 1);
    restart_from_a_checkpoint(rig);
    assert_pops(rig, END_RIGHT, BACKLOG + 1);
    assert_pops(rig, END_RIGHT, next);
    assert_pops(rig, END_LEFT, 1);
}

static void the_tail_passes_over_delayed_and_expired_messages(void **state)
{
    struct rig *rig = *state;
    push(rig, END_RIGHT, 1, 3);
    put(rig, "q", "expired", (struct draft_options){.ttl = -1});
    put_many(rig, 2000, &(struct draft_options){.delay = HOUR_MS});
    assert_pops(rig, END_RIGHT, 3);
    rig_advance(rig, 2 * HOUR_MS);
    assert_pops_text(rig, END_RIGHT, "many");
}

static void the_tail_keeps_to_priorities_and_to_the_order_of_a_group(void **state)
{
    struct rig *rig = *state;
    struct draft_options grouped = {.group = SLICE("g")};
    push(rig, END_RIGHT, 1, 1);
    put(rig, "q", "urgent", (struct draft_options){.priority = 1});
    put(rig, "q", "first of its group", grouped);
    put(rig, "q", "second of its group", grouped);
    push(rig, END_RIGHT, 2, 2);
    assert_pops_text(rig, END_RIGHT, "urgent");
    assert_pops(rig, END_RIGHT, 2);
    assert_pops(rig, END_RIGHT, 1);
    assert_pops_text(rig, END_RIGHT, "first of its group");
}

static void a_trim_reads_only_the_pages_at_its_cuts(void **state)
{
    struct rig *rig = *state;
    push(rig, END_LEFT, 1, BACKLOG);
    restart_from_a_checkpoint(rig);
    assert_int_equal(trim(rig, 5000, 5999).number, BACKLOG - 1000);
    assert_in_range(rig_totals(rig).cold_reads, 1, 2);
    restart(rig);
    assert_pops(rig, END_LEFT, BACKLOG - 5000);
    assert_pops(rig, END_RIGHT, BACKLOG - 5999);
}

static void a_trim_among_too_many_delayed_messages_is_refused_whole(void **state)
{
    struct rig *rig = *state;
    enum { PAGES = 270 };
    struct draft drafts[512] = {[1].options = &(struct draft_options){.delay = HOUR_MS}};
    struct op one_page = {.kind = OP_PUT, .queue = Q, .count = COUNT_OF(drafts), .put.drafts = drafts};
    for (int i = 0; i < PAGES; i++) assert_int_equal(rig_do(rig, one_page).status, OP_OK);
    assert_int_equal(trim(rig, 1, 0).status, OP_TOO_LARGE);
    assert_int_equal(trim(rig, 100000, -1).number, 100000);
    assert_int_equal(trim(rig, 1, 0).number, PAGES * 511 - 100000);
    restart(rig);
    assert_int_equal(stats_of(rig, "q").ready, 0);
    assert_int_equal(stats_of(rig, "q").delayed, PAGES);
}

static void a_search_of_a_backlog_on_disk_counts_only_ready_messages(void **state)
{
    struct rig *rig = *state;
    uint32_t wanted = 700;
    push(rig, END_LEFT, 1, BACKLOG);
    put_many(rig, AT_ONCE, &(struct draft_options){.delay = HOUR_MS});
    push(rig, END_LEFT, wanted, wanted + 1);
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_LEASE, .queue = Q, .fetch.lease_ms = HOUR_MS}).found,
                     1);
    restart_from_a_checkpoint(rig);
    struct op find = {.kind = OP_FIND_EQUAL, .queue = Q, .equal = {{(char *)&wanted, sizeof wanted}, 9, 0}};
    struct op from_left = rig_do(rig, find);
    assert_int_equal(from_left.found, 2);
    assert_int_equal(from_left.indexes[0], 1);
    assert_int_equal(from_left.indexes[1], 2 + BACKLOG - wanted);
    find.equal.limit = -9;
    for (find.equal.most_compared = wanted - 2; find.equal.most_compared < wanted;
         find.equal.most_compared++) {
        restart(rig);
        assert_int_equal(rig_do(rig, find).found, find.equal.most_compared == wanted - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_put_back_never_reverses_what_other_protocols_read),
        TEST(a_put_back_goes_to_the_head_of_what_another_protocol_has_put),
        TEST(a_stray_pop_at_the_producers_end_is_soon_forgotten),
        TEST(a_backlog_on_disk_drains_from_its_tail_in_few_reads),
        TEST(the_tail_passes_over_delayed_and_expired_messages),
        TEST(the_tail_keeps_to_priorities_and_to_the_order_of_a_group),
        TEST(a_trim_reads_only_the_pages_at_its_cuts),
        TEST(a_trim_among_too_many_delayed_messages_is_refused_whole),
        TEST(a_search_of_a_backlog_on_disk_counts_only_ready_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
