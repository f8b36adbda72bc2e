/* get.c: `saker get`. It leases, writes, and only then confirms, so whatever fails, a message is in the
 * output or still in the queue. */
#include <stdlib.h>
#include <unistd.h>

#include "base/json.h"
#include "cli/client/api.h"
#include "cli/client/record.h"
#include "cli/output.h"
#include "cli/text.h"
#include "queue/op.h"

enum { COUNT, ALL, WAIT, RAW, JSON };

/* A batch should be written well within its lease, however slow the reader. */
#define LEASE_MS (30 * SECOND_MS)
#define FAST_BATCH_NS INT64_C(1000000000)

static const struct command_option options[] = {
    [COUNT] = {OPTION("count", TAKES_COUNT, "N", "Get up to this many"), .initial = "1", .letter = 'n',
               .least = 1},
    [ALL] = {FLAG("all", "Go on until none is ready")},
    [WAIT] = {OPTION("wait", TAKES_DURATION, "TIME", "When none is ready, wait this long for one"),
              .initial = "0", .letter = 'w', .most = OP_TIME_MAX},
    [RAW] = {FLAG("raw", "Write no newline after a body")},
    [JSON] = {JSON_FLAG("each message, with its details,")},
    {0},
};

struct getter {
    const struct invocation *args;
    struct api *api;
    struct buffer out, receipts, scratch;
    bool on_terminal;
};

static void add_message(struct getter *getter, const struct json_tree *message)
{
    const struct option_value *given = getter->args->options;
    struct buffer *out = &getter->out;
    struct record record;
    if (given[JSON].given) {
        buffer_add_char(out, '{');
        TREE_FOREACH (member, message)
            if (!tree_is_named(member, "receipt") && !tree_is_named(member, "until_at"))
                tree_write_member(out, member);
        buffer_add(out, SLICE("}\n"));
    } else if (!record_read(&record, message, &getter->scratch)) {
        out->failed = true;
    } else if (given[RAW].given) {
        buffer_add(out, record.body);
    } else if (!getter->on_terminal) {
        buffer_add(out, record.body);
        buffer_add_char(out, '\n');
    } else {
        do {
            text_add_printable(out, slice_cut(&record.body, '\n'), SIZE_MAX);
            buffer_add_char(out, '\n');
        } while (record.body.size);
    }
}

static int confirm(struct getter *getter)
{
    struct api *api = getter->api;
    api_begin(api, "POST", getter->args->operands[0], "/confirm");
    if (!api_send_unparsed(api, buffer_slice(&getter->receipts)))
        return command_fail(api->exit_status, "%s; the last messages written may be delivered again",
                            api->error.text);
    int64_t late = api_count_in_reply(api, SLICE("\"receipt_superseded\""));
    if (late)
        command_say("the output was so slow that %s also went to another consumer",
                    human_messages(late).text);
    return EXIT_SUCCESS;
}

static int deliver(struct getter *getter, const struct json_tree *messages)
{
    struct buffer *receipts = &getter->receipts;
    receipts->size = 0;
    buffer_add(receipts, SLICE("{\"receipts\":["));
    TREE_FOREACH (message, messages) {
        json_add_comma(receipts);
        json_add_utf8(receipts, tree_get_string(message, "receipt"));
        add_message(getter, message);
    }
    buffer_add(receipts, SLICE("]}"));
    getter->out.failed |= receipts->failed;
    int status = output_flush(&getter->out);
    if (status == EXIT_SUCCESS) status = output_sync();
    if (status == EXIT_SUCCESS) return confirm(getter);
    /* Should this fail too, they come back when their leases end. */
    api_begin(getter->api, "POST", getter->args->operands[0], "/release");
    api_add_duration(getter->api, "delay", 0);
    api_send_bytes(getter->api, buffer_slice(receipts));
    return status;
}

static int get_batches(struct getter *getter, int64_t wanted, int64_t *got)
{
    struct api *api = getter->api;
    for (int64_t batch = API_FIRST_BATCH; *got < wanted;) {
        api_begin(api, "POST", getter->args->operands[0], "/lease");
        api_add_number(api, "count", MIN(batch, wanted - *got));
        api_add_duration(api, "wait", getter->args->options[WAIT].number);
        api_add_duration(api, "lease", LEASE_MS);
        const struct json_tree *reply = api_send_for_tree(api), *messages = tree_get(reply, "messages");
        if (!reply) return api_report_error(api);
        if (tree_count(messages, TREE_ARRAY) == 0) break;
        *got += messages->count;
        int64_t next_batch = api_next_batch(api, messages->count), started = clock_monotonic_ns();
        int status = deliver(getter, messages);
        if (status != EXIT_SUCCESS) return status;
        batch =
            clock_monotonic_ns() - started < FAST_BATCH_NS ? MIN(batch * 2, next_batch) : MAX(batch / 4, 1);
    }
    return EXIT_SUCCESS;
}

static int run_get(const struct invocation *args, struct api *api)
{
    const struct option_value *given = args->options;
    if (given[ALL].given && given[COUNT].given)
        return command_fail(EXIT_USAGE, "give either --count or --all");
    if (given[RAW].given && given[JSON].given) return command_fail(EXIT_USAGE, "give either --raw or --json");
    api->timeout_ms += given[WAIT].number;
    struct getter getter = {.args = args, .api = api, .on_terminal = isatty(STDOUT_FILENO)};
    int64_t got = 0;
    int status = get_batches(&getter, given[ALL].given ? INT64_MAX : given[COUNT].number, &got);
    buffer_free(&getter.out);
    buffer_free(&getter.receipts);
    buffer_free(&getter.scratch);
    if (status != EXIT_SUCCESS || got) return status;
    if (isatty(STDERR_FILENO)) command_say("no message is ready in '%s'", args->operands[0]);
    return EXIT_NOTHING;
}

const struct subcommand get_command = {
    .name = "get",
    .operands = "QUEUE",
    .fewest = 1,
    .most = 1,
    .summary = "Take messages, and print each on a line",
    .details =
        "A message leaves the queue only once it has been written, and synced if the output is a file. "
        "The exit status is 3 if there was none.\n",
    .examples = "saker get jobs --wait 30s\n"
                "saker get jobs --all > jobs.txt\n"
                "saker get photos --raw > photo.jpg\n",
    .options = options,
    .run_on_server = run_get,
};
