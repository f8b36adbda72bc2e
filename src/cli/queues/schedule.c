/* schedule.c: `saker schedule`. The server checks the cron line, the zone and the period. */
#include <stdlib.h>
#include <unistd.h>

#include "base/calendar.h"
#include "base/json.h"
#include "base/units.h"
#include "cli/client/listing.h"
#include "cli/client/record.h"
#include "cli/client/schedules.h"
#include "cli/grid.h"
#include "cli/output.h"
#include "queue/op.h"

enum { CRON, TIME_ZONE, EVERY, SKIP_IF_PENDING, PRIORITY, DELAY, TTL, GROUP, ATTRIBUTE, JSON };
enum { ACTION, QUEUE, NAME, TEXT }; /* The operands. */

static const struct command_option options[] = {
    [CRON] = {OPTION("cron", TAKES_TEXT, "LINE", "Put at these times, such as '0 3 * * *' or @daily")},
    [TIME_ZONE] = {OPTION("time-zone", TAKES_TEXT, "ZONE", "For --cron, such as Europe/Berlin; else UTC")},
    [EVERY] = {OPTION("every", TAKES_DURATION, "TIME", "Put this often, in place of --cron")},
    [SKIP_IF_PENDING] = {FLAG("skip-if-pending", "Put nothing while the last message is in the queue")},
    [PRIORITY] = {OPTION("priority", TAKES_COUNT, "N", "The highest is delivered first; 0 by default"),
                  .least = -PRIORITY_MAX, .most = PRIORITY_MAX},
    [DELAY] = {OPTION("delay", TAKES_DURATION, "TIME", "Deliver this long after each put"),
               .most = OP_TIME_MAX},
    [TTL] = {OPTION("ttl", TAKES_DURATION, "TIME", "Expire this long after each put")},
    [GROUP] = {OPTION("group", TAKES_TEXT, "NAME", "Put each message in this group")},
    [ATTRIBUTE] = {OPTION("attribute", TAKES_TEXT, "NAME=VALUE", "Attach this; may be repeated"),
                   .letter = 'a'},
    [JSON] = {JSON_FLAG("each schedule")},
    {0},
};

static int read_attributes(const struct invocation *args, json_t *attributes)
{
    for (const struct option_use *use = args->uses; use < args->uses + args->use_count; use++) {
        struct slice value = slice_of(use->text);
        if (!slice_is_utf8(value))
            return command_fail(EXIT_USAGE, "--%s must be UTF-8", options[use->option].name);
        if (use->option != ATTRIBUTE) continue;
        struct slice name = slice_cut(&value, '=');
        if (name.size == 0 || !strchr(use->text, '='))
            return command_fail(EXIT_USAGE, "--attribute takes NAME=VALUE, not '%s'", use->text);
        if (json_object_setn_new(attributes, name.data, name.size, json_stringn(value.data, value.size)) != 0)
            return command_fail(EXIT_FAILURE, "out of memory");
    }
    return EXIT_SUCCESS;
}

static void add_request(struct buffer *out, const struct invocation *args, json_t *attributes)
{
    const struct option_value *given = args->options;
    buffer_add_char(out, '{');
    if (given[CRON].given) json_add_string_member(out, "cron", slice_of(given[CRON].text));
    if (given[TIME_ZONE].given) json_add_string_member(out, "time_zone", slice_of(given[TIME_ZONE].text));
    if (given[EVERY].given) {
        json_add_key(out, "every");
        buffer_add_char(out, '"');
        format_duration(out, given[EVERY].number);
        buffer_add_char(out, '"');
    }
    json_add_bool_member(out, "skip_if_pending", given[SKIP_IF_PENDING].given);
    if (given[DELAY].given) json_add_int_member(out, "delay_ms", given[DELAY].number);
    record_add_members(out, &(struct record){.body = slice_of(args->operands[TEXT]),
                                             .group = slice_of(given[GROUP].text),
                                             .priority = given[PRIORITY].number,
                                             .ttl_ms = given[TTL].number});
    json_add_key(out, "attributes");
    add_json(out, attributes);
    buffer_add_char(out, '}');
}

static int send_request(const struct invocation *args, struct api *api, const struct buffer *request)
{
    schedule_begin(api, "PUT", args->operands[QUEUE], slice_of(args->operands[NAME]));
    json_t *reply = request->failed ? api_out_of_memory(api) : api_send_bytes(api, buffer_slice(request));
    if (!reply) return api_report_error(api);
    struct buffer out = {0};
    if (args->options[JSON].given)
        add_json_line(&out, reply);
    else if (isatty(STDERR_FILENO))
        command_say("the next message is due at %s", time_text_of(member_number(reply, "next_at")).text);
    return output_finish(&out);
}

static int run_add(const struct invocation *args, struct api *api)
{
    if (args->options[CRON].given == args->options[EVERY].given)
        return command_fail(EXIT_USAGE, "give either --cron '0 3 * * *' or --every 90s");
    json_t *attributes = json_object();
    struct buffer request = {0};
    int status = read_attributes(args, attributes);
    add_request(&request, args, attributes);
    if (status == EXIT_SUCCESS) status = send_request(args, api, &request);
    buffer_free(&request);
    json_decref(attributes);
    return status;
}

static int run_remove(const struct invocation *args, struct api *api)
{
    schedule_begin(api, "DELETE", args->operands[QUEUE], slice_of(args->operands[NAME]));
    return api_send(api) ? EXIT_SUCCESS : api_report_error(api);
}

static void add_time(struct grid *grid, int64_t time)
{
    grid_add_text(grid, time ? time_text_of(time_round_down(time, SECOND_MS)).text : "-");
}

static void add_row(struct grid *grid, const json_t *schedule)
{
    struct buffer when = {0};
    if (json_object_get(schedule, "every"))
        buffer_printf(&when, "every %.*s", SLICE_ARGS(member_text(schedule, "every")));
    else
        buffer_printf(&when, "%.*s %.*s", SLICE_ARGS(member_text(schedule, "cron")),
                      SLICE_ARGS(member_text(schedule, "time_zone")));
    grid_add(grid, member_text(schedule, "queue"));
    grid_add(grid, member_text(schedule, "name"));
    grid_add(grid, buffer_slice(&when));
    add_time(grid, member_number(schedule, "last_at"));
    add_time(grid, member_number(schedule, "next_at"));
    grid_add(grid, member_text(json_object_get(schedule, "error"), "message"));
    grid->cells.failed |= when.failed;
    buffer_free(&when);
}

static int print_schedules(const struct invocation *args, const json_t *schedules)
{
    struct buffer out = {0};
    size_t count = json_array_size(schedules);
    if (args->options[JSON].given) {
        for (size_t i = 0; i < count; i++) add_json_line(&out, json_array_get(schedules, i));
    } else if (count) {
        struct grid grid = {.layout = "llllll"};
        grid_add_heading(&grid, "QUEUE|NAME|WHEN|LAST|NEXT|TROUBLE");
        for (size_t i = 0; i < count; i++) add_row(&grid, json_array_get(schedules, i));
        grid_finish(&grid, SIZE_MAX, &out);
    } else {
        command_say("there are no schedules; try: saker schedule add jobs nightly hello --cron @daily");
    }
    return output_finish(&out);
}

/* Each schedule gains the member "queue". */
static bool fetch_from(struct api *api, const char *queue, json_t *schedules)
{
    size_t first = json_array_size(schedules);
    if (!schedules_fetch(api, queue, schedules)) return false;
    for (size_t i = first; i < json_array_size(schedules); i++)
        if (json_object_set_new(json_array_get(schedules, i), "queue", json_string(queue)) != 0)
            return api_out_of_memory(api) != NULL;
    return true;
}

static bool fetch_from_all(struct api *api, json_t *schedules)
{
    struct listing listing;
    bool fetched = listing_fetch(&listing, api, NULL);
    for (size_t i = 0; fetched && i < listing.count; i++)
        if (has_schedules(&listing.queues[i]))
            fetched =
                fetch_from(api, listing.queues[i].name, schedules) || api_refused_as(api, "no_such_queue");
    listing_free(&listing);
    return fetched;
}

static int run_list(const struct invocation *args, struct api *api)
{
    json_t *schedules = json_array();
    bool fetched = args->operand_count > QUEUE ? fetch_from(api, args->operands[QUEUE], schedules)
                                               : fetch_from_all(api, schedules);
    int status = fetched ? print_schedules(args, schedules) : api_report_error(api);
    json_decref(schedules);
    return status;
}

static const struct action {
    const char *name, *operands;
    int fewest, most; /* Operands, the action's name included. */
    int (*run)(const struct invocation *args, struct api *api);
} actions[] = {
    {"add", "QUEUE NAME TEXT", 4, 4, run_add},
    {"ls", "[QUEUE]", 0, 2, run_list},
    {"rm", "QUEUE NAME", 3, 3, run_remove},
};

static int run_schedule(const struct invocation *args, struct api *api)
{
    const char *name = args->operand_count ? args->operands[ACTION] : "ls";
    const struct action *action = actions;
    while (action < actions + COUNT_OF(actions) && strcmp(action->name, name) != 0) action++;
    if (action == actions + COUNT_OF(actions))
        return command_fail(EXIT_USAGE, "expected add, ls or rm, not '%s'", name);
    if (args->operand_count < action->fewest || args->operand_count > action->most)
        return command_fail(EXIT_USAGE, "usage: saker schedule %s %s", name, action->operands);
    for (const struct option_use *use = args->uses; use < args->uses + args->use_count; use++)
        if (action->run != run_add && use->option != JSON)
            return command_fail(EXIT_USAGE, "--%s is for `saker schedule add`", options[use->option].name);
    for (int at = QUEUE; at < MIN(args->operand_count, TEXT); at++)
        if (!queue_name_valid(slice_of(args->operands[at])))
            return command_fail(EXIT_USAGE, "a name is 1 to 200 bytes of UTF-8 without control characters");
    return action->run(args, api);
}

const struct subcommand schedule_command = {
    .name = "schedule",
    .operands = "[add|ls|rm] [QUEUE] [NAME] [TEXT]",
    .most = 4,
    .summary = "Add, list or remove recurring puts",
    .details =
        "\"add QUEUE NAME TEXT\" has the server put TEXT at each tick of --cron or --every. It replaces "
        "a schedule of that name, and creates the queue if need be. \"ls\" lists the schedules of one "
        "queue or of all, with their times in UTC. \"rm QUEUE NAME\" removes one.\n"
        "Each tick puts one message. After downtime, one message stands for all the ticks missed.\n",
    .examples = "saker schedule add reports nightly sales --cron '0 3 * * *' --time-zone Europe/Berlin\n"
                "saker schedule add feeds poll all --every 90s --skip-if-pending\n"
                "saker schedule ls\n"
                "saker schedule rm feeds poll\n",
    .options = options,
    .run_on_server = run_schedule,
};
