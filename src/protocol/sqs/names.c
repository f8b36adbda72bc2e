/* names.c: queue names, URLs, ARNs and ids. A queue is found by its name alone, whatever host, account or
 * region comes with it, and those are never stored. */
#include <ctype.h>

#include "protocol/sqs/sqs.h"

bool sqs_is_word(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isalnum((unsigned char)text.data[i]) && text.data[i] != '-' && text.data[i] != '_') return false;
    return text.size > 0 && text.size <= SQS_NAME_MAX;
}

bool sqs_name_valid(struct slice queue)
{
    return queue.size <= SQS_NAME_MAX &&
           sqs_is_word(slice_prefix(queue, queue.size - (queue_name_is_fifo(queue) ? FIFO_SUFFIX.size : 0)));
}

struct slice sqs_last_part(struct slice text, char separator)
{
    if (text.size && text.data[text.size - 1] == separator) text.size--;
    const char *last = text.size ? memrchr(text.data, separator, text.size) : NULL;
    return last ? slice_skip(text, (size_t)(last - text.data) + 1) : text;
}

struct slice sqs_url(struct sqs *sqs, struct slice queue)
{
    enum { LONGEST_HOST = 260 };
    struct buffer url = {0};
    struct slice base = slice_of(sqs->client->service->public_url);
    if (base.size) {
        buffer_add(&url, base);
    } else {
        buffer_add(&url, sqs->client->tls ? SLICE("https://") : SLICE("http://"));
        buffer_add(&url, sqs->host.size ? slice_prefix(sqs->host, LONGEST_HOST) : SLICE("localhost"));
    }
    buffer_add(&url, SLICE("/" SQS_ACCOUNT "/"));
    buffer_add(&url, queue);
    return client_keep(sqs->client, &url);
}

struct slice sqs_arn(struct sqs *sqs, struct slice queue)
{
    struct buffer arn = {0};
    struct slice region = sqs_is_word(sqs->region) ? sqs->region : SLICE("us-east-1");
    buffer_printf(&arn, "arn:aws:sqs:%.*s:" SQS_ACCOUNT ":%.*s", SLICE_ARGS(region), SLICE_ARGS(queue));
    return client_keep(sqs->client, &arn);
}

struct slice sqs_uuid(const struct sqs *sqs, int64_t id, uint32_t generation, char text[UUID_TEXT_SIZE])
{
    uint32_t tag = atomic_load_explicit(&sqs->client->service->store->tag, memory_order_relaxed);
    format_uuid((uint64_t)id, (uint64_t)generation << 32 | tag, text);
    return (struct slice){text, UUID_TEXT_SIZE};
}
