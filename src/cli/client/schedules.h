/* schedules.h: requests about a queue's schedules. */
#ifndef CLI_CLIENT_SCHEDULES_H
#define CLI_CLIENT_SCHEDULES_H

#include "cli/client/api.h"

/* As api_begin, for one schedule. */
void schedule_begin(struct api *api, const char *method, const char *queue, struct slice name);
/* Appends all of the queue's schedules to an array, in order of name. On failure the cause is in `api`. */
MUST_CHECK bool schedules_fetch(struct api *api, const char *queue, json_t *array);

#endif
