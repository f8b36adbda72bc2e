#include "cli/client/listing.h"

#include <stdlib.h>

static int by_name(const void *a, const void *b)
{
    return strcmp(queue_name(*(json_t *const *)a), queue_name(*(json_t *const *)b));
}

static int against_name(const void *key, const void *queue)
{
    return slice_compare(*(const struct slice *)key, slice_of(queue_name(*(json_t *const *)queue)));
}

static json_t *fetch_page(struct api *api, const char *prefix, const json_t *previous)
{
    api_begin(api, "GET", NULL, "/queues");
    if (prefix) api_add_text(api, "prefix", slice_of(prefix));
    if (previous) api_add_text(api, "cursor", member_text(previous, "cursor"));
    return json_incref(api_send(api));
}

/* The first page, with the queues of all the others added. The caller owns it. */
static json_t *fetch_pages(struct api *api, const char *prefix)
{
    json_t *all = fetch_page(api, prefix, NULL), *page = json_incref(all);
    while (page && member_text(page, "cursor").size) {
        json_t *previous = page;
        page = fetch_page(api, prefix, previous);
        json_decref(previous);
        if (page && json_array_extend(json_object_get(all, "queues"), json_object_get(page, "queues")) != 0) {
            json_decref(page);
            page = api_out_of_memory(api);
        }
    }
    bool whole = page != NULL;
    json_decref(page);
    if (whole) return all;
    json_decref(all);
    return NULL;
}

bool listing_fetch(struct listing *listing, struct api *api, const char *prefix)
{
    *listing = (struct listing){0};
    json_t *reply = fetch_pages(api, prefix), *queues = json_object_get(reply, "queues");
    if (!reply) return false;
    size_t count = json_array_size(queues);
    json_t **sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted) {
        json_decref(reply);
        return api_out_of_memory(api);
    }
    for (size_t i = 0; i < count; i++) sorted[i] = json_array_get(queues, i);
    qsort(sorted, count, sizeof *sorted, by_name);
    *listing = (struct listing){reply, sorted, count};
    return true;
}

json_t *listing_find(const struct listing *listing, struct slice name)
{
    if (!listing->count) return NULL;
    json_t **found = bsearch(&name, listing->queues, listing->count, sizeof *found, against_name);
    return found ? *found : NULL;
}

void listing_free(struct listing *listing)
{
    json_decref(listing->reply);
    free(listing->queues);
    *listing = (struct listing){0};
}
