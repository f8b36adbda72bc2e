/* search.c: a page of a search. It takes several rounds, each a short turn of the store and then one of the
 * connection, so other requests are served in between. */
#include "protocol/http/native/native.h"
#include "queue/search_terms.h"

/* A page ends at the first of these, or at its `limit`. */
enum { ROUNDS_PER_PAGE = 64, BYTES_PER_PAGE = 1 << 20 };

/* One round's matches, as JSON. */
struct part {
    struct slice text;
    struct part *next;
};

struct search {
    struct search_terms terms;
    uint32_t wanted, rounds;
    size_t bytes;
    struct part *first, **end;
};

/* Returns the id to go on from, or 0 at the end of the queue. */
static int64_t keep_matches(struct client *client, struct search *search, const struct op *op)
{
    struct buffer text = {0};
    size_t tested = 0;
    for (; tested < op->found && search->wanted; tested++) {
        if (!search_matches(&search->terms, &op->messages[tested])) continue;
        json_add_comma(&text);
        native_add_message(&text, &op->messages[tested], OP_BROWSE);
        search->wanted--;
    }
    struct part *part = text.size || text.failed ? client_alloc(client, sizeof *part) : NULL;
    if (part) {
        *part = (struct part){.text = client_keep(client, &text)};
        search->bytes += part->text.size;
        *search->end = part;
        search->end = &part->next;
    }
    buffer_free(&text);
    return tested < op->found ? op->messages[tested - 1].receipt.id : op->position;
}

static void write_page(struct buffer *out, struct request *request, const struct search *search, int64_t next)
{
    size_t mark = native_open(out, request, NULL);
    buffer_add(out, SLICE("\"messages\":["));
    for (const struct part *part = search->first; part; part = part->next) {
        json_add_comma(out);
        buffer_add(out, part->text);
    }
    buffer_add_char(out, ']');
    native_add_next(out, next);
    native_close(out, request, mark);
}

static void reply_round(struct client *client, struct request *request, const struct op *op,
                        struct buffer *out)
{
    struct search *search = http_context_of(request)->data;
    if (http_write_failure(out, http_context_of(request), op)) return;
    int64_t next = keep_matches(client, search, op);
    if (!next || !search->wanted || ++search->rounds == ROUNDS_PER_PAGE || search->bytes >= BYTES_PER_PAGE ||
        client_is_ending(client)) {
        write_page(out, request, search, next);
        return;
    }
    struct op *again = request_continue(client, request, 1);
    if (!again) return;
    *again =
        (struct op){.kind = OP_SEARCH, .count = search->wanted, .queue = op->queue, .browse = op->browse};
    again->browse.after = next;
}

static bool read_terms(struct http_call *call, const struct native_args *args, struct search_terms *terms)
{
    *terms = (struct search_terms){.contains = native_text(args, PARAM_CONTAINS),
                                   .group = native_text(args, PARAM_GROUP),
                                   .source = native_text(args, PARAM_SOURCE),
                                   .first_id = native_number(args, PARAM_FIRST_ID, 0)};
    if (native_given(args, PARAM_FIRST_ID) && !terms->first_id) return native_invalid(call, "no id is 0");
    return native_check_not_empty(call, args, PARAM_GROUP) &&
           native_check_not_empty(call, args, PARAM_SOURCE) &&
           native_read_query_attributes(call, args, &terms->attributes);
}

void native_search(struct http_call *call, const struct native_args *args, struct op *browse)
{
    struct search *search = client_alloc(call->client, sizeof *search);
    if (!search) return;
    *search = (struct search){.wanted = browse->count, .end = &search->first};
    browse->kind = OP_SEARCH;
    browse->browse.terms = &search->terms;
    call->context.data = search;
    call->reply = reply_round;
    client_barrier(call->client);
    read_terms(call, args, &search->terms);
}
