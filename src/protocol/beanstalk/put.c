/* put.c: the one command that carries data. */
#include "protocol/beanstalk/command.h"
#include "protocol/scan.h"
#include "queue/time_limit.h"

enum { PUT_PRIORITY, PUT_DELAY, PUT_TIME_TO_RUN, PUT_SIZE };

struct job {
    struct draft draft;
    struct draft_options options;
    char attributes[TIME_LIMIT_PACKED_MAX];
};

/* `use` ends its batch, so the used tube is still the one that the put was parsed with. */
static void reply_put(struct client *client, struct request *request, const struct op *put,
                      struct buffer *out)
{
    (void)request;
    struct beanstalk_state *state = state_of(client);
    if (put->status != OP_OK) {
        beanstalk_write_failure(client, put, out);
        return;
    }
    state->used->counts[TUBE_PUTS]++;
    beanstalk_totals.jobs++;
    beanstalk_write_number(out, SLICE("INSERTED"), locator_of(put->put.drafts->id, state->used->tag));
}

static void add_put(struct client *client, const uint64_t *numbers, struct slice body)
{
    struct job *job = client_alloc(client, sizeof *job);
    struct request *request = job ? request_add(client, reply_put, 1) : NULL;
    if (!request) return;
    job->draft = (struct draft){.body = body, .options = &job->options};
    job->options = (struct draft_options){
        .priority = priority_from_beanstalk((int64_t)numbers[PUT_PRIORITY]),
        .delay = numbers[PUT_DELAY] ? (int64_t)numbers[PUT_DELAY] * SECOND_MS : OP_FROM_SETTINGS,
        .attributes = time_limit_pack(job->attributes, (uint32_t)MAX(numbers[PUT_TIME_TO_RUN], 1))};
    struct op *op = request_ops(client, request);
    op->kind = OP_PUT;
    op->flags = OP_TRANSIENT; /* Clients make tubes for single replies, and count on their going. */
    op->queue = state_of(client)->used->name;
    op->count = 1;
    op->put.drafts = &job->draft;
}

static COLD void refuse_big_job(struct client *client, size_t size)
{
    client_log(client, "a job of %zu bytes is larger than max_item_size", size);
    beanstalk_add_word(client, "JOB_TOO_BIG");
    if (size + CRLF_SIZE > UINT32_MAX)
        client_close(client);
    else
        client_discard(client, (uint32_t)(size + CRLF_SIZE));
}

HOT void beanstalk_put(struct client *client, struct arguments *arguments)
{
    struct slice body = {arguments->after.data, arguments->numbers[PUT_SIZE]};
    if (body.size > client_largest_body(client)) {
        refuse_big_job(client, body.size);
        return;
    }
    set_counted(&state_of(client)->is_producer, true, &beanstalk_totals.producers);
    arguments->span += body.size + CRLF_SIZE;
    if (arguments->after.size < body.size + CRLF_SIZE) {
        client_need_bytes(client, arguments->span);
        arguments->span = 0;
    } else if (scan_is_crlf(body.data + body.size)) {
        add_put(client, arguments->numbers, body);
    } else {
        beanstalk_add_error(client, "EXPECTED_CRLF", "the job does not end in CRLF where its length says");
    }
}
