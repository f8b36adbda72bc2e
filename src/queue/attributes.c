#include "queue/attributes.h"

#include "base/wire.h"

void attributes_add(struct buffer *packed, const struct attribute *attribute)
{
    wire_add_slice(packed, attribute->name);
    wire_add_slice(packed, attribute->type);
    wire_add_slice(packed, attribute->value);
}

bool attributes_next(struct slice *packed, struct attribute *attribute)
{
    struct wire in = {.rest = *packed};
    attribute->name = wire_get_slice(&in);
    attribute->type = wire_get_slice(&in);
    attribute->value = wire_get_slice(&in);
    *packed = in.rest;
    return !in.failed;
}

struct slice attributes_find(struct slice packed, struct slice name)
{
    for (struct attribute attribute; attributes_next(&packed, &attribute);)
        if (slice_equal(attribute.name, name)) return attribute.value;
    return (struct slice){0};
}
