#include "cli/queues/options.h"

#include <stdlib.h>

const struct json_tree *fetch_queue_operand(const struct invocation *args, struct api *api)
{
    api_begin(api, "GET", args->operands[0], "");
    const struct json_tree *queue = api_send_for_tree(api);
    if (api_refused_as(api, "no_such_queue"))
        error_set(&api->error, "there is no queue '%s': see `saker ls`", args->operands[0]);
    return queue;
}

int add_attribute_options(const struct invocation *args, int option, struct api *api)
{
    for (const struct option_use *use = args->uses; use < args->uses + args->use_count; use++) {
        if (use->option != option) continue;
        size_t name_size = strcspn(use->text, "=:");
        if (name_size == 0 || use->text[name_size] != '=')
            return command_fail(
                EXIT_USAGE, "--attribute takes NAME=VALUE, with no colon in the name, not '%s'", use->text);
        char *pair = strdup(use->text);
        if (!pair) return command_fail(EXIT_FAILURE, "out of memory");
        pair[name_size] = ':';
        api_add_text(api, "attribute", slice_of(pair));
        free(pair);
    }
    return EXIT_SUCCESS;
}

void add_given_options(const struct invocation *args, const struct command_option *options, const int *which,
                       size_t count, struct api *api)
{
    for (const int *option = which; option < which + count; option++)
        if (args->options[*option].given)
            api_add_text(api, options[*option].name, slice_of(args->options[*option].text));
}

int check_excludes_earlier(const struct invocation *args, const struct command_option *options, int option)
{
    for (int earlier = 0; args->options[option].given && earlier < option; earlier++)
        if (args->options[earlier].given)
            return command_fail(EXIT_USAGE, "--%s does not go with --%s", options[earlier].name,
                                options[option].name);
    return EXIT_SUCCESS;
}
