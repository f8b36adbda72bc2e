#include "connection/budget.h"

#include "base/util.h"

enum { LARGEST_SHARE = 16 << 20 }; /* A guaranteed share is a quarter of the limit, up to this. */

void budget_init(struct budget *budget)
{
    *budget = (struct budget){.lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t use = 0; use < BUDGET_USES; use++)
        for (size_t i = 0; i < BUDGET_CLASSES; i++) TAILQ_INIT(&budget->lines[use][i]);
}

static bool fits(const struct budget *budget, size_t size)
{
    enum budget_class size_class = budget_class_of(size);
    int64_t share = size_class == BUDGET_LARGE ? 0 : MIN(budget->limit / 4, LARGEST_SHARE);
    return (int64_t)size <= budget->limit - budget->used ||
           (int64_t)size <= share - budget->used_by[size_class];
}

static void add_used(struct budget *budget, enum budget_class size_class, int64_t bytes)
{
    budget->used_by[size_class] += bytes;
    budget->used += bytes;
}

static struct budget_line *line_for(struct budget *budget, enum budget_use use, size_t size)
{
    return &budget->lines[use][budget_class_of(size)];
}

/* Takes the ticket out of its line, and sends it with `size` bytes reserved. */
static void grant(struct budget *budget, struct budget_ticket *ticket, size_t size)
{
    TAILQ_REMOVE(line_for(budget, ticket->use, ticket->size), ticket, link);
    ticket->in_line = false;
    ticket->size = size;
    budget->waiting--;
    add_used(budget, budget_class_of(size), (int64_t)size);
    saker_send(budget->runtime, ticket->to, &ticket->msg);
}

/* Grants from the front of each line for as long as that fits. Returns the oldest ticket left, or NULL. */
static struct budget_ticket *grant_what_fits(struct budget *budget, enum budget_use use)
{
    struct budget_ticket *oldest = NULL, *first;
    for (size_t i = 0; i < BUDGET_CLASSES; i++) {
        while ((first = TAILQ_FIRST(&budget->lines[use][i])) && fits(budget, first->size))
            grant(budget, first, first->size);
        if (first && (!oldest || first->sequence < oldest->sequence)) oldest = first;
    }
    return oldest;
}

static void serve_lines(struct budget *budget, enum budget_use use)
{
    struct budget_ticket *oldest = grant_what_fits(budget, use);
    if (!oldest || budget->overdrawn[use]) return;
    budget->overdrawn[use] = oldest->is_overdraft = true;
    grant(budget, oldest, oldest->size);
    grant_what_fits(budget, use);
}

/* Replies go first, as sending one frees its request's input too. */
static void serve_and_unlock(struct budget *budget)
{
    serve_lines(budget, BUDGET_REPLY);
    serve_lines(budget, BUDGET_INPUT);
    pthread_mutex_unlock(&budget->lock);
}

void budget_configure(struct budget *budget, saker_runtime *runtime, int64_t limit)
{
    pthread_mutex_lock(&budget->lock);
    budget->runtime = runtime;
    budget->limit = limit;
    serve_and_unlock(budget);
}

/* No wake-up is lost: this changes the totals and then reads `waiting`, while budget_enqueue changes
 * `waiting` and then reads the totals, so at least one of them sees the other's change. */
void budget_apply(struct budget *budget, struct budget_changes *changes)
{
    bool freed = false;
    for (enum budget_class i = 0; i < BUDGET_CLASSES; i++) {
        if (changes->bytes[i]) add_used(budget, i, changes->bytes[i]);
        freed |= changes->bytes[i] < 0;
        changes->bytes[i] = 0;
    }
    if (!freed || !budget->waiting) return;
    pthread_mutex_lock(&budget->lock);
    serve_and_unlock(budget);
}

bool budget_try_reserve(struct budget *budget, enum budget_use use, size_t size)
{
    pthread_mutex_lock(&budget->lock);
    bool granted = TAILQ_EMPTY(line_for(budget, use, size)) && fits(budget, size);
    if (granted) add_used(budget, budget_class_of(size), (int64_t)size);
    pthread_mutex_unlock(&budget->lock);
    return granted;
}

void budget_enqueue(struct budget *budget, struct budget_ticket *ticket)
{
    pthread_mutex_lock(&budget->lock);
    ticket->is_overdraft = false;
    ticket->in_line = true;
    ticket->sequence = budget->next_sequence++;
    TAILQ_INSERT_TAIL(line_for(budget, ticket->use, ticket->size), ticket, link);
    budget->waiting++;
    serve_and_unlock(budget);
}

void budget_cancel(struct budget *budget, struct budget_ticket *ticket)
{
    pthread_mutex_lock(&budget->lock);
    if (ticket->in_line) grant(budget, ticket, 0);
    serve_and_unlock(budget);
}

void budget_end_overdraft(struct budget *budget, enum budget_use use)
{
    pthread_mutex_lock(&budget->lock);
    budget->overdrawn[use] = false;
    serve_and_unlock(budget);
}
