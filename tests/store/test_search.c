/* Searches: they find what a full browse would, and leave memory as it was. */
#include "queue/search_terms.h"
#include "store/requests.h"
#include "support/check.h"

enum { BATCH = 100, BODY_SIZE = 100 };

/* Of each batch, the first is in the group "a" and the second in the tenant "a". */
static void fill(struct rig *rig, uint32_t count)
{
    static char bodies[BATCH][BODY_SIZE];
    const struct draft_options grouped[] = {{.group = SLICE("a")}, {.group = SLICE("a"), .is_tenant = true}};
    struct draft drafts[BATCH];
    for (uint32_t serial = 1; serial <= count;) {
        for (size_t i = 0; i < BATCH; i++) {
            memcpy(bodies[i], serial_body(serial++, BODY_SIZE).data, BODY_SIZE);
            drafts[i] = (struct draft){.body = {bodies[i], BODY_SIZE}, .options = i < 2 ? &grouped[i] : NULL};
        }
        struct op op = {.kind = OP_PUT, .queue = Q, .count = BATCH, .put.drafts = drafts};
        assert_int_equal(rig_do(rig, op).status, OP_OK);
    }
}

struct findings {
    uint32_t matches, candidates, rounds, last_serial;
};

static struct findings search(struct rig *rig, struct search_terms terms, uint32_t count)
{
    struct findings findings = {0};
    struct op op = {0};
    do {
        op = rig_do(rig, (struct op){.kind = OP_SEARCH,
                                     .queue = Q,
                                     .count = count,
                                     .browse = {.after = op.position, .terms = &terms}});
        assert_int_equal(op.status, OP_OK);
        findings.rounds++;
        findings.candidates += op.found;
        for (const struct message *message = op.messages; message < op.messages + op.found; message++) {
            if (!search_matches(&terms, message)) continue;
            assert_true(body_serial(message->body) > findings.last_serial);
            findings.last_serial = body_serial(message->body);
            findings.matches++;
        }
    } while (op.position);
    return findings;
}

static void a_search_sees_each_message_once_in_bounded_rounds(void **state)
{
    struct rig *rig = *state;
    fill(rig, 20000);
    char body[BODY_SIZE];
    memcpy(body, serial_body(12345, BODY_SIZE).data, sizeof body);
    for (int pass = 0; pass < 2; pass++, restart(rig)) {
        struct findings found = search(rig, (struct search_terms){.contains = {body, sizeof body}}, 1);
        assert_true(found.matches == 1 && found.last_serial == 12345 && found.candidates == 20000);
        assert_true(found.rounds >= 20000 * BODY_SIZE / (256 << 10));
        /* The index alone tells the groups apart. */
        found = search(rig, (struct search_terms){.group = SLICE("a")}, 7);
        assert_true(found.matches == 400 && found.candidates == 400 && found.rounds >= 400 / 7);
        assert_int_equal(search(rig, (struct search_terms){.source = Q}, 0).candidates, 0);
    }
}

static void a_search_pushes_nothing_out_of_memory(void **state)
{
    struct rig *rig = *state;
    rig->options.memory = 4 << 20;
    restart(rig);
    fill(rig, 60000);
    restart_from_a_checkpoint(rig);
    put(rig, "hot", "cached", PLAIN);
    int64_t in_memory = stats_of(rig, "q").memory_items;
    assert_true(in_memory < 30000);

    assert_int_equal(search(rig, (struct search_terms){.contains = SLICE("no such text")}, 0).candidates,
                     60000);
    assert_int_equal(stats_of(rig, "q").memory_items, in_memory);
    int64_t reads = rig_totals(rig).cold_reads;
    expect(rig, OP_TAKE, "hot", "cached");
    assert_int_equal(rig_totals(rig).cold_reads, reads);
}

/* Messages that move in order of priority leave every page with nearly the whole range of first ids. */
static void a_search_by_first_id_takes_bounded_rounds_however_the_messages_came(void **state)
{
    enum { BATCHES = 200, WANTED = 150 * BATCH };
    struct rig *rig = *state;
    struct draft_options options[BATCH];
    struct draft drafts[BATCH];
    int64_t last_id = 0;
    for (int batch = 0; batch < BATCHES; batch++) {
        for (size_t i = 0; i < BATCH; i++) {
            options[i] = (struct draft_options){.priority = -(int64_t)i};
            drafts[i] = (struct draft){.body = serial_body(1, 20), .options = &options[i]};
        }
        rig_do(rig,
               (struct op){.kind = OP_PUT, .queue = SLICE("from"), .count = BATCH, .put.drafts = drafts});
        last_id = drafts[BATCH - 1].id;
    }
    struct op move = {.kind = OP_MOVE, .queue = SLICE("from"), .count = BATCH, .fetch.target = Q};
    while (rig_do(rig, move).found) continue;
    for (int pass = 0; pass < 2; pass++, restart(rig)) {
        struct findings found = search(rig, (struct search_terms){.first_id = last_id - WANTED}, 0);
        assert_true(found.matches == 1 && found.candidates == 1 && found.rounds > 1);
        found = search(rig, (struct search_terms){.first_id = last_id - WANTED + 1}, 0);
        assert_true(found.matches == 1 && found.rounds == 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_search_sees_each_message_once_in_bounded_rounds),
        TEST(a_search_pushes_nothing_out_of_memory),
        TEST(a_search_by_first_id_takes_bounded_rounds_however_the_messages_came),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
