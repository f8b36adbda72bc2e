/* metrics.c: the server's state in the Prometheus text format. Each metric is a row of a table. */
#include <inttypes.h>
#include <stdio.h>

#include "base/process.h"
#include "connection/frontend.h"
#include "protocol/http/native/native.h"

struct metric {
    const char *name; /* A counter if it ends in _total, otherwise a gauge. */
    size_t offset;    /* Of a 64-bit number. */
    const char *help;
};

#define QUEUE(field) offsetof(struct queue_stats, field)
static const struct metric queue_metrics[] = {
    {"queue_ready_messages", QUEUE(ready), "Messages that can be delivered"},
    {"queue_delayed_messages", QUEUE(delayed), "Messages that are not due yet"},
    {"queue_leased_messages", QUEUE(leased), "Messages delivered and not yet confirmed"},
    {"queue_dead_from_others", QUEUE(from_others),
     "Messages here that are dead letters of other queues, or expired there"},
    {"queue_bytes", QUEUE(bytes), "Size of the bodies in all states"},
    {"queue_dead", QUEUE(dead), "Messages from this queue that lie in its dead-letter queue"},
    {"queue_waiters", QUEUE(waiters), "Requests waiting for a message"},
    {"queue_puts_total", QUEUE(counters.puts), "Messages stored by a put"},
    {"queue_put_bytes_total", QUEUE(counters.put_bytes), "Size of the bodies stored by a put"},
    {"queue_passed_on_total", QUEUE(counters.passed_on), "Messages put to an alias or a fanout-only queue"},
    {"queue_moved_in_total", QUEUE(counters.moved_in), "Messages moved here from a queue"},
    {"queue_moved_out_total", QUEUE(counters.moved_out), "Messages moved from here to a queue"},
    {"queue_removed_total", QUEUE(counters.removed), "Messages removed by id or by body"},
    {"queue_takes_total", QUEUE(counters.takes), "Messages taken for good"},
    {"queue_leases_total", QUEUE(counters.leases), "Messages leased"},
    {"queue_confirms_total", QUEUE(counters.confirms), "Leases confirmed"},
    {"queue_releases_total", QUEUE(counters.releases), "Leases that ended unconfirmed"},
    {"queue_expired_total", QUEUE(counters.expired), "Messages that expired"},
    {"queue_discarded_total", QUEUE(counters.discarded), "Messages dropped to make room"},
    {"queue_dead_lettered_total", QUEUE(counters.dead_lettered), "Messages moved to the dead-letter queue"},
};

#define STORE(field) offsetof(struct store_totals, field)
static const struct metric store_metrics[] = {
    {"queues", STORE(queues), "Queues that exist"},
    {"ready_messages", STORE(ready), "Messages that can be delivered, in all queues"},
    {"waiters", STORE(waiters), "Requests waiting for a message, on all queues"},
    {"stored_messages_total", STORE(stored), "Messages stored by a put, in all queues"},
    {"finished_messages_total", STORE(finished),
     "Messages taken for good, confirmed or removed, in all queues"},
    {"dedupe_keys", STORE(dedupe_keys), "Dedupe keys remembered"},
    {"dedupe_refusals_total", STORE(dedupe_refusals), "Puts refused at max_dedupe_keys"},
    {"store_memory_bytes", STORE(memory_bytes), "Memory that holds messages and their index"},
    {"store_memory_limit_bytes", STORE(memory_budget), "The budget for that memory"},
    {"disk_bytes", STORE(disk_bytes), "Size of the journal"},
    {"disk_segments", STORE(segments), "Files in the journal"},
    {"disk_commits_total", STORE(commits), "Groups of records written"},
    {"disk_syncs_total", STORE(syncs), "Syncs of the journal"},
    {"disk_written_bytes_total", STORE(bytes_written), "Bytes written to the journal"},
    {"disk_compacted_bytes_total", STORE(bytes_compacted), "Bytes copied out of old segments"},
    {"disk_checkpoints_total", STORE(checkpoints), "Checkpoints written"},
    {"disk_reads_total", STORE(cold_reads), "Reads of messages that were not in memory"},
    {"disk_damaged_total", STORE(damaged), "Damaged commits and messages found"},
};

#define PORT_STAT(field) offsetof(struct port_stats, field)
static const struct metric port_metrics[] = {
    {"connections_opened_total", PORT_STAT(opened), "Connections accepted"},
    {"requests_total", PORT_STAT(requests), "Requests answered"},
    {"received_bytes_total", PORT_STAT(bytes_read), "Bytes read from clients"},
    {"sent_bytes_total", PORT_STAT(bytes_written), "Bytes sent to clients"},
};

#define STAGE(field) offsetof(saker_stage_metrics, field)
static const struct metric stage_metrics[] = {
    {"stage_active_tasks", STAGE(active), "Tasks running"},
    {"stage_pending_tasks", STAGE(pending), "Tasks waiting to run"},
    {"stage_completed_total", STAGE(completed), "Tasks that have run"},
    {"stage_failed_total", STAGE(failed), "Tasks that ran and failed"},
    {"stage_refused_total", STAGE(refused),
     "Tasks refused by the queue limit or the response-time controller"},
};

struct label {
    const char *name; /* NULL for none. */
    struct slice value;
};

static int64_t field_of(const void *object, const struct metric *metric)
{
    int64_t value;
    memcpy(&value, (const char *)object + metric->offset, sizeof value);
    return value;
}

static void write_head(struct buffer *out, const char *name, const char *type, const char *help)
{
    if (!type) type = strstr(name, "_total") ? "counter" : "gauge";
    buffer_printf(out, "# HELP saker_%s %s.\n# TYPE saker_%s %s\n", name, help, name, type);
}

/* Writes all that precedes the value. `extra` is a further label, ready to be written. */
static void write_series(struct buffer *out, const char *name, const char *suffix, struct label label,
                         const char *extra)
{
    buffer_add(out, SLICE("saker_"));
    buffer_add(out, slice_of(name));
    buffer_add(out, slice_of(suffix));
    if (label.name) {
        buffer_add_char(out, '{');
        buffer_add(out, slice_of(label.name));
        buffer_add(out, SLICE("=\""));
        for (size_t i = 0; i < label.value.size; i++) { /* Names hold no line break. */
            if (label.value.data[i] == '"' || label.value.data[i] == '\\') buffer_add_char(out, '\\');
            buffer_add_char(out, label.value.data[i]);
        }
        buffer_add(out, extra ? SLICE("\",") : SLICE("\""));
        buffer_add(out, slice_of(extra));
        buffer_add_char(out, '}');
    }
    buffer_add_char(out, ' ');
}

static void end_with(struct buffer *out, int64_t value)
{
    buffer_add_int(out, value);
    buffer_add_char(out, '\n');
}

static void write_sample(struct buffer *out, const char *name, struct label label, int64_t value)
{
    write_series(out, name, NULL, label, NULL);
    end_with(out, value);
}

static void write_single(struct buffer *out, const char *name, const char *help, int64_t value)
{
    write_head(out, name, NULL, help);
    write_sample(out, name, (struct label){0}, value);
}

static void write_histogram(struct buffer *out, const char *name, struct label label,
                            const saker_histogram *histogram)
{
    static const uint64_t bounds_us[] = {100,   250,   500,    1000,   2500,   5000,    10000,
                                         25000, 50000, 100000, 250000, 500000, 1000000, 5000000};
    for (size_t i = 0; i < COUNT_OF(bounds_us); i++) {
        char bound[32];
        snprintf(bound, sizeof bound, "le=\"%g\"", (double)bounds_us[i] / 1e6);
        write_series(out, name, "_bucket", label, bound);
        end_with(out, (int64_t)saker_histogram_count_to(histogram, bounds_us[i] * 1000));
    }
    write_series(out, name, "_bucket", label, "le=\"+Inf\"");
    end_with(out, (int64_t)histogram->count);
    write_series(out, name, "_sum", label, NULL);
    buffer_printf(out, "%.9f\n", (double)histogram->sum_ns / 1e9);
    write_series(out, name, "_count", label, NULL);
    end_with(out, (int64_t)histogram->count);
}

/* Each metric's samples must stand together, so each is gathered by itself while the queues are listed. */
enum { PAUSED = COUNT_OF(queue_metrics), OLDEST_AGE, QUEUE_METRICS };

struct scrape {
    int64_t queues_left;
    struct long_reply body, of_queues[QUEUE_METRICS];
};

static const struct metric *queue_metric(size_t index)
{
    static const struct metric paused = {"queue_paused", 0, "1 if the queue is paused"},
                               age = {"queue_oldest_age_seconds", 0,
                                      "How long the oldest ready message has been ready"};
    return index == PAUSED ? &paused : index == OLDEST_AGE ? &age : &queue_metrics[index];
}

static void write_queue_sample(struct buffer *out, size_t index, const struct queue_stats *queue)
{
    const struct metric *metric = queue_metric(index);
    int64_t age = MAX(queue->oldest_age, 0);
    write_series(out, metric->name, NULL, (struct label){"queue", queue->name}, NULL);
    if (index == OLDEST_AGE)
        buffer_printf(out, "%" PRId64 ".%03d\n", age / SECOND_MS, (int)(age % SECOND_MS));
    else
        end_with(out, index == PAUSED ? queue->paused : field_of(queue, metric));
}

static void gather_queues(struct client *client, struct scrape *scrape, const struct op *op)
{
    for (size_t index = 0; index < QUEUE_METRICS; index++) {
        struct buffer text = {0};
        if (!op->cursor) write_head(&text, queue_metric(index)->name, NULL, queue_metric(index)->help);
        for (size_t i = 0; i < op->found; i++) write_queue_sample(&text, index, &op->queues[i]);
        long_reply_add(client, &scrape->of_queues[index], &text);
    }
}

static void write_store(struct buffer *out, const struct store_totals *totals)
{
    for (size_t i = 0; i < COUNT_OF(store_metrics); i++)
        write_single(out, store_metrics[i].name, store_metrics[i].help, field_of(totals, &store_metrics[i]));
    write_single(out, "disk_full", "1 while puts are refused for lack of disk space", totals->disk_full);
}

static void write_owners(struct buffer *out, const struct store *store)
{
    static const char *const names[][2] = {
        {"partition_owned", "1 if this node owns the partition"},
        {"partition_owner_info", "The node that owns the partition"},
        {"partition_epoch", "How often the partition has been claimed"},
        {"partition_replicas", "Replicas that stand behind an acknowledgement"},
    };
    for (size_t row = 0; store->partitions && row < COUNT_OF(names); row++) {
        write_head(out, names[row][0], NULL, names[row][1]);
        for (unsigned i = 0; i < store->partitions; i++) {
            const struct store_owner *owner = &store->owners[i];
            const int64_t values[] = {owner->node == store->node, owner->node != 0, owner->epoch,
                                      owner->replicas};
            buffer_printf(out, "saker_%s{partition=\"%u\"", names[row][0], i);
            if (strstr(names[row][0], "_info"))
                buffer_printf(out, ",node=\"" NODE_ID_FORMAT "\"", owner->node);
            buffer_printf(out, "} %" PRId64 "\n", values[row]);
        }
    }
}

static int64_t sum_workers(const struct frontend *frontend, size_t port, size_t offset)
{
    int64_t sum = 0;
    for (unsigned i = 0; i < frontend->worker_count; i++)
        sum += *(const _Atomic int64_t *)(const void *)((const char *)&frontend->workers[i].stats[port] +
                                                        offset);
    return sum;
}

static struct label port_label(const struct frontend *frontend, size_t port)
{
    return (struct label){"protocol", slice_of(frontend->ports[port].protocol->name)};
}

#define EACH_PORT(port, frontend)                                                                            \
    for (size_t port = 0; (port) < PORT_COUNT; (port)++)                                                     \
        if ((frontend)->ports[port].protocol)

static void write_ports(struct buffer *out, const struct frontend *frontend)
{
    static const char *const reasons[REFUSAL_KINDS] = {NULL,
                                                       "reason=\"no_token\"",
                                                       "reason=\"forbidden\"",
                                                       "reason=\"overloaded\"",
                                                       "reason=\"too_large\"",
                                                       "reason=\"too_slow\""};
    for (const struct metric *metric = port_metrics; metric < port_metrics + COUNT_OF(port_metrics);
         metric++) {
        write_head(out, metric->name, NULL, metric->help);
        EACH_PORT (port, frontend)
            write_sample(out, metric->name, port_label(frontend, port),
                         sum_workers(frontend, port, metric->offset));
    }
    write_head(out, "refusals_total", NULL, "Requests and connections refused");
    EACH_PORT (port, frontend) {
        for (size_t why = REFUSAL_NONE + 1; why < REFUSAL_KINDS; why++) {
            write_series(out, "refusals_total", NULL, port_label(frontend, port), reasons[why]);
            end_with(out, sum_workers(frontend, port, PORT_STAT(refused) + why * sizeof(int64_t)));
        }
    }
    write_head(out, "request_duration_seconds", "histogram",
               "From parsing a request to sending its reply, for requests that cannot wait for a message");
    EACH_PORT (port, frontend) {
        saker_histogram latency = {0};
        for (struct frontend_worker *worker = frontend->workers;
             worker < frontend->workers + frontend->worker_count; worker++) {
            pthread_mutex_lock(&worker->stats[port].latency_lock);
            saker_histogram_merge(&latency, &worker->stats[port].latency);
            pthread_mutex_unlock(&worker->stats[port].latency_lock);
        }
        write_histogram(out, "request_duration_seconds", port_label(frontend, port), &latency);
    }
}

static void write_stage_latencies(struct buffer *out, saker_runtime *runtime, bool running)
{
    const char *name = running ? "stage_run_seconds" : "stage_wait_seconds";
    write_head(out, name, "histogram",
               running ? "How long tasks ran; for the stage commit, a write and its sync"
                       : "How long tasks waited");
    saker_stage_metrics stage;
    for (saker_stage *at = NULL; (at = saker_stage_next(runtime, at));) {
        saker_stage_read(at, &stage);
        write_histogram(out, name, (struct label){"stage", slice_of(stage.name)},
                        running ? &stage.running : &stage.waiting);
    }
}

static void write_stages(struct buffer *out, saker_runtime *runtime)
{
    saker_stage_metrics stage;
    for (const struct metric *metric = stage_metrics; metric < stage_metrics + COUNT_OF(stage_metrics);
         metric++) {
        write_head(out, metric->name, NULL, metric->help);
        for (saker_stage *at = NULL; (at = saker_stage_next(runtime, at));) {
            saker_stage_read(at, &stage);
            write_sample(out, metric->name, (struct label){"stage", slice_of(stage.name)},
                         field_of(&stage, metric));
        }
    }
    write_stage_latencies(out, runtime, false);
    write_stage_latencies(out, runtime, true);
}

static void write_identity(struct buffer *out, const struct service *service)
{
    write_head(out, "build_info", NULL, "The version");
    write_sample(out, "build_info", (struct label){"version", SLICE(SAKER_VERSION)}, 1);
    write_single(out, "ready", "1 if the server can serve requests", !service_unready(service));
    write_single(out, "start_time_seconds", "When the server started", service->started_at / SECOND_MS);
}

/* libuv has a call for this, but closes the file by a raw system call. ThreadSanitizer misses that, and then
 * takes the next user of the descriptor's number, such as the journal, to race with this thread. */
static void write_resident_memory(struct buffer *out)
{
    int64_t bytes = process_resident_bytes();
    if (bytes) write_single(out, "resident_memory_bytes", "Memory that the process occupies", bytes);
}

static void write_process(struct buffer *out, const struct frontend *frontend)
{
    write_single(out, "connections", "Connections open", frontend->connections);
    write_single(out, "connections_limit", "The most that may be open", frontend->limits.connections);
    write_single(out, "buffer_bytes", "Input and output held against buffer_memory", frontend->budget.used);
    write_single(out, "buffer_waiters", "Connections waiting their turn for buffer_memory",
                 frontend->budget.waiting);
    write_single(out, "pending_put_bytes", "Puts held against max_pending_puts", frontend->admission.weight);
    write_resident_memory(out);
    write_head(out, "cpu_seconds_total", NULL, "Processor time used");
    buffer_printf(out, "saker_cpu_seconds_total %.3f\n",
                  (double)clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9);
}

static struct op next_page(struct scrape *scrape, int64_t cursor)
{
    int64_t count = MIN(scrape->queues_left, QUEUES_A_ROUND);
    scrape->queues_left -= count;
    return (struct op){.kind = OP_LIST, .count = (uint32_t)count, .cursor = cursor};
}

void native_metrics(struct http_call *call, const struct native_args *args)
{
    (void)args;
    struct scrape *scrape = call->context.data = client_alloc(call->client, sizeof *scrape);
    struct op *op = scrape ? request_add_ops(call->client, 1) : NULL;
    if (!op) return;
    *scrape = (struct scrape){.queues_left = frontend_of(call->client->service)->limits.metrics_queues};
    *op = next_page(scrape, 0);
    client_barrier(call->client);
}

/* All but the store's own are still served when it is unavailable. */
static void gather_server(struct client *client, struct scrape *scrape, const struct op *op)
{
    const struct service *service = client->service;
    struct buffer text = {0};
    write_identity(&text, service);
    if (client_sees_all_queues(client)) {
        write_process(&text, frontend_of(service));
        write_ports(&text, frontend_of(service));
        write_owners(&text, service->store);
        if (service->runtime) write_stages(&text, service->runtime);
        if (op->status == OP_OK) write_store(&text, op->totals);
    }
    long_reply_add(client, &scrape->body, &text);
}

void native_reply_metrics(struct client *client, struct request *request, const struct op *op,
                          struct buffer *out)
{
    struct scrape *scrape = http_context_of(request)->data;
    if (!op->cursor) gather_server(client, scrape, op);
    if (op->status == OP_OK) gather_queues(client, scrape, op);
    if (op->status == OP_OK && op->number && scrape->queues_left) {
        struct op *next = request_continue(client, request, 1);
        if (next) *next = next_page(scrape, op->number);
        return;
    }
    for (size_t index = 0; index < QUEUE_METRICS; index++)
        long_reply_join(&scrape->body, scrape->of_queues[index]);
    http_begin(out, http_context_of(request), 200, SLICE("text/plain; version=0.0.4; charset=utf-8"));
    http_end_long(client, request, scrape->body, out);
}
