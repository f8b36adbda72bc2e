#include "protocol/long_reply.h"

enum { BYTES_A_ROUND = 256 << 10 };

struct reply_part {
    struct reply_part *next;
    struct slice text;
};

void long_reply_join(struct long_reply *reply, struct long_reply more)
{
    if (!more.first) return;
    *(reply->last ? &reply->last->next : &reply->first) = more.first;
    reply->last = more.last;
    reply->size += more.size;
}

void long_reply_add(struct client *client, struct long_reply *reply, struct buffer *text)
{
    if (!text->size && !text->failed) return;
    struct slice kept = client_keep(client, text);
    struct reply_part *part = client_alloc(client, sizeof *part);
    if (!part) return;
    *part = (struct reply_part){.text = kept};
    long_reply_join(reply, (struct long_reply){part, part, kept.size});
}

static void send_parts(struct client *client, struct request *request, const struct op *ops,
                       struct buffer *out)
{
    (void)ops;
    struct long_reply *rest = REQUEST_CONTEXT(request, struct long_reply);
    for (size_t sent = 0; rest->first && sent < BYTES_A_ROUND; rest->first = rest->first->next) {
        buffer_add(out, rest->first->text);
        sent += rest->first->text.size;
    }
    if (rest->first) request_continue(client, request, 0);
}

void long_reply_send(struct client *client, struct request *request, struct long_reply reply,
                     struct buffer *out)
{
    *REQUEST_CONTEXT(request, struct long_reply) = reply;
    request->reply = send_parts;
    request->need = NEED_NOTHING; /* Or a token that is withdrawn would put a refusal in the middle of it. */
    send_parts(client, request, NULL, out);
}
