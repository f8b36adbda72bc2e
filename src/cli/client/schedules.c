#include "cli/client/schedules.h"

void schedule_begin(struct api *api, const char *method, const char *queue, struct slice name)
{
    api_begin(api, method, queue, "/schedules");
    api_add_segment(api, name);
}

bool schedules_fetch(struct api *api, const char *queue, json_t *array)
{
    struct slice after = {0};
    do {
        api_begin(api, "GET", queue, "/schedules");
        if (after.size) api_add_text(api, "after", after);
        json_t *page = api_send(api);
        if (!page) return false;
        json_t *schedules = json_object_get(page, "schedules");
        if (json_array_size(schedules) == 0) break;
        if (json_array_extend(array, schedules) != 0) return api_out_of_memory(api) != NULL;
        /* The array's copy of the name outlasts the page. */
        const json_t *last = json_array_get(array, json_array_size(array) - 1);
        after = member_text(page, "next").size ? member_text(last, "name") : (struct slice){0};
    } while (after.size);
    return true;
}
