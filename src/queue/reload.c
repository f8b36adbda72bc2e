/* reload.c: puts a new rulebook into effect.
 *
 * A queue with no settings of its own points to the model's defaults, and so sees the change at once. So do
 * the queues that either rulebook names. Any other has a copy of the defaults, and may need a sweep or have
 * waiters to wake, so every queue is visited: some now, and more each millisecond. The copies point into the
 * old rulebook, which is kept until then. */
#include "queue/rules.h"

enum { QUEUES_PER_TICK = 2000 };

void rulebook_take_effect(struct model *model)
{
    model->defaults = settings_builtin();
    settings_overlay(&model->defaults, &model->book->defaults, true);
    model->reload.largest_body = model->defaults.max_item_size;
    model->largest_body = MAX(model->largest_body, model->defaults.max_item_size);
    for (struct rulebook_section *section = model->book->sections; section; section = section->hh.next) {
        struct queue *queue = queue_obtain(model, slice_of(section->name));
        if (queue) queue_resolve_settings(queue);
    }
}

void reload_free(struct reload *reload)
{
    while (reload->old_books.size) rulebook_free(deque_pop(&reload->old_books).pointer);
    deque_free(&reload->old_books);
}

static void visit_queues(struct model *model, size_t count)
{
    struct reload *reload = &model->reload;
    reload->last_turn_at = model->now;
    for (; count && reload->slot < model->slots.size; count--, reload->slot++)
        if (model_slot(model, reload->slot)) queue_resolve_settings(model_slot(model, reload->slot));
    if (reload->slot < model->slots.size) return;
    model->largest_body = reload->largest_body;
    reload_free(reload);
}

void model_set_rulebook(struct model *model, struct rulebook *book)
{
    struct rulebook *old = model->book;
    if (!model_check(model, deque_push(&model->reload.old_books, (union item){.pointer = old}))) {
        rulebook_free(book);
        return;
    }
    model->book = book;
    rulebook_take_effect(model);
    for (struct rulebook_section *section = old->sections; section; section = section->hh.next) {
        struct queue *queue = queue_find(model, slice_of(section->name));
        if (queue) queue_resolve_settings(queue);
    }
    model->reload.slot = 0;
    visit_queues(model, QUEUES_AT_ONCE);
}

bool reload_go_on(struct model *model)
{
    if (model->reload.old_books.size && model->reload.last_turn_at != model->now)
        visit_queues(model, QUEUES_PER_TICK);
    return model->reload.old_books.size;
}
