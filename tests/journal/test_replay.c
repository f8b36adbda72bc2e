/* Records that no server writes, in commits whose checksums hold. */
#include "journal/internal.h"
#include "support/check.h"
#include "support/rig.h"

static void add_arrival(struct buffer *records, struct entry entry)
{
    char packed[ENTRY_PACKED_MAX];
    entry.id = 1;
    entry.location = position_at(1, SEGMENT_HEADER_SIZE);
    char *end = entry_pack(packed, &entry, entry_optionals(&entry), &(struct entry_base){0});
    wire_add(records, RECORD_SELECT);
    wire_add_slice(records, SLICE("q"));
    wire_add(records, RECORD_ADD);
    buffer_add(records, (struct slice){packed, (size_t)(end - packed)});
}

/* It frees the records. */
static bool replays(struct buffer *records)
{
    struct rig *rig = rig_create(1);
    struct journal *journal =
        journal_create(&rig->sim->disk, &(struct journal_options){.memory = 16 * MIB}, rulebook_create());
    assert_non_null(journal);
    journal->model->replaying = true;
    struct error error;
    bool replayed = replay_records(journal, buffer_slice(records), position_at(2, 0), &error);
    if (!replayed) assert_non_null(strstr(error.text, "has a record that this saker cannot read"));
    journal_destroy(journal);
    rig_destroy(rig);
    buffer_free(records);
    return replayed;
}

static bool arrives(struct entry entry)
{
    struct buffer records = {0};
    add_arrival(&records, entry);
    return replays(&records);
}

static bool is_leased_until(int64_t until)
{
    struct buffer records = {0};
    add_arrival(&records, blank_entry);
    wire_add(&records, RECORD_UPDATE);
    wire_add_signed(&records, 1); /* The id. */
    wire_add(&records, ENTRY_LEASED);
    wire_add(&records, 1); /* Deliveries. */
    wire_add_signed(&records, until);
    wire_add_signed(&records, 0); /* The delivery stamp. */
    return replays(&records);
}

static void a_time_before_1970_is_refused(void **state)
{
    (void)state;
    for (int64_t time = -1; time <= 1; time += 2) {
        assert_int_equal(is_leased_until(time), time > 0);
        assert_int_equal(arrives((struct entry){.state = ENTRY_DELAYED, .until = time}), time > 0);
        assert_int_equal(arrives((struct entry){.history.ready_at = time}), time > 0);
    }
}

static void a_payload_larger_than_any_message_is_refused(void **state)
{
    (void)state;
    assert_true(
        arrives((struct entry){.size = MESSAGE_SIZE_CEILING, .envelope_size = 2 * MESSAGE_ATTRIBUTES_MAX}));
    assert_false(arrives((struct entry){.size = UINT32_MAX}));
    assert_false(arrives((struct entry){.envelope_size = UINT32_MAX}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_time_before_1970_is_refused),
        cmocka_unit_test(a_payload_larger_than_any_message_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
