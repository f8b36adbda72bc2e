/* options.h: operands and options that several commands read in the same way. */
#ifndef CLI_QUEUES_OPTIONS_H
#define CLI_QUEUES_OPTIONS_H

#include "cli/client/api.h"

/* The statistics of the queue that the first operand names. NULL, with the error set, if there is none. */
const struct json_tree *fetch_queue_operand(const struct invocation *args, struct api *api);
/* Adds each use of this NAME=VALUE option to the request, as the parameter `attribute`. Returns an exit
 * status. */
MUST_CHECK int add_attribute_options(const struct invocation *args, int option, struct api *api);
/* Adds those of the listed options that were given to the request, as parameters of the same names. */
void add_given_options(const struct invocation *args, const struct command_option *options, const int *which,
                       size_t count, struct api *api);
/* A usage error if that option was given with any that is declared before it. Returns an exit status. */
MUST_CHECK int check_excludes_earlier(const struct invocation *args, const struct command_option *options,
                                      int option);

#endif
