#include "store/engine/partitions.h"

#include "queue/schedule_spec.h"
#include "store/engine/engine.h"

int partition_of(struct slice queue, unsigned partitions)
{
    struct slice rest = queue, name = slice_cut(&rest, '+');
    if (name.size == 0) name = queue;
    rest = name;
    slice_cut(&rest, '{');
    bool closed = rest.size && memchr(rest.data, '}', rest.size);
    struct slice tag = slice_cut(&rest, '}');
    return (int)(crc16(closed && tag.size ? tag : queue_name_stem(name)) % partitions);
}

static bool is_in(struct slice queue, int partition, unsigned partitions)
{
    return queue.size == 0 || partition_of(queue, partitions) == partition;
}

static bool setting_stays_in(const struct setting *row, struct slice value, int partition,
                             unsigned partitions)
{
    while (row && row->type == SETTING_QUEUES && value.size)
        if (!is_in(slice_trim(slice_cut(&value, ',')), partition, partitions)) return false;
    return !row || row->type != SETTING_QUEUE || is_in(value, partition, partitions);
}

static int route_op(const struct op *op, unsigned partitions)
{
    if (op->kind == OP_LIST || op->kind == OP_MODE || op->kind == OP_END_SESSION ||
        op->flags & OP_ALL_QUEUES || (op->kind == OP_LOCATE && !op->queue.size))
        return ROUTE_EVERYWHERE;
    int home = partition_of(op->queue, partitions);
    bool stays = op->kind != OP_MOVE || is_in(op->fetch.target, home, partitions);
    if (op_is_redrive(op)) stays = is_in(op->redrive.target, home, partitions);
    if (op->kind == OP_RELEASE && op->lease.failure)
        stays = is_in(op->lease.failure->dead_letter_queue, home, partitions);
    struct error ignored;
    for (size_t i = 0; op_is_delivery(op) && i < op->fetch.other_count; i++)
        stays &= is_in(op->fetch.others[i], home, partitions);
    for (size_t i = 0; op->kind == OP_PUT && i < op->count; i++)
        stays &= !op->put.drafts[i].options || is_in(op->put.drafts[i].options->source, home, partitions);
    for (size_t i = 0; op->kind == OP_CONFIGURE && i < op->count; i++)
        stays &=
            setting_stays_in(setting_find(op->pairs[i].name, &ignored), op->pairs[i].value, home, partitions);
    if (op->kind == OP_SET_SCHEDULE)
        stays &= is_in(schedule_spec_of(op->schedule.definition).options.source, home, partitions);
    return stays ? home : ROUTE_REFUSED;
}

/* Moves `at` past a chain, or a lone operation. */
static int route_chain(const struct op *ops, uint32_t *at, uint32_t count, unsigned partitions)
{
    int route = route_op(&ops[*at], partitions);
    for (++*at; *at < count && ops[*at - 1].flags & OP_CHAINED && ops[*at].kind != OP_END_SESSION; ++*at)
        if (route < 0 || route_op(&ops[*at], partitions) != route) route = ROUTE_REFUSED;
    return route;
}

int route_ops(const struct op *ops, uint32_t *count, unsigned partitions)
{
    if (partitions == 1) return 0;
    uint32_t end = 0;
    int route = route_chain(ops, &end, *count, partitions);
    for (uint32_t next = end;
         route >= 0 && end < *count && route_chain(ops, &next, *count, partitions) == route;)
        end = next;
    *count = end;
    return route;
}

/* The defaults, for which `queue` is NULL, apply in every partition, and so may name no queue. */
static bool layer_suits(const struct settings *layer, const char *queue, unsigned partitions,
                        struct error *error)
{
    int home = queue ? partition_of(slice_of(queue), partitions) : ROUTE_REFUSED;
    struct buffer value = {0};
    const struct setting *row = setting_table;
    for (; row < setting_table + setting_count; row++, value.size = 0) {
        settings_format(layer, row, &value);
        if (!setting_stays_in(row, buffer_slice(&value), home, partitions)) break;
    }
    buffer_free(&value);
    return row == setting_table + setting_count ||
           error_set(error, "[%s%s] %s: " SPANS_PARTITIONS, queue ? "queue " : "defaults", queue ? queue : "",
                     row->name);
}

bool partitions_suit(const struct rulebook *book, unsigned partitions, struct error *error)
{
    if (partitions <= 1) return true;
    for (const struct rulebook_section *section = book->sections; section; section = section->hh.next)
        if (!layer_suits(&section->settings, section->name, partitions, error)) return false;
    return layer_suits(&book->defaults, NULL, partitions, error);
}

/* A listing's cursor is the partition's own cursor times the number of partitions, plus the partition's
 * index. */
void partition_walk_begin(struct partition_walk *walk, struct op *op, unsigned partitions)
{
    *walk = (struct partition_walk){.part = *op};
    op_refuse(op, OP_OK, NULL);
    op->number = 0;
    if (op->kind != OP_LIST) return;
    walk->partition = op->cursor < 0 ? partitions - 1 : (unsigned)(op->cursor % partitions);
    walk->part.cursor = op->cursor < 0 ? -1 : op->cursor / partitions;
    op->totals = NULL;
}

/* True if the listing goes on. A first page visits every partition even once it is full, for the totals. */
static bool add_listing(struct partition_walk *walk, struct op *op, unsigned partitions, struct arena *arena)
{
    struct op *part = &walk->part;
    for (size_t i = 0; op->totals && i < offsetof(struct store_totals, disk_full) / sizeof(int64_t); i++)
        ((int64_t *)op->totals)[i] += ((const int64_t *)part->totals)[i];
    if (!op->totals) op->totals = part->totals;
    op->totals->disk_full |= part->totals->disk_full;
    if (walk->is_page_full) return true;

    if (op->found + part->found >= walk->capacity) {
        walk->capacity = 2 * (size_t)(op->found + part->found) + 1;
        struct queue_stats *queues = arena_alloc(arena, walk->capacity * sizeof *queues);
        if (!queues) {
            op_refuse(op, OP_UNAVAILABLE, "the server is out of memory");
            return false;
        }
        op->queues = op->found ? memcpy(queues, op->queues, op->found * sizeof *queues) : queues;
    }
    for (size_t i = 0; i < part->found; i++) op->queues[op->found++] = part->queues[i];
    walk->is_page_full = op->count && op->found == op->count;
    if (walk->is_page_full)
        op->number =
            part->number ? part->number * partitions + walk->partition : (walk->partition + 1) % partitions;
    part->cursor = 0;
    part->count = walk->is_page_full ? 1 : op->count ? op->count - op->found : 0;
    if (walk->is_page_full) part->queue = SLICE("");
    return !walk->is_page_full || op->cursor == 0;
}

bool partition_walk_advance(struct partition_walk *walk, struct op *op, unsigned partitions,
                            struct arena *arena)
{
    const struct op *part = &walk->part;
    if (op->kind == OP_LOCATE) {
        *op = *part;
        return part->status == OP_NO_MESSAGE && ++walk->partition < partitions;
    }
    if (part->status != OP_OK && op->kind != OP_END_SESSION) {
        op_refuse(op, part->status, part->cause);
        return false;
    }
    if (op->kind == OP_LIST && !add_listing(walk, op, partitions, arena)) return false;
    if (op->kind != OP_LIST)
        op->number = op->kind == OP_MODE ? MAX(op->number, part->number) : op->number + part->number;
    return ++walk->partition < partitions;
}
