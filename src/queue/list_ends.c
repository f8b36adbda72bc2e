#include "queue/list_ends.h"

#include <stdlib.h>

#include "queue/rules.h"

static struct list_balance *set_of(struct list_balances *balances, uint64_t queue_key)
{
    return &balances->cells[queue_key % (BALANCE_CELLS / BALANCE_WAYS) * BALANCE_WAYS];
}

static struct list_balance *find_cell(struct list_balances *balances, uint64_t queue_key)
{
    struct list_balance *set = set_of(balances, queue_key);
#pragma GCC unroll 4
    for (size_t way = 0; way < BALANCE_WAYS; way++)
        if (set[way].queue_key == queue_key) return &set[way];
    return NULL;
}

static NOINLINE struct list_balance *claim_cell(struct list_balances *balances, uint64_t queue_key)
{
    struct list_balance *set = set_of(balances, queue_key), *smallest = set;
    for (size_t way = 1; way < BALANCE_WAYS; way++)
        if (llabs(set[way].balance) < llabs(smallest->balance)) smallest = &set[way];
    balances->used += !smallest->queue_key;
    *smallest = (struct list_balance){.queue_key = queue_key};
    return smallest;
}

static struct list_balance *obtain_cell(struct list_balances *balances, uint64_t queue_key)
{
    struct list_balance *cell = find_cell(balances, queue_key);
    return cell ? cell : claim_cell(balances, queue_key);
}

void list_restore_balance(struct list_balances *balances, uint64_t queue_key, int64_t balance)
{
    obtain_cell(balances, queue_key)->balance = balance;
}

static NOINLINE void set_balance(const struct queue *queue, struct list_balance *cell, int64_t balance)
{
    struct storage *storage = queue->model->storage;
    cell->balance = balance;
    if (queue->settings->journal) storage->balance_changed(storage, cell);
}

/* Balances are above 0 where pops at the left lead. */
static int64_t sign_of(enum list_end end)
{
    return end == END_LEFT ? 1 : -1;
}

void list_count_pops(struct queue *queue, enum list_end end, int64_t count)
{
    struct list_balance *cell = obtain_cell(&queue->model->balances, queue->key);
    int64_t lead = sign_of(end) * cell->balance;
    if (lead < BALANCE_MAX) set_balance(queue, cell, sign_of(end) * MIN(lead + count, BALANCE_MAX));
}

/* True if the first of them is a put-back. */
static bool count_put_backs(struct queue *queue, enum list_end end, int64_t count)
{
    struct list_balance *cell = find_cell(&queue->model->balances, queue->key);
    int64_t lead = cell ? sign_of(end) * cell->balance : 0;
    if (lead > 0) set_balance(queue, cell, sign_of(end) * MAX(lead - count, 0));
    return lead > 0;
}

enum list_end list_count_pushes(struct queue *queue, enum list_end end, int64_t count)
{
    bool keeps_direction = queue->consuming_end != END_ANY && queue_waiting(queue) > 0;
    if (end == END_ANY) return keeps_direction ? queue->consuming_end : END_ANY;
    bool is_put_back = count_put_backs(queue, end, count);
    if (keeps_direction) return queue->consuming_end;
    if (is_put_back) return end;
    return end == END_LEFT ? END_RIGHT : END_LEFT;
}

void list_forget_balance(struct queue *queue)
{
    struct list_balance *cell = find_cell(&queue->model->balances, queue->key);
    if (cell && cell->balance) set_balance(queue, cell, 0);
}
