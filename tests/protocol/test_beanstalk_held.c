/* The jobs that a beanstalkd connection holds, against a plain array. */
#include "protocol/beanstalk/held.h"
#include "support/check.h"
#include "support/dice.h"

enum { IDS = 300, STEPS = 100000, LONGEST_RUN = 2000 };

static uint64_t id_of(size_t index)
{
    return (uint64_t)index * index << 8;
}

static int64_t forget_lapsed(int64_t *deadlines, int64_t now)
{
    int64_t earliest = INT64_MAX;
    for (size_t i = 0; i < IDS; i++) {
        if (deadlines[i] <= now) deadlines[i] = 0;
        if (deadlines[i]) earliest = MIN(earliest, deadlines[i]);
    }
    return earliest;
}

static void jobs_are_found_by_id_and_by_deadline_through_any_changes(void **state)
{
    (void)state;
    struct held_jobs held = {0};
    struct tube *tube = tube_default(TUBE_USED);
    int64_t deadlines[IDS] = {0}; /* 0 for a job that is not held. */
    struct dice dice = {.seed = 1};
    for (int64_t now = 1; now < STEPS; now++) {
        size_t index = dice_roll(&dice, IDS);
        struct held_job *job = held_find(&held, id_of(index));
        assert_int_equal(job ? job->deadline : 0, deadlines[index]);
        deadlines[index] = now + 1 + (int64_t)dice_roll(&dice, LONGEST_RUN);
        if (!job) {
            if (held.count == held.capacity) assert_true(held_grow(&held, MAX(2 * held.capacity, 1)));
            held_add(&held,
                     (struct held_job){.id = id_of(index), .tube = tube, .deadline = deadlines[index]});
        } else if (dice_one_in(&dice, 2)) {
            held_set_deadline(&held, job, deadlines[index]);
        } else {
            held_remove(&held, job);
            deadlines[index] = 0;
        }
        assert_int_equal(held_forget_lapsed(&held, now), forget_lapsed(deadlines, now));
        assert_int_equal(tube->references[TUBE_HELD], held.count);
    }
    held_free(&held);
    assert_int_equal(tube->references[TUBE_HELD], 0);
    tube_release(tube, TUBE_USED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_are_found_by_id_and_by_deadline_through_any_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
