/* The histogram and the three controllers, against simple models of a load. */
#include "harness.h"

#define MS UINT64_C(1000000)

static void quantiles_are_at_most_an_eighth_high(void **state)
{
    (void)state;
    saker_histogram all = {0};
    assert_int_equal(saker_histogram_quantile(&all, 0.5), 0);
    for (uint64_t ns = 0; ns < UINT64_C(1) << 40; ns += ns / 37 + 1) {
        saker_histogram one = {0};
        saker_histogram_record(&one, ns);
        uint64_t bound = saker_histogram_quantile(&one, 0.5);
        assert_in_range(bound, ns, ns + ns / 8);
        saker_histogram_merge(&all, &one);
        assert_int_equal(saker_histogram_count_to(&all, bound), all.count);
    }
    saker_histogram_record(&all, UINT64_MAX);
    assert_int_equal(saker_histogram_quantile(&all, 1), UINT64_MAX);
}

static void threads_grow_with_a_backlog_and_shrink_when_spare(void **state)
{
    (void)state;
    saker_thread_control control = {0};
    unsigned threads = 1;
    uint64_t ms = 1000;
    for (; ms < 1250; ms++) threads = saker_control_threads(&control, ms * MS, threads, 6, threads, 50);
    assert_int_equal(threads, 4);
    for (; ms < 3000; ms++) threads = saker_control_threads(&control, ms * MS, threads, 6, threads, 50);
    assert_int_equal(threads, 6);
    for (; ms < 5500; ms++) threads = saker_control_threads(&control, ms * MS, threads, 6, 2, 0);
    assert_int_equal(threads, 4);
    for (; ms < 20000; ms++) threads = saker_control_threads(&control, ms * MS, threads, 6, 2, 0);
    assert_int_equal(threads, 2);
}

static void the_batch_settles_at_the_smallest_that_keeps_throughput(void **state)
{
    (void)state;
    saker_batch_control control = {0};
    uint64_t size = saker_control_batch(&control, 0, 0, 256);
    uint64_t second = 1;
    for (; second < 600; second++) {
        size = saker_control_batch(&control, second * 1000 * MS, 1000 * (size < 20 ? size : 20), 256);
        if (second > 100) assert_in_range(size, 10, 32);
    }
    for (; second < 610 && size != 256; second++)
        size = saker_control_batch(&control, second * 1000 * MS, 200000, 256);
    assert_int_equal(size, 256);
}

enum { QUEUE_SIZE = 1 << 16 };

struct server {
    saker_response_control control;
    uint64_t now_ms, arrived_ms[QUEUE_SIZE], head, tail, refused;
    saker_histogram latency;
};

/* Arrivals and capacity are for each millisecond. The figures kept are those of the second half. */
static void serve(struct server *server, unsigned arrivals, unsigned capacity, uint64_t for_ms)
{
    for (uint64_t ms = 0; ms < for_ms; ms++) {
        if (ms == for_ms / 2) server->latency = (saker_histogram){0}, server->refused = 0;
        for (unsigned i = 0; i < arrivals; i++) {
            bool admitted = saker_control_admit(&server->control, server->tail - server->head);
            if (admitted) server->arrived_ms[server->tail++ % QUEUE_SIZE] = server->now_ms;
            server->refused += !admitted;
        }
        server->now_ms++;
        for (unsigned i = 0; i < capacity && server->head < server->tail; i++) {
            uint64_t took_ns = (server->now_ms - server->arrived_ms[server->head++ % QUEUE_SIZE]) * MS;
            saker_histogram_record(&server->latency, took_ns);
            saker_control_response(&server->control, server->now_ms * MS, took_ns, 50 * MS);
        }
    }
}

static void the_response_target_holds_at_full_throughput_as_capacity_changes(void **state)
{
    (void)state;
    static struct server server;
    static const unsigned capacities[] = {10, 1, 40, 5, 300};
    serve(&server, 9, 10, 2000);
    assert_int_equal(server.control.limit, 0);
    for (size_t i = 0; i < sizeof capacities / sizeof *capacities; i++) {
        serve(&server, 3 * capacities[i], capacities[i], 4000);
        assert_in_range(saker_histogram_quantile(&server.latency, 0.9), 10 * MS, 50 * MS);
        assert_int_equal(server.latency.count, 2000 * capacities[i]);
    }
    serve(&server, 250, 300, 4000);
    assert_int_equal(server.refused, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_are_at_most_an_eighth_high),
        cmocka_unit_test(threads_grow_with_a_backlog_and_shrink_when_spare),
        cmocka_unit_test(the_batch_settles_at_the_smallest_that_keeps_throughput),
        cmocka_unit_test(the_response_target_holds_at_full_throughput_as_capacity_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
