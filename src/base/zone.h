/* zone.h: time zones from the system's database, read by GLib. Any thread may call these.
 *
 * A zone is read once, and then stays as it is for the life of the process. GLib itself is loaded with the
 * first zone, so a server that knows only UTC never maps it. */
#ifndef BASE_ZONE_H
#define BASE_ZONE_H

#include "base/error.h"
#include "base/slice.h"

struct zone;

extern const struct zone zone_utc;

/* Takes a name such as "Europe/Berlin"; an empty one is UTC. Blocks to read a file, unless the zone has been
 * loaded before. The database is in $TZDIR, or else /usr/share/zoneinfo. NULL on failure. */
const struct zone *zone_load(struct slice name, struct error *error);

/* These two only compute. Times are milliseconds since 1970; a local time is that plus the offset. */

int64_t zone_offset(const struct zone *zone, int64_t time);
/* When the zone's clocks first show this local time. If they skip it, when they do so. */
int64_t zone_first_reaches(const struct zone *zone, int64_t local);

#endif
