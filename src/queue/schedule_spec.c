#include "queue/schedule_spec.h"

#include "base/wire.h"
#include "queue/attributes.h"

enum { SHORTEST_PERIOD_MS = 100 };

/* Definitions are stored, so these two lists keep their order. */
#define NUMBERS(spec)                                                                                        \
    {                                                                                                        \
        &(spec)->every, &(spec)->options.delay, &(spec)->options.ttl, &(spec)->options.at,                   \
            &(spec)->options.priority                                                                        \
    }
#define TEXTS(spec)                                                                                          \
    {                                                                                                        \
        &(spec)->cron, &(spec)->time_zone, &(spec)->body, &(spec)->options.group,                            \
            &(spec)->options.dedupe_key, &(spec)->options.attributes, &(spec)->options.source                \
    }
enum { SKIPS_IF_PENDING = 1, IS_TENANT = 2 };

void schedule_spec_pack(struct buffer *definition, const struct schedule_spec *spec)
{
    const int64_t *numbers[] = NUMBERS(spec);
    const struct slice *texts[] = TEXTS(spec);
    wire_add(definition,
             (spec->skip_if_pending ? SKIPS_IF_PENDING : 0) | (spec->options.is_tenant ? IS_TENANT : 0));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) wire_add_signed(definition, *numbers[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++) wire_add_slice(definition, *texts[i]);
}

struct schedule_spec schedule_spec_of(struct slice definition)
{
    struct wire in = {.rest = definition};
    uint64_t flags = wire_get(&in);
    struct schedule_spec spec = {.skip_if_pending = flags & SKIPS_IF_PENDING,
                                 .options.is_tenant = flags & IS_TENANT};
    int64_t *numbers[] = NUMBERS(&spec);
    struct slice *texts[] = TEXTS(&spec);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) *numbers[i] = wire_get_signed(&in);
    for (size_t i = 0; i < COUNT_OF(texts); i++) *texts[i] = wire_get_slice(&in);
    return in.failed || in.rest.size ? (struct schedule_spec){0} : spec;
}

static bool check_timing(const struct schedule_spec *spec, struct cron *cron, struct error *error)
{
    struct error fault;
    if (!spec->cron.size == !spec->every)
        return error_set(error, "give either cron, such as \"0 3 * * *\", or every, such as \"90s\"");
    if (!spec->every)
        return cron_parse(spec->cron, cron, &fault) ||
               error_set(error, SCHEDULE_CRON_RULE ": %.300s", fault.text);
    if (spec->time_zone.size) return error_set(error, "time_zone goes with cron, not with every");
    return (spec->every >= SHORTEST_PERIOD_MS && spec->every <= OP_TIME_MAX) ||
           error_set(error, SCHEDULE_PERIOD_RULE);
}

bool schedule_spec_check(const struct schedule_spec *spec, struct cron *cron, struct error *error)
{
    const char *fault = draft_options_fault(&spec->options);
    if (fault) return error_set(error, "%s", fault);
    struct slice rest = spec->options.attributes;
    for (struct attribute attribute; attributes_next(&rest, &attribute);)
        if (slice_equal(attribute.name, SLICE(SCHEDULED_FOR)))
            return error_set(error, "the server sets the attribute " SCHEDULED_FOR " itself");
    return check_timing(spec, cron, error);
}
