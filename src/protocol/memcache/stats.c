/* stats.c: stats, dump_stats and dump_config, with Kestrel's names and order.
 * All queues are listed a page at a time, so that memory stays bounded and the store is never held for long.
 * Queues whose names hold a space or a slash are left out, as they would break the lines. */
#include <inttypes.h>
#include <unistd.h>

#include "protocol/long_reply.h"
#include "protocol/memcache/command.h"
#include "queue/settings.h"

enum report { REPORT_STATS, REPORT_DUMP_STATS, REPORT_DUMP_CONFIG };

struct listing {
    enum report report;
    bool begun, wrote_queue;
};

struct stat_field {
    const char *name;
    int64_t value;
};

/* False for the names that other protocols can give a queue and this one cannot. */
static bool is_memcache_name(struct slice name)
{
    return name.size && !memchr(name.data, '/', name.size) && !memchr(name.data, ' ', name.size);
}

/* Without a queue, the field is one of the server's. */
static void begin_field(struct buffer *out, enum report report, struct slice queue, struct slice name)
{
    buffer_add(out, report == REPORT_STATS ? SLICE("STAT ") : SLICE("  "));
    if (report == REPORT_STATS && queue.size) {
        buffer_add(out, SLICE("queue_"));
        buffer_add(out, queue);
        buffer_add_char(out, '_');
    }
    buffer_add(out, name);
    buffer_add_char(out, report == REPORT_STATS ? ' ' : '=');
}

static void write_fields(struct buffer *out, enum report report, struct slice queue,
                         const struct stat_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        begin_field(out, report, queue, slice_of(fields[i].name));
        buffer_add_int(out, fields[i].value);
        buffer_add(out, SLICE("\r\n"));
    }
}

static void write_server_stats(const struct service *service, const struct store_totals *totals,
                               struct buffer *out)
{
    buffer_printf(out,
                  "STAT uptime %" PRId64 "\r\nSTAT time %" PRId64 "\r\nSTAT version " MEMCACHE_VERSION "\r\n",
                  service_uptime_ms(service) / SECOND_MS, clock_wall_ms() / SECOND_MS);
    if (!totals) return; /* The token has patterns. */
    double machine_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    buffer_printf(out,
                  "STAT curr_items %" PRId64 "\r\nSTAT total_items %" PRId64 "\r\nSTAT bytes %" PRId64 "\r\n"
                  "STAT reserved_memory_ratio %.3f\r\n",
                  totals->ready, totals->stored, totals->ready_bytes,
                  (double)totals->memory_budget / machine_bytes);
    struct service_counters traffic = service_count(service);
    const struct stat_field fields[] = {
        {"curr_connections", traffic.connections},
        {"total_connections", traffic.connections_total},
        {"cmd_get", totals->fetch_requests},
        {"cmd_set", totals->put_requests},
        {"cmd_peek", totals->peek_requests},
        {"get_hits", totals->hits},
        {"get_misses", totals->misses},
        {"bytes_read", traffic.bytes_read},
        {"bytes_written", traffic.bytes_written},
        {"queue_creates", totals->queues_created},
        {"queue_deletes", totals->queues_deleted},
        {"queue_expires", totals->queues_expired},
    };
    write_fields(out, REPORT_STATS, (struct slice){0}, fields, COUNT_OF(fields));
}

static void write_children(struct buffer *out, enum report report, const struct queue_stats *queue)
{
    begin_field(out, report, queue->name, SLICE("children"));
    size_t start = out->size;
    for (struct slice rest = queue->children; rest.size;) {
        struct slice child = slice_cut(&rest, ',');
        if (!is_memcache_name(child)) continue;
        if (out->size > start) buffer_add_char(out, ',');
        buffer_add(out, child);
    }
    buffer_add(out, SLICE("\r\n"));
}

static void write_queue_stats(struct buffer *out, enum report report, const struct queue_stats *queue)
{
    const struct queue_counters *count = &queue->counters;
    const struct stat_field of_alias[] = {{"put_items", count->passed_on},
                                          {"put_bytes", count->passed_on_bytes}};
    const struct stat_field of_queue[] = {
        {"items", queue->ready},
        {"bytes", queue->ready_bytes},
        {"total_items", count->recovered + count->puts + count->moved_in},
        {"logsize", queue->bytes},
        {"expired_items", count->expired},
        {"mem_items", queue->memory_items},
        {"mem_bytes", queue->memory_bytes},
        {"age", queue->ready_bytes ? queue->last_wait : 0},
        {"discarded", count->discarded},
        {"waiters", queue->waiters},
        {"open_transactions", queue->leased},
        {"transactions", count->leases},
        {"canceled_transactions", count->releases},
        {"total_flushes", count->flushes},
        /* No queue has a journal of its own to rewrite or rotate. */
        {"journal_rewrites", 0},
        {"journal_rotations", 0},
    };
    if (queue->alias)
        write_fields(out, report, queue->name, of_alias, COUNT_OF(of_alias));
    else
        write_fields(out, report, queue->name, of_queue, COUNT_OF(of_queue));
    if (queue->fed_others) write_children(out, report, queue);
}

static void write_settings(struct buffer *out, const struct op *op)
{
    for (uint32_t i = 0; i < op->found; i++) {
        const struct setting_pair *pair = &op->settings[i];
        if (setting_is_label(pair->name)) continue;
        begin_field(out, REPORT_DUMP_CONFIG, op->queue, pair->name);
        buffer_add(out, pair->value);
        buffer_add(out, SLICE("\r\n"));
    }
}

static void begin_block(struct buffer *out, struct listing *listing, struct slice queue)
{
    listing->wrote_queue = true;
    if (listing->report != REPORT_STATS) buffer_printf(out, "queue '%.*s' {\r\n", SLICE_ARGS(queue));
}

static void end_block(struct buffer *out, const struct listing *listing)
{
    if (listing->report != REPORT_STATS) buffer_add(out, SLICE("}\r\n"));
}

/* The result of asking for one queue by name. */
static void write_named(struct buffer *out, struct listing *listing, const struct op *op)
{
    begin_block(out, listing, op->queue);
    if (op->status != OP_OK)
        buffer_add(out, SLICE("  \r\n"));
    else if (op->kind == OP_STATS)
        write_queue_stats(out, listing->report, op->queues);
    else
        write_settings(out, op);
    end_block(out, listing);
}

static void write_page(struct client *client, struct listing *listing, const struct op *page,
                       struct buffer *out)
{
    if (listing->report == REPORT_STATS && !listing->begun)
        write_server_stats(client->service, page->totals, out);
    listing->begun = true;
    for (uint32_t i = 0; i < page->found; i++) {
        const struct queue_stats *queue = &page->queues[i];
        if (!is_memcache_name(queue->name)) continue;
        begin_block(out, listing, queue->name);
        write_queue_stats(out, listing->report, queue);
        end_block(out, listing);
    }
}

static struct op list_op(int64_t cursor)
{
    return (struct op){.kind = OP_LIST, .count = QUEUES_A_ROUND, .cursor = cursor};
}

/* Asks for what must follow a page: its queues' settings, then the next page. False if nothing does. */
static bool follow_page(struct client *client, struct request *request, const struct op *page)
{
    bool wants_settings = REQUEST_CONTEXT(request, struct listing)->report == REPORT_DUMP_CONFIG;
    size_t names = 0;
    for (uint32_t i = 0; wants_settings && i < page->found; i++)
        names += is_memcache_name(page->queues[i].name);
    if (!names && !page->number) return false;

    struct op *next = request_continue(client, request, names + (page->number != 0));
    if (!next) return true;
    for (uint32_t i = 0; wants_settings && i < page->found; i++)
        if (is_memcache_name(page->queues[i].name))
            *next++ = (struct op){.kind = OP_CONFIGURE, .queue = client_copy(client, page->queues[i].name)};
    if (page->number) *next = list_op(page->number);
    return true;
}

/* The operations are queues asked for by name, then perhaps a page of the list. */
static void reply_report(struct client *client, struct request *request, const struct op *ops,
                         struct buffer *out)
{
    struct listing *listing = REQUEST_CONTEXT(request, struct listing);
    for (const struct op *op = ops, *end = ops + request->op_count; op < end; op++) {
        if (op_failed(op)) {
            memcache_write_failure(client, op, out);
            return;
        }
        if (op->kind != OP_LIST) {
            write_named(out, listing, op);
            continue;
        }
        if (listing->report != REPORT_DUMP_CONFIG) write_page(client, listing, op, out);
        if (follow_page(client, request, op)) return;
    }
    if (listing->report != REPORT_STATS && !listing->wrote_queue) buffer_add(out, SLICE("\r\n"));
    buffer_add(out, SLICE("END\r\n"));
}

static size_t add_report(struct client *client, struct command_line *line, enum report report)
{
    struct request *request = request_add(client, reply_report, 0);
    if (!request) return 0;
    REQUEST_CONTEXT(request, struct listing)->report = report;
    client_barrier(client);
    if (report == REPORT_STATS || !has_words(line)) {
        struct op *op = request_add_ops(client, 1);
        if (op) *op = list_op(0);
        return line->size;
    }
    while (has_words(line)) {
        struct slice queue = next_word(line);
        if (!queue.size) continue;
        struct op *op = request_add_ops(client, 1);
        if (!op) return 0;
        *op = (struct op){.kind = report == REPORT_DUMP_STATS ? OP_STATS : OP_CONFIGURE, .queue = queue};
    }
    return line->size;
}

size_t memcache_stats(struct client *client, struct command_line *line)
{
    return add_report(client, line, REPORT_STATS);
}

size_t memcache_dump_stats(struct client *client, struct command_line *line)
{
    return add_report(client, line, REPORT_DUMP_STATS);
}

size_t memcache_dump_config(struct client *client, struct command_line *line)
{
    return add_report(client, line, REPORT_DUMP_CONFIG);
}
