/* tubes.h: the tubes that this server's connections use or watch, or hold jobs of. To a beanstalkd client
 * these exist even while the store has no such queue. Any thread may call. */
#ifndef PROTOCOL_BEANSTALK_TUBES_H
#define PROTOCOL_BEANSTALK_TUBES_H

#include "base/table.h"
#include "connection/protocol.h"

enum tube_role { TUBE_USED, TUBE_WATCHED, TUBE_HELD, TUBE_ROLES };
enum tube_count { TUBE_PUTS, TUBE_DELETES, TUBE_PAUSES, TUBE_COUNTS };

struct tube {
    struct slice name;
    uint8_t tag;                         /* Its locator_tag. */
    _Atomic int64_t counts[TUBE_COUNTS]; /* For as long as connections have referred to it. */
    int64_t references[TUBE_ROLES];      /* Under the lock in tubes.c. */
    UT_hash_handle hh;
};

/* What connections have done with a tube. All zeros if none refers to it. */
struct tube_usage {
    bool exists;
    int64_t users, watchers, puts, deletes, pauses;
};

bool tube_name_valid(struct slice name);

/* Each of these three adds a reference, which tube_release takes away. The first gives NULL when out of
 * memory. The last is for the tube "default", which is always there. */
struct tube *tube_obtain(struct slice name, enum tube_role role);
struct tube *tube_retain(struct tube *tube, enum tube_role role);
struct tube *tube_default(enum tube_role role);
void tube_release(struct tube *tube, enum tube_role role);

/* Adds to a count, if connections refer to a tube of that name. */
void tube_count(struct slice name, enum tube_count count);
struct tube_usage tube_usage(struct slice name);

/* A copy of every tube's name as of one moment, in client_alloc memory. */
struct tube_names {
    struct slice *names; /* Sorted, after "default". NULL when out of memory. */
    size_t count;
};

struct tube_names tube_names(struct client *client);
bool tube_names_include(const struct tube_names *names, struct slice name);

#endif
