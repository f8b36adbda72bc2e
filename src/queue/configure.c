/* configure.c: the settings in effect on each queue, and the requests that change them. */
#include <stdlib.h>

#include "queue/attributes.h"
#include "queue/fifo.h"
#include "queue/operations.h"

static void set_parent(struct queue *queue, struct queue *parent)
{
    if (queue->parent == parent) return;
    if (queue->parent) {
        TAILQ_REMOVE(&queue->parent->children, queue, sibling);
        queue->parent->child_count--;
        queue_notify(queue->parent);
    }
    queue->parent = parent;
    if (!parent) return;
    TAILQ_INSERT_TAIL(&parent->children, queue, sibling);
    parent->child_count++;
    parent->fed_others = true;
}

static void use_defaults(struct queue *queue)
{
    if (queue->settings != &queue->model->defaults) free((void *)queue->settings);
    queue->settings = &queue->model->defaults;
}

static struct slice parent_name(const struct queue *queue, const struct settings *api,
                                const struct settings *section)
{
    const struct setting *row = setting_row(offsetof(struct settings, subscribe_to));
    if (api && settings_given(api, row)) return slice_of(api->subscribe_to);
    if (section && settings_given(section, row)) return slice_of(section->subscribe_to);
    struct slice name = queue->name;
    return queue->subscribed ? slice_cut(&name, '+') : (struct slice){0};
}

/* The settings in effect on a queue with these layers. Its parent, if it names one, need not exist yet. */
static struct settings stack_layers(struct model *model, struct slice inherits_from,
                                    const struct settings *section, const struct settings *api)
{
    const struct queue *parent = inherits_from.size ? queue_find(model, inherits_from) : NULL;
    const struct settings *layers[] = {inherits_from.size ? rulebook_find(model->book, inherits_from) : NULL,
                                       parent ? parent->api : NULL, section, api};
    struct settings settings = model->defaults;
    for (size_t i = 0; i < COUNT_OF(layers); i++)
        if (layers[i]) settings_overlay(&settings, layers[i], i < 2);
    return settings;
}

/* The settings that the queue would have if APIs had set `api`. */
static struct settings settings_with(const struct queue *queue, const struct settings *api)
{
    const struct settings *section = rulebook_find(queue->model->book, queue->name);
    return stack_layers(queue->model, parent_name(queue, api, section), section, api);
}

void queue_resolve_settings(struct queue *queue)
{
    struct model *model = queue->model;
    const struct settings *section = rulebook_find(model->book, queue->name);
    struct slice name = parent_name(queue, queue->api, section);
    struct queue *parent = name.size && !slice_equal(name, queue->name) ? queue_obtain(model, name) : NULL;
    set_parent(queue, parent);
    queue->in_rulebook = section != NULL;
    use_defaults(queue);

    if (section || queue->api || (parent && (parent->api || rulebook_find(model->book, name)))) {
        struct settings *own = model_need(model, malloc(sizeof *own));
        if (!own) return;
        *own = stack_layers(model, parent ? name : (struct slice){0}, section, queue->api);
        queue->settings = own;
    }
    model->has_fanout |= parent || is_named(queue->settings->alias_for);
    model->largest_body = MAX(model->largest_body, queue->settings->max_item_size);
    model->reload.largest_body = MAX(model->reload.largest_body, queue->settings->max_item_size);
    queue->settings_since = model->now;
    limits_reconsider(queue);
    if (queue->waiter_count || !queue_exists(queue)) queue_notify(queue);
    schedule_sweep(queue);
}

static void free_layer(struct settings *layer)
{
    if (layer) settings_free(layer);
    free(layer);
}

void queue_drop_settings(struct queue *queue)
{
    set_parent(queue, NULL);
    use_defaults(queue);
    free_layer(queue->api);
    buffer_free(&queue->configuration);
}

static bool parse_layer(struct slice packed, struct settings *layer, struct error *error)
{
    for (struct attribute pair; attributes_next(&packed, &pair);) {
        if (setting_is_label(pair.name)) continue;
        const struct setting *setting = setting_find(pair.name, error);
        if (!setting || !settings_set(layer, setting, pair.value, error)) return false;
    }
    return true;
}

bool queue_set_configuration(struct queue *queue, struct slice packed, struct error *error)
{
    struct settings *layer = packed.size ? calloc(1, sizeof *layer) : NULL, *old = queue->api;
    struct buffer copy = {0};
    buffer_add(&copy, packed);
    bool valid = packed.size && (!layer || copy.failed) ? error_set(error, "out of memory")
                                                        : parse_layer(packed, layer, error);
    if (!valid) {
        free_layer(layer);
        buffer_free(&copy);
        return false;
    }
    queue->model->description_bytes += (int64_t)copy.size - (int64_t)queue->configuration.size;
    buffer_free(&queue->configuration);
    queue->configuration = copy;
    queue->api = layer;
    if (!queue->model->replaying) {
        queue_resolve_settings(queue);
        struct queue *child;
        TAILQ_FOREACH (child, &queue->children, sibling) queue_resolve_settings(child);
    }
    free_layer(old);
    return true;
}

static bool same_name(struct slice a, struct slice b)
{
    return setting_is_label(a) ? slice_equal(a, b) : slice_equal_nocase(a, b);
}

static bool is_replaced(const struct op *op, size_t from, struct slice name)
{
    for (size_t i = from; i < op->count; i++)
        if (same_name(op->pairs[i].name, name)) return true;
    return false;
}

/* Packs what `packed` would be after the request, and checks that it makes sense. */
static bool merge_pairs(const struct op *op, struct slice packed, struct buffer *merged,
                        struct settings *layer, struct error *error)
{
    if (op->count > SETTING_PAIRS_MAX)
        return error_set(error, "a request may change at most %d settings", SETTING_PAIRS_MAX);
    for (struct attribute pair; attributes_next(&packed, &pair);)
        if (!is_replaced(op, 0, pair.name)) attributes_add(merged, &pair);
    for (size_t i = 0; i < op->count; i++) {
        const struct setting_pair *pair = &op->pairs[i];
        if (!setting_is_label(pair->name) && !setting_find(pair->name, error)) return false;
        if (pair->value.data && !is_replaced(op, i + 1, pair->name))
            attributes_add(merged, &(struct attribute){.name = pair->name, .value = pair->value});
    }
    if (merged->failed) return error_set(error, "out of memory");
    if (merged->size > CONFIGURATION_MAX)
        return error_set(error, "a queue's settings and labels may take at most %d bytes", CONFIGURATION_MAX);
    return parse_layer(buffer_slice(merged), layer, error) && settings_suit(layer, op->queue, error);
}

/* An alias passes puts on one step only, so one that names another would refuse them all. */
static bool check_alias(struct model *model, const struct op *op, const char *targets, struct error *error)
{
    if (!is_replaced(op, 0, SLICE("alias_for"))) return true;
    for (struct slice names = slice_of(targets); names.size;) {
        const struct queue *target = queue_find(model, slice_cut(&names, ','));
        if (target && is_named(target->settings->alias_for))
            return error_set(error, ALIAS_FOR_ALIAS, SLICE_ARGS(target->name));
    }
    return true;
}

bool accepts_dead_letters_from(const struct settings *settings, struct slice source)
{
    bool is_listed = !is_named(settings->dead_letter_sources);
    for (struct slice names = slice_of(settings->dead_letter_sources); names.size && !is_listed;)
        is_listed = slice_equal(slice_cut(&names, ','), source);
    return settings->accept_dead_letters && is_listed;
}

/* This is checked when the setting is made, and not as messages move: one that was refused then would be
 * delivered for ever. */
static bool check_dead_letter_queue(struct model *model, const struct op *op, const char *name,
                                    struct error *error)
{
    bool is_given = is_named(name) && is_replaced(op, 0, SLICE("dead_letter_queue"));
    const struct queue *target = is_given ? queue_find(model, slice_of(name)) : NULL;
    return !target || accepts_dead_letters_from(target->settings, op->queue) ||
           error_set(error, "queue '%s' does not accept dead letters from '%.*s'", name,
                     SLICE_ARGS(op->queue));
}

static void refuse_if_different(struct execution *exec, const struct queue *queue,
                                const struct settings *asked)
{
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        if (!settings_given(asked, row) || settings_agree(asked, queue->settings, row)) continue;
        refuse_printf(exec, OP_CONFLICT, "the queue exists with a different %s", row->name);
        exec->op->position = row - setting_table;
        return;
    }
}

/* Naming a target creates it; deleting it later leaves the messages where they are. */
static void create_target(struct model *model, const struct op *op, struct slice setting, const char *name)
{
    struct op ignored = {0};
    if (!is_named(name) || !is_replaced(op, 0, setting)) return;
    struct queue *target = queue_admit(model, &ignored, slice_of(name));
    if (target) queue_keep(target);
}

/* Leaves the queue's new configuration in the scratch buffer, if it is to have one. */
static bool check_pairs(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    struct model *model = plan->model;
    struct queue *queue = plan->queue = queue_for(model, &(struct op){0}, op->queue, false);
    plan->stores = !(queue && op->flags & OP_IF_NEW);
    struct slice before = queue && plan->stores ? buffer_slice(&queue->configuration) : (struct slice){0};
    struct settings layer = {0};
    struct error error;
    buffer_free(&model->scratch);
    if (!merge_pairs(op, before, &model->scratch, &layer, &error) ||
        !check_alias(model, op, layer.alias_for, &error) ||
        (plan->stores && !check_dead_letter_queue(model, op, layer.dead_letter_queue, &error))) {
        refuse_printf(exec, OP_INVALID, "%s", error.text);
        buffer_free(&model->scratch);
    } else if (plan->stores) {
        if (!op->is_dry_run &&
            (!queue || fifo_shorten_delays(exec, queue, settings_with(queue, &layer).delay, step)))
            plan->queue = queue_for(model, op, op->queue, true);
    } else {
        refuse_if_different(exec, queue, &layer);
    }
    settings_free(&layer);
    return op->status == OP_OK && !step_is_stopped(step);
}

static void store_configuration(const struct op *op, struct queue *queue)
{
    struct model *model = queue->model;
    struct error error;
    queue_keep(queue);
    model_check(model, queue_set_configuration(queue, buffer_slice(&model->scratch), &error));
    queue->configured_at = model->now;
    if (queue->paused_until && is_replaced(op, 0, SLICE("paused"))) limits_pause(queue, 0);
    model->storage->configured(model->storage, queue);
    if (!queue->api) return;
    create_target(model, op, SLICE("dead_letter_queue"), queue->api->dead_letter_queue);
    create_target(model, op, SLICE("move_expired_to"), queue->api->move_expired_to);
}

static void report_settings(struct model *model, struct execution *exec, const struct settings *in_effect,
                            const struct settings *api, struct slice configuration)
{
    struct slice packed = arena_copy(exec->arena, configuration);
    struct attribute pair;
    size_t room = setting_count;
    for (struct slice rest = packed; attributes_next(&rest, &pair);) room++;
    struct setting_pair *pairs = arena_alloc(exec->arena, room * sizeof *pairs), *next = pairs;
    if (!pairs || !packed.data) {
        model->failed = true;
        return;
    }
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        model->scratch.size = 0;
        settings_format(in_effect, row, &model->scratch);
        struct slice value = arena_copy(exec->arena, buffer_slice(&model->scratch));
        model_check(model, value.data && !model->scratch.failed);
        *next++ = (struct setting_pair){slice_of(row->name), value, api && settings_given(api, row)};
    }
    while (attributes_next(&packed, &pair))
        if (setting_is_label(pair.name)) *next++ = (struct setting_pair){pair.name, pair.value, true};
    exec->op->settings = pairs;
    exec->op->found = (uint32_t)(next - pairs);
}

/* The scratch buffer holds the configuration that the queue would have. */
static void report_dry_run(struct model *model, struct execution *exec, const struct queue *queue)
{
    struct settings api = {0};
    struct error error;
    if (parse_layer(buffer_slice(&model->scratch), &api, &error)) {
        struct settings in_effect = settings_with(queue, &api);
        report_settings(model, exec, &in_effect, &api, buffer_slice(&model->scratch));
    } else {
        op_refuse(exec->op, OP_UNAVAILABLE, OUT_OF_MEMORY);
    }
    settings_free(&api);
}

bool prepare_configure(struct execution *exec, struct plan *plan, struct step *step)
{
    struct op *op = exec->op;
    plan->stores = false;
    if (!op->count) return (plan->queue = queue_or_refuse(step->model, op)) != NULL;
    if (!check_pairs(exec, plan, step)) return false;
    if (!plan->queue) op_refuse(op, OP_NO_QUEUE, NULL);
    return plan->queue != NULL;
}

enum next_step apply_configure(struct execution *exec, const struct plan *plan)
{
    struct queue *queue = plan->queue;
    if (plan->stores && exec->op->is_dry_run) {
        report_dry_run(plan->model, exec, queue);
        return FINISHED;
    }
    if (plan->stores) store_configuration(exec->op, queue);
    exec->op->number = plan->stores;
    report_settings(plan->model, exec, queue->settings, queue->api, buffer_slice(&queue->configuration));
    return FINISHED;
}
