/* listing.h: a server's queues, by name. */
#ifndef CLI_CLIENT_LISTING_H
#define CLI_CLIENT_LISTING_H

#include "cli/client/api.h"
#include "cli/text.h"

struct listed_queue {
    const char *name;
    const struct json_tree *stats;
};

/* All zeros is empty. */
struct listing {
    const struct json_tree *first_page;
    struct listed_queue *queues; /* Sorted by name. */
    size_t count;
    struct arena memory;
};

/* `prefix` may be NULL. On failure the listing is empty, and the cause is in `api`. */
MUST_CHECK bool listing_fetch(struct listing *listing, struct api *api, const char *prefix);
/* Its statistics, or NULL if there is no such queue. */
const struct json_tree *listing_find(const struct listing *listing, struct slice name);
void listing_free(struct listing *listing);

/* "-" if the queue has no ready message. */
static inline struct human_text human_oldest_age(const struct json_tree *stats)
{
    return tree_get_integer(stats, "ready") ? human_duration(tree_get_integer(stats, "oldest_age_ms"))
                                            : (struct human_text){"-"};
}

static inline bool has_schedules(const struct listed_queue *queue)
{
    return tree_get_integer(queue->stats, "schedules") > 0;
}

#endif
