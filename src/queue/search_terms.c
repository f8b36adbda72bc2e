#include "queue/search_terms.h"

#include "queue/attributes.h"

static bool has_attribute(struct slice packed, const struct attribute *wanted)
{
    for (struct attribute attribute; attributes_next(&packed, &attribute);)
        if (slice_equal(attribute.name, wanted->name) && slice_equal(attribute.value, wanted->value))
            return true;
    return false;
}

bool search_matches(const struct search_terms *terms, const struct message *candidate)
{
    /* The index knows a group only by a hash. */
    if (terms->group.size && !slice_equal(terms->group, candidate->group)) return false;
    struct slice rest = terms->attributes, body = candidate->body;
    for (struct attribute wanted; attributes_next(&rest, &wanted);)
        if (!has_attribute(candidate->attributes, &wanted)) return false;
    return !terms->contains.size || memmem(body.data, body.size, terms->contains.data, terms->contains.size);
}
