/* units.h: durations, sizes and switches as people write them. Letter case is ignored. */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include "base/buffer.h"

/* "250ms", "30s", "1.5m", "2h" or "7d". A bare number counts in units of `bare_ms`. */
bool parse_duration(struct slice text, int64_t bare_ms, int64_t *ms);
/* Refuses a bare number other than 0, which could mean seconds or milliseconds. */
bool parse_duration_with_unit(struct slice text, int64_t *ms);
/* "512", "64KiB", "1.5MiB", "2GB". KB, MB and GB are powers of ten; K, M and G are powers of two. */
bool parse_size(struct slice text, int64_t *bytes);
/* "50/s", "300/m" or "1000/h", as a number an hour. Empty text, "none" and "0" give 0. */
bool parse_rate(struct slice text, int64_t *per_hour);
/* true, yes, on, 1 and their opposites, as 1 or 0. */
bool parse_switch(struct slice text, int64_t *on);
/* Both use the largest unit that keeps the value exact. */
void format_duration(struct buffer *out, int64_t ms);
void format_size(struct buffer *out, int64_t bytes);
/* Likewise. It adds nothing for 0. */
void format_rate(struct buffer *out, int64_t per_hour);

#endif
