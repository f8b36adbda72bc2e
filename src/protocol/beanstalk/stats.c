/* stats.c: the statistics and the list of tubes, as YAML with beanstalkd's keys.
 * All queues are listed a page at a time, so that the store is never held for long. */
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "protocol/beanstalk/command.h"
#include "protocol/long_reply.h"

struct stat_field {
    const char *name;
    int64_t value;
};

static void add_fields(struct buffer *yaml, const struct stat_field *fields, size_t count)
{
    for (const struct stat_field *field = fields; field < fields + count; field++) {
        buffer_add(yaml, slice_of(field->name));
        buffer_add(yaml, SLICE(": "));
        buffer_add_int(yaml, field->value);
        buffer_add_char(yaml, '\n');
    }
}

/* Whether a YAML parser could take the name for a number, a boolean or null. */
static bool needs_quotes(struct slice name)
{
    static const char *const words[] = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (slice_equal_nocase(name, slice_of(words[i]))) return true;
    return strchr("0123456789+._", name.data[0]);
}

/* beanstalkd 1.13 quotes every name, but older clients, such as Pheanstalk 4, then keep the quotes. */
static void add_tube_name(struct buffer *yaml, const char *key, struct slice name)
{
    const char *quote = needs_quotes(name) ? "\"" : "";
    buffer_printf(yaml, "%s: %s%.*s%s\n", key, quote, SLICE_ARGS(name), quote);
}

/* The store keeps only when a message last became ready, so this is 0 once it has come back from anywhere. */
static int64_t delay_of_put(const struct message *job)
{
    const struct history_counts *counts = &job->counts;
    int64_t due = job->state == MESSAGE_DELAYED ? job->until : job->ready_at;
    bool has_come_back = counts->releases || counts->deaths || counts->revivals || job->failures.size;
    return has_come_back ? 0 : MAX(due - job->put_at, 0);
}

void beanstalk_write_job_stats(const struct op *op, struct buffer *out)
{
    const struct message *job = op->messages;
    int64_t now = clock_wall_ms();
    struct buffer yaml = {0};
    buffer_printf(&yaml, "---\nid: %" PRIu64 "\n", op->one.locator);
    add_tube_name(&yaml, "tube", job->source);
    buffer_printf(&yaml, "state: %s\n",
                  job->state == MESSAGE_DEAD      ? "buried"
                  : job->state == MESSAGE_LEASED  ? "reserved"
                  : job->state == MESSAGE_DELAYED ? "delayed"
                                                  : "ready");
    const struct stat_field fields[] = {
        {"pri", priority_to_beanstalk(job->priority)},
        {"age", MAX(now - job->put_at, 0) / SECOND_MS},
        {"delay", delay_of_put(job) / SECOND_MS},
        {"ttr", op->number / SECOND_MS},
        {"time-left", MAX(job->until - now, 0) / SECOND_MS},
        {"file", 0},
        {"reserves", job->receipt.delivery},
        {"timeouts", job->counts.lapses},
        {"releases", job->counts.releases},
        {"buries", job->counts.deaths},
        {"kicks", job->counts.revivals},
    };
    add_fields(&yaml, fields, COUNT_OF(fields));
    beanstalk_write_yaml(out, &yaml);
}

/* Dead letters count as the buried jobs of the tubes that they came from. */
static bool has_jobs(const struct queue_stats *queue)
{
    return queue->ready + queue->delayed + queue->leased + queue->dead > queue->from_others &&
           tube_name_valid(queue->name);
}

static void add_job_counts(struct buffer *yaml, const struct queue_stats *queue)
{
    const struct stat_field fields[] = {
        {"current-jobs-urgent", queue->urgent},   {"current-jobs-ready", queue->ready},
        {"current-jobs-reserved", queue->leased}, {"current-jobs-delayed", queue->delayed},
        {"current-jobs-buried", queue->dead},
    };
    add_fields(yaml, fields, COUNT_OF(fields));
}

bool beanstalk_check_tube(struct client *client, const struct op *stats, struct buffer *out)
{
    if (stats->status == OP_OK && (has_jobs(stats->queues) || tube_usage(stats->queue).exists)) return true;
    beanstalk_write_failure(client, stats, out);
    return false;
}

static void reply_stats_tube(struct client *client, struct request *request, const struct op *op,
                             struct buffer *out)
{
    (void)request;
    if (!beanstalk_check_tube(client, op, out)) return;
    const struct queue_stats *queue = op->queues;
    struct tube_usage usage = tube_usage(op->queue);
    struct buffer yaml = {0};
    buffer_add(&yaml, YAML_START);
    add_tube_name(&yaml, "name", op->queue);
    add_job_counts(&yaml, queue);
    /* The store counts only while the tube has jobs, and tubes.c only while connections refer to it. Either
     * may have missed some, so the larger count is shown. */
    const struct stat_field fields[] = {
        {"total-jobs", MAX(usage.puts, queue->counters.puts)},
        {"current-using", usage.users},
        {"current-watching", usage.watchers},
        {"current-waiting", queue->waiters},
        {"cmd-delete", MAX(usage.deletes, queue->counters.confirms + queue->counters.removed)},
        {"cmd-pause-tube", usage.pauses},
        {"pause", queue->pause_length / SECOND_MS},
        {"pause-time-left", queue->pause_left / SECOND_MS},
    };
    add_fields(&yaml, fields, COUNT_OF(fields));
    beanstalk_write_yaml(out, &yaml);
}

void beanstalk_stats_tube(struct client *client, struct arguments *arguments)
{
    struct request *request = request_add(client, reply_stats_tube, 1);
    if (request) *request_ops(client, request) = beanstalk_stats_op(arguments->tube);
}

/* A walk over all tubes: those that connections refer to, and then the store's others. */
struct listing {
    bool is_stats; /* Otherwise it is list-tubes. */
    struct tube_names referred;
    int64_t other_count;
    struct queue_stats sum;
    struct long_reply text;
};

static void add_process_stats(const struct service *service, const struct store_totals *totals,
                              enum server_mode mode, struct buffer *yaml)
{
    struct rusage usage = {0};
    struct utsname system = {0};
    getrusage(RUSAGE_SELF, &usage);
    uname(&system);
    buffer_printf(yaml, "pid: %d\nversion: \"1.13+saker-" SAKER_VERSION "\"\n", (int)getpid());
    buffer_printf(yaml, "rusage-utime: %ld.%06ld\nrusage-stime: %ld.%06ld\n", (long)usage.ru_utime.tv_sec,
                  (long)usage.ru_utime.tv_usec, (long)usage.ru_stime.tv_sec, (long)usage.ru_stime.tv_usec);
    /* The journal's segments and records are not beanstalkd's, so only its commits are given. */
    const struct stat_field fields[] = {
        {"uptime", service_uptime_ms(service) / SECOND_MS},
        {"binlog-oldest-index", 0},
        {"binlog-current-index", 0},
        {"binlog-records-migrated", 0},
        {"binlog-records-written", totals->commits},
        {"binlog-max-size", 0},
    };
    add_fields(yaml, fields, COUNT_OF(fields));
    buffer_printf(yaml, "draining: %s\n", mode >= MODE_READ_ONLY ? "true" : "false");
    /* The leading letter keeps YAML from reading the id as a number. */
    buffer_printf(yaml, "id: a%015" PRIx64 "\n", (uint64_t)service->started_at);
    buffer_printf(yaml, "hostname: \"%s\"\nos: \"%s\"\nplatform: \"%s\"\n", system.nodename, system.version,
                  system.machine);
}

static void write_stats(struct client *client, const struct listing *listing, const struct op *ops,
                        struct buffer *out)
{
    const struct store_totals *totals = ops[0].totals;
    struct buffer yaml = {0};
    buffer_add(&yaml, YAML_START);
    add_job_counts(&yaml, &listing->sum);
    beanstalk_write_command_counts(&yaml);
    const struct stat_field fields[] = {
        {"job-timeouts", totals->lapses},
        {"total-jobs", beanstalk_totals.jobs},
        {"max-job-size", (int64_t)client_largest_body(client)},
        {"current-tubes", (int64_t)listing->referred.count + listing->other_count},
        {"current-connections", beanstalk_totals.connections},
        {"current-producers", beanstalk_totals.producers},
        {"current-workers", beanstalk_totals.workers},
        {"current-waiting", beanstalk_totals.waiting},
        {"total-connections", beanstalk_totals.opened},
    };
    add_fields(&yaml, fields, COUNT_OF(fields));
    add_process_stats(client->service, totals, (enum server_mode)ops[1].number, &yaml);
    beanstalk_write_yaml(out, &yaml);
}

static void add_up(struct queue_stats *sum, const struct queue_stats *queue)
{
    sum->urgent += queue->urgent;
    sum->ready += queue->ready;
    sum->leased += queue->leased;
    sum->delayed += queue->delayed;
    sum->dead += queue->dead;
}

static void add_page(struct client *client, struct listing *listing, const struct op *list)
{
    struct buffer yaml = {0};
    if (!listing->referred.names) {
        listing->referred = tube_names(client);
        buffer_add(&yaml, YAML_START);
        for (size_t i = 0; !listing->is_stats && i < listing->referred.count; i++)
            yaml_add_item(&yaml, listing->referred.names[i]);
    }
    for (size_t i = 0; listing->referred.names && i < list->found; i++) {
        const struct queue_stats *queue = &list->queues[i];
        if (!has_jobs(queue)) continue;
        add_up(&listing->sum, queue);
        if (tube_names_include(&listing->referred, queue->name)) continue;
        listing->other_count++;
        if (!listing->is_stats) yaml_add_item(&yaml, queue->name);
    }
    long_reply_add(client, &listing->text, &yaml);
}

enum { OPS_A_ROUND = 2 };

static void fill_round(struct op *ops, int64_t cursor)
{
    ops[0] = (struct op){.kind = OP_LIST, .flags = OP_NO_TOTALS, .count = QUEUES_A_ROUND, .cursor = cursor};
    ops[1] = (struct op){.kind = OP_MODE};
}

static void reply_listing(struct client *client, struct request *request, const struct op *ops,
                          struct buffer *out)
{
    struct listing *listing = *REQUEST_CONTEXT(request, struct listing *);
    if (ops->status != OP_OK) {
        beanstalk_write_failure(client, ops, out);
        return;
    }
    add_page(client, listing, ops);
    if (!listing->referred.names) return;
    if (ops->number) {
        struct op *next = request_continue(client, request, OPS_A_ROUND);
        if (next) fill_round(next, ops->number);
    } else if (listing->is_stats) {
        write_stats(client, listing, ops, out);
    } else {
        struct buffer end = {0};
        beanstalk_write_number(out, SLICE("OK"), listing->text.size);
        buffer_add(&end, SLICE("\r\n"));
        long_reply_add(client, &listing->text, &end);
        long_reply_send(client, request, listing->text, out);
    }
}

static void add_listing(struct client *client, bool is_stats)
{
    struct listing *listing = client_alloc(client, sizeof *listing);
    struct request *request = listing ? request_add(client, reply_listing, OPS_A_ROUND) : NULL;
    if (!request) return;
    *listing = (struct listing){.is_stats = is_stats};
    *REQUEST_CONTEXT(request, struct listing *) = listing;
    fill_round(request_ops(client, request), 0);
    client_barrier(client);
}

void beanstalk_stats(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    add_listing(client, true);
}

void beanstalk_list_tubes(struct client *client, struct arguments *arguments)
{
    (void)arguments;
    add_listing(client, false);
}
