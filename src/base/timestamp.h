/* timestamp.h: points in time as RFC 3339 writes them. */
#ifndef BASE_TIMESTAMP_H
#define BASE_TIMESTAMP_H

#include "base/json_tree.h"

/* For errors, after "must be". */
#define TIMESTAMP_RULE                                                                                       \
    "an RFC 3339 time with an offset, such as 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+01:00"
#define TIMESTAMP_JSON_RULE "milliseconds since 1970, or " TIMESTAMP_RULE

/* Gives milliseconds since 1970, rounding a finer fraction up. A space may stand for the T. A time without
 * an offset is refused, since it could be in any zone. */
bool parse_timestamp(struct slice text, int64_t *ms);
/* The same from a string, or from a number of milliseconds. False for NULL too. */
bool timestamp_from_json(const struct json_tree *value, int64_t *ms);

#endif
