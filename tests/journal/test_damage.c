/* Torn tails, the ends of segments, and files that have been damaged or lost. */
#include <stdio.h>

#include "journal/format.h"
#include "journal/ledger.h"
#include "support/check.h"

static struct buffer *segment(struct ledger *ledger, uint32_t number)
{
    struct buffer *bytes = sim_disk_file(ledger->rig->sim, segment_name(number).text);
    assert_non_null(bytes);
    return bytes;
}

static struct commit_header last_commit(struct ledger *ledger, uint32_t number)
{
    struct commit_header commit = {.position = position_at(number, SEGMENT_HEADER_SIZE)};
    while (commit_find(buffer_slice(segment(ledger, number)), commit.position + commit_align(commit.size),
                       ledger->rig->options.seed, &commit))
        continue;
    return commit;
}

/* The first place in any segment that holds these bytes. */
static char *find_bytes(struct ledger *ledger, struct slice bytes)
{
    for (uint32_t number = 1; number < SIM_FILES; number++) {
        const struct buffer *file = sim_disk_file(ledger->rig->sim, segment_name(number).text);
        char *found = file ? memmem(file->data, file->size, bytes.data, bytes.size) : NULL;
        if (found) return found;
    }
    fail_msg("the bytes are in no segment");
    return NULL;
}

static int64_t count(struct ledger *ledger)
{
    return rig_do(ledger->rig, (struct op){.kind = OP_COUNT, .queue = SLICE("q")}).number;
}

/* One commit with a record of each kind, which leaves a mark in another queue if any of it lands. */
static void append_every_record(struct rig *rig)
{
    struct draft drafts[] = {
        {.body = SLICE("a"), .options = &(struct draft_options){.dedupe_key = SLICE("k")}},
        {.body = SLICE("b")}};
    struct setting_pair pair = {.name = SLICE("lease"), .value = SLICE("1m")};
    struct op ops[] = {
        {.kind = OP_PUT, .queue = SLICE("other"), .count = 2, .put.drafts = drafts},
        {.kind = OP_LEASE, .queue = SLICE("other"), .fetch.lease_ms = 1000},
        {.kind = OP_MOVE, .queue = SLICE("q"), .fetch.target = SLICE("other")},
        {.kind = OP_CONFIGURE, .queue = SLICE("other"), .count = 1, .pairs = &pair},
        {.kind = OP_FLUSH, .queue = SLICE("q")},
        {.kind = OP_DELETE, .queue = SLICE("q")},
        {.kind = OP_MODE, .mode = MODE_QUIESCENT},
    };
    rig_send(rig, 0, ops, COUNT_OF(ops));
    rig_await(rig, 0);
}

static void a_tail_torn_at_any_byte_is_cut(void **state)
{
    (void)state;
    enum { ZEROS, NOISE, END_OF_FILE, WAYS };
    struct dice dice = {0};
    for (size_t trial = 0, size = 1; trial / WAYS < size; trial++) {
        struct ledger ledger = {.rig = rig_create(1), .queue = "q"};
        assert_true(rig_start(ledger.rig));
        assert_int_equal(ledger_put(&ledger, 3, 20), OP_OK);
        append_every_record(ledger.rig);
        rig_crash(ledger.rig, false);
        struct commit_header torn = last_commit(&ledger, 1);
        struct buffer *bytes = segment(&ledger, 1);
        size_t from = offset_of(torn.position) + trial / WAYS;
        size = torn.size - 1; /* Its last byte is a zero. */
        for (size_t at = from; at < from + 1000; at++)
            bytes->data[at] =
                (char)(trial % WAYS == NOISE ? bytes->data[at] + 1 + (int)dice_roll(&dice, 255) : 0);
        if (trial % WAYS == END_OF_FILE) bytes->size = from;

        assert_true(ledger_restart(&ledger, false));
        assert_int_equal(rig_do(ledger.rig, (struct op){.kind = OP_STATS, .queue = SLICE("other")}).status,
                         OP_NO_QUEUE);
        assert_int_equal(ledger_put(&ledger, 2, 20), OP_OK);
        assert_int_equal(ledger_take(&ledger, 1), OP_OK);
        assert_true(ledger_restart(&ledger, false));
        assert_int_equal(rig_totals(ledger.rig).damaged, 0);
        rig_destroy(ledger.rig);
    }
}

static void records_of_any_size_cross_the_end_of_a_segment(void **state)
{
    (void)state;
    /* Around the point where the journal moves on, and around the segment's true end. */
    const size_t edges[] = {RIG_SEGMENT - (8 << 10), RIG_SEGMENT, 3 * (size_t)RIG_SEGMENT};
    for (size_t edge = 0; edge < COUNT_OF(edges); edge++) {
        for (size_t size = edges[edge] - 230; size < edges[edge] + 2; size += edge < 2 ? 1 : 77) {
            struct ledger ledger = {.rig = rig_create(size), .queue = "q"};
            assert_true(rig_start(ledger.rig));
            assert_int_equal(ledger_put(&ledger, 1, size), OP_OK);
            assert_int_equal(ledger_put(&ledger, 1, 10), OP_OK);
            assert_true(ledger_restart(&ledger, true));
            rig_destroy(ledger.rig);
        }
    }
}

static void a_damaged_commit_costs_only_itself_and_its_file_is_kept(void **state)
{
    struct ledger *ledger = *state;
    for (int i = 0; i < 3; i++) assert_int_equal(ledger_put(ledger, 2, 100), OP_OK);
    rig_crash(ledger->rig, false);
    find_bytes(ledger, serial_body(1, 100))[50] ^= 1;
    ledger->taken = ledger->maybe_taken = 2;
    assert_true(ledger_restart(ledger, false));
    assert_int_equal(rig_totals(ledger->rig).damaged, 1);
    for (int i = 0; i < 40; i++) {
        assert_int_equal(ledger_put(ledger, 4, 4000), OP_OK);
        assert_int_equal(ledger_take(ledger, 100), OP_OK);
    }
    assert_non_null(sim_disk_file(ledger->rig->sim, damaged_segment_name(1).text));
}

static void a_clean_stop_vouches_for_the_last_commit(void **state)
{
    struct ledger *ledger = *state;
    assert_int_equal(ledger_put(ledger, 1, 100), OP_OK);
    rig_close(ledger->rig);
    find_bytes(ledger, serial_body(1, 100))[50] ^= 1;
    assert_true(rig_start(ledger->rig));
    assert_int_equal(rig_totals(ledger->rig).damaged, 1);
    assert_int_equal(count(ledger), 0);
}

static void build_backlog(struct ledger *ledger)
{
    for (int i = 0; i < 50; i++) assert_int_equal(ledger_put(ledger, 100, 100), OP_OK);
    rig_run_until_idle(ledger->rig);
    assert_true(rig_totals(ledger->rig).checkpoints > 2);
    rig_close(ledger->rig);
}

static void a_damaged_body_in_a_backlog_is_never_served(void **state)
{
    struct ledger *ledger = *state;
    build_backlog(ledger);
    find_bytes(ledger, serial_body(3, 100))[99] ^= 1;
    assert_true(rig_start(ledger->rig));
    assert_int_equal(ledger_take(ledger, 2), OP_OK);
    ledger->taken++;
    assert_int_equal(ledger_take(ledger, 1), OP_OK);
    assert_int_equal(rig_totals(ledger->rig).damaged, 1);
    assert_true(ledger_restart(ledger, true));
}

static void any_damaged_byte_costs_at_most_one_commit(void **state)
{
    struct ledger *ledger = *state;
    struct dice dice = {0};
    build_backlog(ledger);
    for (int trial = 0; trial < 60; trial++) {
        struct rig *copy = rig_create(1);
        struct ledger copied = {.rig = copy, .queue = "q"};
        sim_disk_copy(copy->sim, ledger->rig->sim);
        struct buffer *bytes = segment(&copied, 1 + dice_roll(&dice, 11));
        bytes->data[SEGMENT_HEADER_SIZE + dice_roll(&dice, 50000)] ^= 1;
        assert_true(rig_start(copy));
        struct op all = rig_do(copy, (struct op){.kind = OP_TAKE, .queue = SLICE("q"), .count = 5000});
        assert_in_range(all.found, 4900, 5000);
        for (uint32_t i = 0, last = 0; i < all.found; last = body_serial(all.messages[i++].body))
            assert_true(body_serial(all.messages[i].body) > last);
        rig_destroy(copy);
    }
}

static void a_damaged_spare_is_rebuilt(void **state)
{
    struct ledger *ledger = *state;
    assert_int_equal(ledger_put(ledger, 5, 100), OP_OK);
    rig_run_until_idle(ledger->rig);
    rig_crash(ledger->rig, false);
    segment(ledger, 2)->size = 0;
    memset(segment(ledger, 3)->data, 0, RIG_SEGMENT);
    segment(ledger, 4)->size = 100;
    assert_true(ledger_restart(ledger, false));
    for (int i = 0; i < 30; i++) assert_int_equal(ledger_put(ledger, 10, 1000), OP_OK);
    assert_true(ledger_restart(ledger, false));
}

static void assert_refused_untouched(struct ledger *ledger, const char *words)
{
    int64_t written = ledger->rig->sim->bytes_written, used = sim_disk_used(ledger->rig->sim);
    assert_false(rig_start(ledger->rig));
    assert_non_null(strstr(ledger->rig->error.text, words));
    assert_int_equal(ledger->rig->sim->bytes_written, written);
    assert_int_equal(sim_disk_used(ledger->rig->sim), used);
    rig_crash(ledger->rig, false);
}

static void a_missing_segment_is_refused_until_an_empty_one_stands_in(void **state)
{
    struct ledger *ledger = *state;
    struct disk *disk = &ledger->rig->sim->disk;
    build_backlog(ledger);
    assert_int_equal(disk->remove(disk, segment_name(2).text), 0);
    assert_refused_untouched(ledger, "0000000002.log is missing");
    disk->close(disk, disk->open(disk, segment_name(2).text, DISK_CREATE));
    assert_true(rig_start(ledger->rig));
    assert_in_range(
        rig_do(ledger->rig, (struct op){.kind = OP_TAKE, .queue = SLICE("q"), .count = 5000}).found, 3900,
        4700);
}

static void compressed_segments_do_not_pass_for_an_empty_folder(void **state)
{
    struct ledger *ledger = *state;
    struct disk *disk = &ledger->rig->sim->disk;
    rig_close(ledger->rig);
    for (uint32_t number = 1; sim_disk_file(ledger->rig->sim, segment_name(number).text); number++) {
        char name[sizeof(struct file_name) + 3];
        snprintf(name, sizeof name, "%s.gz", segment_name(number).text);
        assert_int_equal(disk->rename(disk, segment_name(number).text, name), 0);
    }
    assert_refused_untouched(ledger, "compressed or renamed");
}

static void an_unknown_format_is_refused(void **state)
{
    struct ledger *ledger = *state;
    rig_close(ledger->rig);
    segment_header_write(segment(ledger, 1)->data, ledger->rig->options.seed, 3);
    assert_refused_untouched(ledger, "is in format 3");
}

static void a_body_cannot_pass_for_a_commit(void **state)
{
    struct ledger *ledger = *state;
    assert_int_equal(ledger_put(ledger, 1, 10), OP_OK);
    struct buffer copy = {0};
    buffer_add(&copy, slice_prefix(buffer_slice(segment(ledger, 1)), 400));
    for (size_t shift = 0; shift < COMMIT_ALIGNMENT; shift++)
        assert_int_equal(rig_put(ledger->rig, "other", slice_skip(buffer_slice(&copy), shift)), OP_OK);
    buffer_free(&copy);
    rig_crash(ledger->rig, false);
    struct commit_header last = last_commit(ledger, 1);
    segment(ledger, 1)->data[offset_of(last.position)] ^= 1;
    assert_true(ledger_restart(ledger, false));
    assert_int_equal(rig_totals(ledger->rig).damaged, 0);
}

/* Flips a bit in the first copy of each blob that is stored twice. */
static void damage_first_copies(struct ledger *ledger)
{
    enum { SHORTEST = 1000 };
    for (uint32_t number = 1; number < SIM_FILES; number++) {
        struct buffer *file = sim_disk_file(ledger->rig->sim, segment_name(number).text);
        for (size_t at = 0; file && at < file->size; at++) {
            struct wire in = {.rest = slice_skip(buffer_slice(file), at)};
            struct slice blob = wire_get(&in) == RECORD_BLOB ? wire_get_slice(&in) : (struct slice){0};
            size_t half = blob.size / 2;
            if (half >= SHORTEST && blob.data[0] && memcmp(blob.data, blob.data + half, half) == 0)
                file->data[blob.data - file->data] ^= 1;
        }
    }
}

static void timers_get_past_a_damaged_index(void **state)
{
    struct ledger *ledger = *state;
    struct rig *rig = ledger->rig;
    const struct draft_options kinds[] = {{.delay = 5000}, {.ttl = 5000}};
    const char *names[] = {"q", "expiring"};
    struct draft drafts[500];
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (size_t i = 0; i < COUNT_OF(drafts); i++) drafts[i] = (struct draft){.options = &kinds[kind]};
        struct op put = {
            .kind = OP_PUT, .queue = slice_of(names[kind]), .count = COUNT_OF(drafts), .put.drafts = drafts};
        assert_int_equal(rig_do(rig, put).status, OP_OK);
    }
    while (rig_totals(rig).checkpoints < 3)
        assert_int_equal(rig_put(rig, "filler", serial_body(1, 10000)), OP_OK);
    rig_close(rig);
    damage_first_copies(ledger);
    assert_true(rig_start(rig));
    rig_advance(rig, 6000);
    assert_int_equal(count(ledger), COUNT_OF(drafts));
    assert_int_equal(rig_do(rig, (struct op){.kind = OP_COUNT, .queue = SLICE("expiring")}).number, 0);
    assert_int_equal(rig_totals(rig).damaged, COUNT_OF(kinds));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tail_torn_at_any_byte_is_cut),
        cmocka_unit_test(records_of_any_size_cross_the_end_of_a_segment),
        LEDGER_TEST(a_damaged_commit_costs_only_itself_and_its_file_is_kept),
        LEDGER_TEST(a_clean_stop_vouches_for_the_last_commit),
        LEDGER_TEST(a_damaged_body_in_a_backlog_is_never_served),
        LEDGER_TEST(any_damaged_byte_costs_at_most_one_commit),
        LEDGER_TEST(timers_get_past_a_damaged_index),
        LEDGER_TEST(a_damaged_spare_is_rebuilt),
        LEDGER_TEST(a_missing_segment_is_refused_until_an_empty_one_stands_in),
        LEDGER_TEST(compressed_segments_do_not_pass_for_an_empty_folder),
        LEDGER_TEST(an_unknown_format_is_refused),
        LEDGER_TEST(a_body_cannot_pass_for_a_commit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
