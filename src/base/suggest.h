/* suggest.h: finds the known name that an unknown one was probably meant to be. */
#ifndef BASE_SUGGEST_H
#define BASE_SUGGEST_H

#include "base/slice.h"

/* Set `typed` and zero the rest; offer every known name; then read `match` or call suggestion_hint. */
struct suggestion {
    struct slice typed;
    const char *match; /* The nearest name that is close, or NULL if none is. */
    size_t distance;
    char hint[96];
};

/* A name is close if it differs by about one letter in four, if `typed` is its beginning, or if one of the
 * two is the other with more words before or after. */
void suggestion_offer(struct suggestion *suggestion, const char *name);
/* The end of an error: "; did you mean 'NAME'?", or "" with no match. It lasts as long as `suggestion`. */
const char *suggestion_hint(struct suggestion *suggestion);

#endif
