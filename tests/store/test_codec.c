/* Every field of every kind of operation reaches the owner, and every result comes back. Decoded structs are
 * compared whole, so a field that the codec forgets shows. */
#include "base/zone.h"
#include "queue/search_terms.h"
#include "store/engine/codec.h"
#include "support/check.h"

enum { KINDS = OP_END_SESSION + 1 };

/* One journey between two nodes. */
struct trip {
    struct buffer bytes;
    struct arena arena;
};

static int begin_trip(void **state)
{
    static struct trip trip;
    *state = &trip;
    return 0;
}

static int end_trip(void **state)
{
    struct trip *trip = *state;
    buffer_free(&trip->bytes);
    arena_free(&trip->arena);
    return 0;
}

/* Static, so that their padding is zero as in what is decoded. */
static const struct draft_options options = {.delay = OP_FROM_SETTINGS,
                                             .ttl = DAY_MS,
                                             .group = SLICE_INIT("group"),
                                             .dedupe_key = SLICE_INIT("key"),
                                             .key_from_content = true,
                                             .may_be_undeliverable = true,
                                             .attributes = SLICE_INIT("\0\1\2"),
                                             .failures = SLICE_INIT("\3\4"),
                                             .source = SLICE_INIT("source")};
static struct draft drafts[] = {{.body = SLICE_INIT("a\0b"), .options = &options, .checksum = UINT32_MAX},
                                {.body = SLICE_INIT(""), .checksum = 1}};
static const struct slice others[] = {SLICE_INIT("second"), SLICE_INIT("third")};
static struct setting_pair pairs[] = {{SLICE_INIT("paused"), SLICE_INIT("true"), true},
                                      {SLICE_INIT("emptied"), SLICE_INIT(""), false},
                                      {SLICE_INIT("removed"), {0}, false}};
static struct message messages[] = {{{INT64_MIN, 2, UINT32_MAX, 4},
                                     SLICE_INIT("body"),
                                     SLICE_INIT("group"),
                                     SLICE_INIT("key"),
                                     SLICE_INIT("attributes"),
                                     SLICE_INIT("failures"),
                                     SLICE_INIT("source"),
                                     4,
                                     5,
                                     6,
                                     7,
                                     INT64_MAX,
                                     -8,
                                     MESSAGE_LEASED,
                                     true,
                                     {1, 2, 3, 255}},
                                    {.receipt.id = 9, .body = SLICE_INIT(""), .state = MESSAGE_READY}};
static const struct failure_report failure = {SLICE_INIT("reason"), true, SLICE_INIT("target")};
/* Without names, so that the compiler warns of a new field. */
static struct queue_stats stats = {SLICE_INIT("name"),
                                   95,
                                   96,
                                   97,
                                   98,
                                   99,
                                   1,
                                   2,
                                   3,
                                   4,
                                   5,
                                   6,
                                   7,
                                   8,
                                   9,
                                   10,
                                   11,
                                   12,
                                   13,
                                   14,
                                   -1,
                                   -2,
                                   {15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30},
                                   true,
                                   true,
                                   true,
                                   true,
                                   true,
                                   true,
                                   SLICE_INIT("a,b"),
                                   SLICE_INIT("dead")};
static struct store_totals totals = {1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                     16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, true};
static struct schedule_info schedule = {SLICE_INIT("name"), SLICE_INIT("\0\1"), 1, -2, 3, OP_FULL, true};

static struct group_stats group = {SLICE_INIT("group"), 1, 2, 3, 4, 6, {5, OP_FROM_SETTINGS, true}, true};
static const struct search_terms terms = {SLICE_INIT("\0a"), SLICE_INIT("\1\2"), SLICE_INIT("group"),
                                          SLICE_INIT("source"), -4};
static const int64_t ids[] = {INT64_MIN, 2};
static const struct redrive_options redrive_options = {SLICE_INIT("source"), ids, COUNT_OF(ids), 3};
static struct redrive_info redrive = {1,
                                      2,
                                      3,
                                      4,
                                      5,
                                      6,
                                      REDRIVE_FAILED,
                                      OP_FULL,
                                      SLICE_INIT("cause"),
                                      SLICE_INIT("target"),
                                      SLICE_INIT("source")};

static int64_t indexes[] = {0, 7, INT64_MAX};

static void make_request(struct op *op, enum op_kind kind)
{
    memset(op, 0, sizeof *op);
    op->kind = (uint8_t)kind;
    op->flags = (uint16_t)(OP_IF_READY | kind);
    op->count = OP_COUNT_MAX;
    op->queue = SLICE("first");
    switch (kind) {
    case OP_PUT:
        op->put.drafts = drafts;
        op->put.end = END_RIGHT;
        op->count = COUNT_OF(drafts);
        break;
    case OP_TAKE:
    case OP_LEASE:
    case OP_OPEN:
    case OP_PEEK:
    case OP_MOVE:
        op->fetch.wait = OP_WAIT_FOREVER;
        op->fetch.lease_ms = OP_FROM_SETTINGS;
        op->fetch.others = others;
        op->fetch.other_count = COUNT_OF(others);
        op->fetch.end = END_LEFT;
        op->fetch.target_end = END_RIGHT;
        op->fetch.most_urgent = op->fetch.is_timed = true;
        op->fetch.target = SLICE("target");
        break;
    case OP_CONFIRM:
    case OP_RELEASE:
    case OP_EXTEND:
        op->lease.receipt = messages[0].receipt, op->lease.ms = OP_TIME_MAX;
        op->lease.refunds_try = op->kind == OP_EXTEND;
        op->lease.accepts_earlier = op->kind == OP_CONFIRM;
        op->lease.failure = op->kind == OP_RELEASE ? &failure : NULL;
        break;
    case OP_BROWSE: op->browse.after = -3, op->browse.states = MESSAGE_DELAYED | MESSAGE_LEASED; break;
    case OP_SEARCH: op->browse.after = 3, op->browse.states = MESSAGE_READY, op->browse.terms = &terms; break;
    case OP_TRIM:
    case OP_RANGE: op->range.start = -5, op->range.stop = INT64_MAX; break;
    case OP_REDRIVE:
    case OP_START_REDRIVE:
        op->redrive.target = redrive.target, op->redrive.scope = SLICE("a*\0b\0");
        op->redrive.options = &redrive_options;
        break;
    case OP_GET_MESSAGE:
    case OP_CANCEL_REDRIVE:
    case OP_REMOVE: op->id = INT64_MIN; break;
    case OP_FIND_EQUAL: op->equal.most_compared = 9; __attribute__((fallthrough));
    case OP_REMOVE_EQUAL: op->equal.body = SLICE("equal"), op->equal.limit = -2; break;
    case OP_LIST: op->cursor = 77, op->sources_of = SLICE("dead"); break;
    case OP_CONFIGURE: op->pairs = pairs, op->count = COUNT_OF(pairs), op->is_dry_run = true; break;
    case OP_COUNT: op->matching.older_than = 5, op->matching.min_deliveries = 6; break;
    case OP_MODE: op->mode = MODE_QUIESCENT; break;
    case OP_SET_SCHEDULE:
    case OP_GET_SCHEDULE:
    case OP_LIST_SCHEDULES:
    case OP_DELETE_SCHEDULE:
        op->schedule.name = schedule.name;
        op->schedule.definition = schedule.definition;
        op->schedule.zone = kind == OP_SET_SCHEDULE ? &zone_utc : NULL;
        break;
    case OP_RESCHEDULE:
        op->reschedule.id = -7, op->reschedule.at = 8, op->reschedule.delay = 9;
        op->reschedule.priority = -PRIORITY_MAX;
        op->reschedule.sets_time = op->reschedule.sets_priority = true;
        break;
    case OP_SET_GROUP:
        op->group.name = group.name;
        op->group.rules.rate = 5, op->group.rules.concurrency = 6, op->group.rules.paused = true;
        op->group.sets_rate = op->group.sets_concurrency = op->group.sets_paused = true;
        break;
    case OP_FLUSH_GROUP: op->group.name = group.name, op->group.source = SLICE("source"); break;
    case OP_LIST_GROUPS:
        op->list_groups.ready = 3, op->list_groups.key = INT64_MIN, op->list_groups.own_rules_only = true;
        break;
    case OP_LOCATE:
    case OP_OPEN_ONE:
    case OP_CLOSE_ONE:
    case OP_ABORT_ONE:
    case OP_EXTEND_ONE:
    case OP_MAKE_READY:
    case OP_PEEK_DELAYED:
    case OP_PEEK_DEAD:
    case OP_PAUSE:
        op->one.first_id = -1, op->one.ms = 2, op->one.priority = -3, op->one.most = 4;
        op->one.locator = UINT64_MAX, op->one.is_final = op->one.without_payload = true;
        break;
    /* With no default, the compiler warns of a new kind. */
    case OP_CLOSE:
    case OP_ABORT:
    case OP_EXPIRE:
    case OP_FLUSH:
    case OP_DELETE:
    case OP_STATS:
    case OP_LIST_REDRIVES:
    case OP_END_SESSION: break;
    }
}

static bool gives_messages(const struct op *op)
{
    return op_is_delivery(op) || op->kind == OP_BROWSE || op->kind == OP_RANGE ||
           op->kind == OP_GET_MESSAGE || op->kind == OP_SEARCH || op_has_one(op);
}

static void add_results(struct op *op)
{
    op->number = -1 - op->kind;
    op->position = INT64_MAX;
    for (size_t i = 0; op->kind == OP_PUT && i < op->count; i++)
        op->put.drafts[i].id = (int64_t)i - 10, op->put.drafts[i].duplicate = i == 0;
    if (gives_messages(op)) op->messages = messages, op->found = COUNT_OF(messages);
    if (op_is_delivery(op)) op->queue = others[1];
    if (op->kind == OP_STATS || op->kind == OP_LIST) op->queues = &stats, op->found = 1;
    if (op->kind == OP_FIND_EQUAL) op->indexes = indexes, op->found = COUNT_OF(indexes);
    if (op->kind == OP_LIST) op->totals = &totals;
    if (op->kind == OP_SET_GROUP || op->kind == OP_LIST_GROUPS) op->groups = &group, op->found = 1;
    if (op->kind == OP_CONFIGURE) op->settings = pairs, op->found = COUNT_OF(pairs);
    if (op_is_on_schedules(op)) op->schedules = &schedule, op->found = 1;
    if (op_is_on_redrive_tasks(op)) op->redrives = &redrive, op->found = 1;
}

/* Each of these checks what `got` points to, then points it at the original, so that the rest is plain bytes.
 */

static void match_text(struct slice *got, struct slice sent)
{
    assert_true(slice_equal(*got, sent));
    assert_int_equal(got->data == NULL, sent.data == NULL);
    *got = sent;
}

static void match_draft(struct draft *got, const struct draft *sent)
{
    match_text(&got->body, sent->body);
    struct draft_options *decoded = (struct draft_options *)got->options;
    if (decoded && decoded != sent->options && sent->options) {
        match_text(&decoded->group, options.group);
        match_text(&decoded->dedupe_key, options.dedupe_key);
        match_text(&decoded->attributes, options.attributes);
        match_text(&decoded->failures, options.failures);
        match_text(&decoded->source, options.source);
        assert_memory_equal(decoded, &options, sizeof options);
        got->options = sent->options;
    }
    assert_memory_equal(got, sent, sizeof *got);
}

static struct setting_pair *match_pairs(struct setting_pair *got)
{
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        match_text(&got[i].name, pairs[i].name);
        match_text(&got[i].value, pairs[i].value);
    }
    assert_memory_equal(got, pairs, sizeof pairs);
    return pairs;
}

static struct message *match_messages(struct message *got)
{
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        match_text(&got[i].body, messages[i].body);
        match_text(&got[i].group, messages[i].group);
        match_text(&got[i].dedupe_key, messages[i].dedupe_key);
        match_text(&got[i].attributes, messages[i].attributes);
        match_text(&got[i].failures, messages[i].failures);
        match_text(&got[i].source, messages[i].source);
    }
    assert_memory_equal(got, messages, sizeof messages);
    return messages;
}

static struct queue_stats *match_stats(struct queue_stats *got)
{
    match_text(&got->name, stats.name);
    match_text(&got->children, stats.children);
    match_text(&got->dead_letter_queue, stats.dead_letter_queue);
    assert_memory_equal(got, &stats, sizeof stats);
    return &stats;
}

static const struct failure_report *match_failure(struct failure_report *got)
{
    if (got == &failure) return got;
    match_text(&got->reason, failure.reason);
    match_text(&got->dead_letter_queue, failure.dead_letter_queue);
    assert_memory_equal(got, &failure, sizeof failure);
    return &failure;
}

static void match_schedule(struct op *got)
{
    match_text(&got->schedule.name, schedule.name);
    match_text(&got->schedule.definition, schedule.definition);
    if (!got->found) return;
    match_text(&got->schedules->name, schedule.name);
    match_text(&got->schedules->definition, schedule.definition);
    assert_memory_equal(got->schedules, &schedule, sizeof schedule);
    got->schedules = &schedule;
}

static void match_redrive(struct op *got, const struct op *sent)
{
    match_text(&got->redrive.target, sent->redrive.target);
    match_text(&got->redrive.scope, sent->redrive.scope);
    struct redrive_options *decoded = (struct redrive_options *)got->redrive.options;
    got->redrive.options = &redrive_options;
    if (decoded == &redrive_options) return;
    match_text(&decoded->source, redrive_options.source);
    assert_memory_equal(decoded->ids, ids, sizeof ids);
    decoded->ids = ids;
    assert_memory_equal(decoded, &redrive_options, sizeof *decoded);
}

static struct redrive_info *match_redrive_info(struct redrive_info *got)
{
    match_text(&got->cause, redrive.cause);
    match_text(&got->target, redrive.target);
    match_text(&got->source, redrive.source);
    assert_memory_equal(got, &redrive, sizeof redrive);
    return &redrive;
}

static const struct search_terms *match_terms(struct search_terms *got)
{
    if (got == &terms) return &terms;
    match_text(&got->contains, terms.contains);
    match_text(&got->attributes, terms.attributes);
    match_text(&got->group, terms.group);
    match_text(&got->source, terms.source);
    assert_memory_equal(got, &terms, sizeof terms);
    return &terms;
}

static void match_op(struct op *got, const struct op *sent)
{
    assert_int_equal(got->count, sent->count);
    assert_int_equal(got->found, sent->found);
    match_text(&got->queue, sent->queue);
    if (sent->kind == OP_PUT) {
        for (size_t i = 0; i < sent->count; i++) match_draft(&got->put.drafts[i], &sent->put.drafts[i]);
        got->put.drafts = sent->put.drafts;
    }
    if (op_is_delivery(sent)) {
        match_text(&got->fetch.target, sent->fetch.target);
        for (size_t i = 0; i < COUNT_OF(others); i++)
            assert_true(slice_equal(got->fetch.others[i], others[i]));
        got->fetch.others = others;
    }
    if (sent->kind == OP_RELEASE)
        got->lease.failure = match_failure((struct failure_report *)got->lease.failure);
    if (op_is_on_schedules(sent)) match_schedule(got);
    if (sent->kind == OP_SEARCH) got->browse.terms = match_terms((struct search_terms *)got->browse.terms);
    if (op_is_redrive(sent)) match_redrive(got, sent);
    if (op_is_on_redrive_tasks(sent) && sent->found) got->redrives = match_redrive_info(got->redrives);
    if (sent->kind == OP_FIND_EQUAL && sent->found) {
        assert_memory_equal(got->indexes, indexes, sizeof indexes);
        got->indexes = indexes;
    }
    if (sent->kind == OP_REMOVE_EQUAL || sent->kind == OP_FIND_EQUAL)
        match_text(&got->equal.body, sent->equal.body);
    if (sent->kind == OP_FLUSH_GROUP) match_text(&got->group.source, sent->group.source);
    if (sent->kind == OP_LIST) match_text(&got->sources_of, sent->sources_of);
    if (sent->kind == OP_CONFIGURE) got->pairs = match_pairs((struct setting_pair *)got->pairs);
    if (sent->kind == OP_CONFIGURE && sent->found) got->settings = match_pairs(got->settings);
    if (gives_messages(sent) && sent->found) got->messages = match_messages(got->messages);
    if ((sent->kind == OP_STATS || sent->kind == OP_LIST) && sent->found)
        got->queues = match_stats(got->queues);
    if (sent->kind == OP_SET_GROUP || sent->kind == OP_FLUSH_GROUP) match_text(&got->group.name, group.name);
    if ((sent->kind == OP_SET_GROUP || sent->kind == OP_LIST_GROUPS) && sent->found) {
        match_text(&got->groups->name, group.name);
        assert_memory_equal(got->groups, &group, sizeof group);
        got->groups = &group;
    }
    if (sent->kind == OP_LIST && sent->totals) {
        assert_memory_equal(got->totals, &totals, sizeof totals);
        got->totals = &totals;
    }
    assert_memory_equal(got, sent, sizeof *got);
}

static struct codec decoder(struct trip *trip, size_t size)
{
    return (struct codec){.in.rest = slice_prefix(buffer_slice(&trip->bytes), size), .arena = &trip->arena};
}

static void encode_requests(struct trip *trip, struct op *ops)
{
    for (enum op_kind kind = 0; kind < (enum op_kind)KINDS; kind++) make_request(&ops[kind], kind);
    for (size_t i = 0; i < COUNT_OF(drafts); i++) drafts[i].id = drafts[i].duplicate = 0;
    code_requests(&(struct codec){.out = &trip->bytes}, &ops, &(uint32_t){KINDS});
}

/* Leaves in `sent` the owner's operations, and in `asked` the same without their results. */
static void encode_results(struct trip *trip, struct op *sent, struct op *asked)
{
    static struct draft unanswered[COUNT_OF(drafts)];
    for (enum op_kind kind = 0; kind < (enum op_kind)KINDS; kind++) {
        make_request(&asked[kind], kind);
        make_request(&sent[kind], kind);
        add_results(&sent[kind]);
    }
    asked[OP_PUT].put.drafts = memcpy(unanswered, drafts, sizeof drafts);
    for (size_t i = 0; i < COUNT_OF(drafts); i++) unanswered[i].id = unanswered[i].duplicate = 0;
    code_results(&(struct codec){.out = &trip->bytes}, sent, KINDS);
}

static void every_request_arrives_whole(void **state)
{
    struct op sent[KINDS], *got = NULL;
    uint32_t count = 0;
    encode_requests(*state, sent);
    struct codec codec = decoder(*state, SIZE_MAX);
    code_requests(&codec, &got, &count);
    assert_true(!codec.in.failed && codec.in.rest.size == 0);
    assert_int_equal(count, KINDS);
    for (size_t i = 0; i < KINDS; i++) match_op(&got[i], &sent[i]);
}

static void every_result_comes_back_whole(void **state)
{
    struct op sent[KINDS], got[KINDS];
    encode_results(*state, sent, got);
    struct codec codec = decoder(*state, SIZE_MAX);
    code_results(&codec, got, KINDS);
    assert_true(!codec.in.failed && codec.in.rest.size == 0);
    for (size_t i = 0; i < KINDS; i++) match_op(&got[i], &sent[i]);
}

static void a_refusal_keeps_its_status_and_cause(void **state)
{
    struct trip *trip = *state;
    for (enum op_status status = OP_EMPTY; status <= OP_UNSUPPORTED; status++) {
        struct op sent[] = {{.kind = OP_LEASE}, {.kind = OP_LIST}}, got[] = {sent[0], sent[1]};
        op_refuse(&sent[0], status, "a cause of its own");
        op_refuse(&sent[1], status, NULL);
        trip->bytes.size = 0;
        code_results(&(struct codec){.out = &trip->bytes}, sent, COUNT_OF(sent));
        struct codec codec = decoder(trip, SIZE_MAX);
        code_results(&codec, got, COUNT_OF(got));
        assert_false(codec.in.failed);
        for (size_t i = 0; i < COUNT_OF(got); i++) {
            assert_int_equal(got[i].status, status);
            assert_string_equal(op_cause(&got[i]), op_cause(&sent[i]));
        }
    }
}

static void requests_that_are_cut_short_fail(void **state)
{
    struct trip *trip = *state;
    struct op sent[KINDS];
    encode_requests(trip, sent);
    for (size_t size = 0; size < trip->bytes.size; size++) {
        struct codec codec = decoder(trip, size);
        code_requests(&codec, &(struct op *){NULL}, &(uint32_t){0});
        assert_true(codec.in.failed);
    }
}

static void results_that_are_cut_short_fail(void **state)
{
    struct trip *trip = *state;
    for (size_t size = 0; size == 0 || size < trip->bytes.size; size++) {
        struct op sent[KINDS], got[KINDS];
        trip->bytes.size = 0;
        encode_results(trip, sent, got);
        struct codec codec = decoder(trip, size);
        code_results(&codec, got, KINDS);
        assert_true(codec.in.failed);
    }
}

#define TRIP_TEST(name) cmocka_unit_test_setup_teardown(name, begin_trip, end_trip)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TRIP_TEST(every_request_arrives_whole),          TRIP_TEST(every_result_comes_back_whole),
        TRIP_TEST(a_refusal_keeps_its_status_and_cause), TRIP_TEST(requests_that_are_cut_short_fail),
        TRIP_TEST(results_that_are_cut_short_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
