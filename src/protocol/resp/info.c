/* info.c: INFO, with the fields that clients check as they connect and that monitors chart. */
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/process.h"
#include "protocol/resp/commands.h"

typedef void section_fn(const struct service *service, struct buffer *text);

static void add_field(struct buffer *text, const char *name, int64_t value)
{
    buffer_printf(text, "%s:%" PRId64 "\r\n", name, value);
}

static void add_server(const struct service *service, struct buffer *text)
{
    int64_t uptime = service_uptime_ms(service);
    add_field(text, "process_id", getpid());
    add_field(text, "uptime_in_seconds", uptime / SECOND_MS);
    add_field(text, "uptime_in_days", uptime / DAY_MS);
}

static void add_clients(const struct service *service, struct buffer *text)
{
    struct service_counters counters = service_count(service);
    add_field(text, "connected_clients", counters.connections);
    add_field(text, "maxclients", counters.max_connections);
    add_field(text, "blocked_clients", counters.waiting);
}

static void add_memory(const struct service *service, struct buffer *text)
{
    (void)service;
    int64_t bytes = process_resident_bytes();
    add_field(text, "used_memory", bytes);
    buffer_printf(text, "used_memory_human:%.2fM\r\n", (double)bytes / MIB);
    add_field(text, "used_memory_rss", bytes);
}

static void add_stats(const struct service *service, struct buffer *text)
{
    struct service_counters counters = service_count(service);
    add_field(text, "total_connections_received", counters.connections_total);
    add_field(text, "total_commands_processed", counters.requests);
    add_field(text, "total_net_input_bytes", counters.bytes_read);
    add_field(text, "total_net_output_bytes", counters.bytes_written);
}

static void add_seconds(struct buffer *text, const char *name, struct timeval time)
{
    buffer_printf(text, "%s:%lld.%06ld\r\n", name, (long long)time.tv_sec, (long)time.tv_usec);
}

static void add_cpu(const struct service *service, struct buffer *text)
{
    (void)service;
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) != 0) return;
    add_seconds(text, "used_cpu_sys", usage.ru_stime);
    add_seconds(text, "used_cpu_user", usage.ru_utime);
}

/* In Redis's order. Keyspace follows them. */
static const struct section {
    const char *name;
    const char *constants;
    section_fn *add_figures;
    bool shows_traffic; /* Its figures reveal other clients' work. */
} sections[] = {
    {"Server",
     "redis_version:" REDIS_VERSION "\r\nredis_mode:standalone\r\nserver_name:saker\r\n"
     "saker_version:" SAKER_VERSION "\r\n",
     add_server, false},
    {"Clients", NULL, add_clients, true},
    {"Memory", "maxmemory:0\r\nmaxmemory_policy:noeviction\r\n", add_memory, true},
    {"Persistence", "loading:0\r\nrdb_bgsave_in_progress:0\r\naof_enabled:1\r\naof_rewrite_in_progress:0\r\n",
     NULL, false},
    {"Stats", "expired_keys:0\r\nevicted_keys:0\r\n", add_stats, true},
    {"Replication", "role:master\r\nconnected_slaves:0\r\n", NULL, false},
    {"CPU", NULL, add_cpu, true},
    {"Cluster", "cluster_enabled:0\r\n", NULL, false},
};

/* Starts the section if it was asked for. */
static bool begin_section(const struct call *call, struct buffer *text, const char *section)
{
    bool wanted = call->count == 1;
    for (size_t i = 1; i < call->count; i++)
        wanted |= call_word_is(call, i, section) || call_word_is(call, i, "all") ||
                  call_word_is(call, i, "default") || call_word_is(call, i, "everything");
    if (wanted) buffer_printf(text, "%s# %s\r\n", text->size ? "\r\n" : "", section);
    return wanted;
}

static void write_info(const struct answer *answer, const struct op *ops, struct buffer *out)
{
    (void)ops;
    resp_add_text(out, answer->text, answer->resp3);
}

/* While the store is away the last section stays empty, as the rest is still of use. */
static void write_with_keyspace(const struct answer *answer, const struct op *op, struct buffer *out)
{
    struct buffer text = {0};
    buffer_add(&text, answer->text);
    if (op->status == OP_OK && op->totals && op->totals->ready_queues)
        buffer_printf(&text, "db0:keys=%" PRId64 ",expires=0,avg_ttl=0\r\n", op->totals->ready_queues);
    resp_add_text(out, buffer_slice(&text), answer->resp3);
    out->failed |= text.failed;
    buffer_free(&text);
}

static void count_keys(struct call *call)
{
    call->answer->write = write_with_keyspace;
    client_barrier(call->client); /* So that a pipeline of them lets others in between. */
    /* The answer's own count of operations stays 0, so that it is written even if this one fails. */
    struct op *op = request_add_ops(call->client, 1);
    if (op) *op = (struct op){.kind = OP_LIST, .count = 1};
}

void run_info(struct call *call)
{
    bool sees_traffic = client_sees_all_queues(call->client);
    struct buffer text = {0};
    for (const struct section *section = sections; section < sections + COUNT_OF(sections); section++) {
        bool has_figures = section->add_figures && (sees_traffic || !section->shows_traffic);
        if ((!has_figures && !section->constants) || !begin_section(call, &text, section->name)) continue;
        buffer_add(&text, slice_of(section->constants));
        if (has_figures) section->add_figures(call->client->service, &text);
    }
    /* Counting goes over all queues, which a transaction may not. */
    bool counts_keys = sees_traffic && !call->in_transaction && !service_unready(call->client->service) &&
                       begin_section(call, &text, "Keyspace");
    call->answer->text = client_keep(call->client, &text);
    call->answer->write = write_info;
    if (counts_keys) count_keys(call);
}
