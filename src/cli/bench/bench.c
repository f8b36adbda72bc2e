/* bench.c: the options and the report of `saker bench`. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "cli/bench/load.h"
#include "cli/command.h"
#include "queue/settings.h"

enum {
    PROTOCOL,
    ADDRESS,
    CONNECTIONS,
    CONSUMERS,
    DEPTH,
    SIZE,
    QUEUES,
    PRIORITIES,
    RATE,
    DURATION,
    MESSAGES,
    JSON
};

#define AT_ONCE(word, purpose, usual)                                                                        \
    {                                                                                                        \
        OPTION(word, TAKES_COUNT, "N", purpose), .initial = (usual), .least = 1, .most = 100000              \
    }

static const struct command_option options[] = {
    [PROTOCOL] = {OPTION("protocol", TAKES_CHOICE, "memcache|resp|http|native|sqs|beanstalk|webdis|zset",
                         "The last three are for other servers; zset is a Redis sorted set"),
                  .initial = "memcache"},
    [ADDRESS] = {OPTION("address", TAKES_TEXT, "HOST:PORT",
                        "Otherwise the protocol's usual port on 127.0.0.1")},
    [CONNECTIONS] = AT_ONCE("connections", "How many to open", "50"),
    [CONSUMERS] = AT_ONCE("consumers", "Further connections that wait, in a relay", "50"),
    [DEPTH] = AT_ONCE("depth", "Requests that each connection sends at once", "1"),
    [SIZE] = {OPTION("size", TAKES_SIZE, "SIZE", "Of a message"), .initial = "512",
              .most = MESSAGE_SIZE_CEILING},
    [QUEUES] = AT_ONCE("queues", "How many to use", "1"),
    [PRIORITIES] = AT_ONCE("priorities", "How many the puts go round, over native or zset", "1"),
    [RATE] = {OPTION("rate", TAKES_COUNT, "N", "Messages a second; otherwise as many as the server can"),
              .least = 1, .most = 1000000000},
    [DURATION] = {OPTION("duration", TAKES_DURATION, "TIME", "How long to run"), .initial = "5s", .least = 1,
                  .most = DAY_MS},
    [MESSAGES] = {OPTION("messages", TAKES_COUNT, "N", "Stop sooner, after this many"), .least = 1},
    [JSON] = {JSON_FLAG("the result")},
    {0},
};

static const enum load_step put[] = {STEP_PUT, STEP_COUNT}, take[] = {STEP_TAKE, STEP_COUNT},
                            cycle[] = {STEP_PUT, STEP_TAKE, STEP_COUNT},
                            lease[] = {STEP_LEASE, STEP_CONFIRM, STEP_COUNT},
                            work[] = {STEP_PUT, STEP_LEASE, STEP_CONFIRM, STEP_COUNT};

static bool choose_workload(struct load_plan *plan, const char *name, struct error *error)
{
    const struct dialect *dialect = plan->dialect;
    const struct {
        const char *name;
        const enum load_step *steps;
    } workloads[] = {
        {"put", put},
        {"take", dialect->takes ? take : NULL},
        {"lease", dialect->leases ? lease : NULL},
        {"cycle", dialect->takes ? cycle : work},
        {"work", dialect->leases ? work : NULL},
        {"relay", dialect->waits ? put : NULL},
    };
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        if (strcmp(name, workloads[i].name) != 0) continue;
        plan->steps = workloads[i].steps;
        return plan->steps || error_set(error, "'%s' cannot be timed over %s", name, dialect->name);
    }
    return error_set(error, "unknown workload '%s': use put, take, lease, cycle, work or relay", name);
}

static bool check_plan(const struct load_plan *plan, struct error *error)
{
    if (plan->queues > plan->connections && (plan->dialect->binds_queue || plan->consumers))
        return error_set(error, "this run needs at least as many --connections as --queues");
    if (plan->consumers && plan->queues > plan->consumers)
        return error_set(error, "a relay needs at least as many --consumers as --queues");
    if (plan->consumers && plan->size < SIGNATURE_SIZE)
        return error_set(error, "a relay needs a --size of at least %d", SIGNATURE_SIZE);
    if (plan->priorities > 1 && !plan->dialect->has_priorities)
        return error_set(error, "--priorities needs the --protocol native or zset");
    if (plan->dialect->renumber && plan->size < SERIAL_SIZE)
        return error_set(error, "%s needs a --size of at least %d", plan->dialect->name, SERIAL_SIZE);
    return true;
}

static void report(const struct load_plan *plan, const struct load_result *result, bool json)
{
    double seconds = (double)result->elapsed_ns / 1e9;
    double rate = result->messages ? (double)result->messages / seconds : 0;
    uint64_t p50 = saker_histogram_quantile(&result->latency, 0.5) / 1000;
    uint64_t p99 = saker_histogram_quantile(&result->latency, 0.99) / 1000;
    uint64_t p999 = saker_histogram_quantile(&result->latency, 0.999) / 1000;
    uint64_t worst = saker_histogram_quantile(&result->latency, 1) / 1000;
    printf(json ? "{\"messages\":%" PRId64 ",\"seconds\":%.3f,\"rate\":%.0f,"
                : "%" PRId64 " messages in %.1f s: %.0f a second\n",
           result->messages, seconds, rate);
    if (!json) fputs(plan->consumers ? "put to delivery: " : "round trip: ", stdout);
    printf(json ? "\"p50_us\":%" PRIu64 ",\"p99_us\":%" PRIu64 ",\"p999_us\":%" PRIu64
                  ",\"worst_us\":%" PRIu64 "}\n"
                : "p50 %" PRIu64 " us, p99 %" PRIu64 " us, p99.9 %" PRIu64 " us, worst %" PRIu64 " us\n",
           p50, p99, p999, worst);
}

static int run_bench(const struct invocation *args)
{
    const struct option_value *given = args->options;
    const struct dialect *dialect = dialect_find(given[PROTOCOL].text);
    const char *workload = args->operand_count ? args->operands[0] : "cycle";
    struct load_plan plan = {.dialect = dialect,
                             .address = given[ADDRESS].given ? given[ADDRESS].text : dialect->address,
                             .token = getenv("SAKER_TOKEN"),
                             .connections = given[CONNECTIONS].number,
                             .consumers = strcmp(workload, "relay") == 0 ? given[CONSUMERS].number : 0,
                             .depth = given[DEPTH].number,
                             .size = given[SIZE].number,
                             .queues = given[QUEUES].number,
                             .priorities = given[PRIORITIES].number,
                             .rate = given[RATE].given ? given[RATE].number : 0,
                             .duration_ms = given[DURATION].number,
                             .messages = given[MESSAGES].given ? given[MESSAGES].number : INT64_MAX};
    struct error error;
    if (!choose_workload(&plan, workload, &error) || !check_plan(&plan, &error))
        return command_fail(EXIT_USAGE, "%s", error.text);
    struct load_result result;
    if (!load_run(&plan, &result, &error)) return command_fail(EXIT_FAILURE, "%s", error.text);
    report(&plan, &result, given[JSON].given);
    return EXIT_SUCCESS;
}

const struct subcommand bench_command = {
    .name = "bench",
    .operands = "[put|take|lease|cycle|work|relay]",
    .most = 1,
    .summary = "Time a running server",
    .details =
        "It uses queues named bench-*, and checks every reply. A token is read from SAKER_TOKEN.\n"
        "The workload put leaves its messages there, and take takes the --messages that a put of the same "
        "--size left; lease leases and confirms them. The default, cycle, puts and takes; work puts, leases "
        "and confirms. In relay, other "
        "connections wait for the messages, and the times run from put to delivery.\n"
        "With --rate, every message that falls due within --duration is sent, however late, and is timed "
        "from when it was due.\n",
    .examples = "saker bench put --protocol resp --depth 64 --size 64\n"
                "saker bench relay --rate 5000\n",
    .options = options,
    .run = run_bench,
};
