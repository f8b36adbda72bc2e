/* search_terms.h: what a search looks for. The store applies only the terms that its index can answer, and
 * the sender of an OP_SEARCH tests what comes back, so that no payload is searched on the store's actor. */
#ifndef QUEUE_SEARCH_TERMS_H
#define QUEUE_SEARCH_TERMS_H

#include "queue/op.h"

/* A message must meet all of those that are not empty or 0. */
struct search_terms {
    struct slice contains;   /* Bytes in its body. */
    struct slice attributes; /* Built with attributes_add. Their types are ignored. */
    struct slice group, source;
    int64_t first_id;
};

/* Whether a message that the store gives may well fail the terms. */
static inline bool search_looks_in_payloads(const struct search_terms *terms)
{
    return terms->contains.size || terms->attributes.size;
}

/* For a message that an OP_SEARCH with these terms has given. */
bool search_matches(const struct search_terms *terms, const struct message *candidate);

#endif
