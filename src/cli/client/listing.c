#include "cli/client/listing.h"

#include <stdlib.h>

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct listed_queue *)a)->name, ((const struct listed_queue *)b)->name);
}

static int against_name(const void *key, const void *queue)
{
    return slice_compare(*(const struct slice *)key, slice_of(((const struct listed_queue *)queue)->name));
}

static bool add_queues(struct listing *listing, const struct json_tree *queues)
{
    if (!tree_first(queues)) return true;
    struct listed_queue *longer =
        reallocarray(listing->queues, listing->count + queues->count, sizeof *longer);
    if (!longer) return false;
    listing->queues = longer;
    TREE_FOREACH (stats, queues) {
        struct slice name = tree_get_string(stats, "name");
        char *copy = arena_alloc(&listing->memory, name.size + 1);
        if (!copy) return false;
        *put_slice(copy, name) = '\0';
        listing->queues[listing->count++] = (struct listed_queue){copy, stats};
    }
    return true;
}

static bool fetch_pages(struct listing *listing, struct api *api, const char *prefix)
{
    struct slice cursor = {0};
    do {
        api_begin(api, "GET", NULL, "/queues");
        if (prefix) api_add_text(api, "prefix", slice_of(prefix));
        if (cursor.size) api_add_text(api, "cursor", cursor);
        const struct json_tree *page = api_send_for_tree_in(api, &listing->memory);
        if (!page) return false;
        if (!add_queues(listing, tree_get(page, "queues"))) return api_out_of_memory(api);
        if (!listing->first_page) listing->first_page = page;
        cursor = tree_get_string(page, "cursor");
    } while (cursor.size);
    return true;
}

bool listing_fetch(struct listing *listing, struct api *api, const char *prefix)
{
    *listing = (struct listing){0};
    bool whole = fetch_pages(listing, api, prefix);
    if (!whole) listing_free(listing);
    if (listing->count) qsort(listing->queues, listing->count, sizeof *listing->queues, by_name);
    return whole;
}

const struct json_tree *listing_find(const struct listing *listing, struct slice name)
{
    if (!listing->count) return NULL;
    const struct listed_queue *found =
        bsearch(&name, listing->queues, listing->count, sizeof *found, against_name);
    return found ? found->stats : NULL;
}

void listing_free(struct listing *listing)
{
    arena_free(&listing->memory);
    free(listing->queues);
    *listing = (struct listing){0};
}
