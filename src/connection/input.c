/* input.c: the block that holds a pipeline's input. It is sized to what has come, or to what a request has
 * announced, and grows by doubling. */
#include "connection/pipeline.h"

enum {
    INPUT_BEFORE_LOGIN = 8 << 10, /* The limit for a client that has yet to log in. */
    BODY_EXPANSION = 4,           /* Percent-encoding triples a body. */
    MOST_PREALLOCATED =
        2 << 20, /* The most that is allocated for a length that a request has only announced. */
    /* A block has slack after the input, which client_alloc uses first. A tiny input is probably a request
     * that will wait, and gets none. A small one is seldom a pipeline, and gets enough for one put. */
    TINY_INPUT = 80,
    SMALL_INPUT = 2 << 10,
    SMALL_SLACK = sizeof(struct draft) + ARENA_ALIGNMENT,
    MOST_SLACK = 16 << 10,
};

void pipeline_drop_input(struct pipeline *pipeline)
{
    if (pipeline->input) pool_put(&pipeline->worker->pool, pipeline->input, pipeline->capacity);
    pipeline->input = NULL;
    pipeline->start = pipeline->end = pipeline->capacity = 0;
}

size_t pipeline_compact_input(struct pipeline *pipeline)
{
    if (pipeline->start) {
        memmove(pipeline->input, pipeline->input + pipeline->start, pipeline_unparsed(pipeline));
        pipeline->end -= pipeline->start;
        pipeline->start = 0;
    }
    return pipeline->input ? pipeline->capacity - pipeline->end - INPUT_PADDING : 0;
}

/* The capacity of a block for `size` bytes of input. */
static size_t capacity_for(size_t size)
{
    size += size <= TINY_INPUT ? 0 : size <= SMALL_INPUT ? SMALL_SLACK : MIN(size, MOST_SLACK);
    return pool_capacity(size + INPUT_PADDING);
}

bool pipeline_move_input(struct pipeline *pipeline, size_t more)
{
    size_t held = pipeline_unparsed(pipeline), size = capacity_for(held + more);
    char *block = size < UINT32_MAX ? pool_get(&pipeline->worker->pool, size) : NULL;
    if (!block) return false;
    if (held) memcpy(block, pipeline->input + pipeline->start, held);
    pipeline_drop_input(pipeline);
    pipeline->input = block;
    pipeline->end = (uint32_t)held;
    pipeline->capacity = (uint32_t)size;
    return true;
}

/* How much input the next block should hold, if `more` bytes are to be added now. */
static size_t plan_growth(const struct pipeline *pipeline, size_t more)
{
    size_t held = pipeline_unparsed(pipeline);
    return MAX(held + MAX(more, held), MIN(pipeline->client.bytes_needed, MOST_PREALLOCATED));
}

size_t pipeline_grown_capacity(const struct pipeline *pipeline, size_t more)
{
    return capacity_for(plan_growth(pipeline, more));
}

bool pipeline_grow_input(struct pipeline *pipeline, size_t more)
{
    return pipeline_move_input(pipeline, plan_growth(pipeline, more) - pipeline_unparsed(pipeline));
}

bool pipeline_add_input(struct pipeline *pipeline, struct slice bytes)
{
    if (pipeline_compact_input(pipeline) < bytes.size && !pipeline_grow_input(pipeline, bytes.size))
        return false;
    memcpy(pipeline->input + pipeline->end, bytes.data, bytes.size);
    pipeline->end += (uint32_t)bytes.size;
    return true;
}

bool pipeline_is_overfull(const struct pipeline *pipeline)
{
    const struct frontend *frontend = pipeline->worker->frontend;
    size_t held = pipeline_unparsed(pipeline);
    if (held <= INPUT_BEFORE_LOGIN) return false;
    if (pipeline_tokens(pipeline) && !pipeline->has_logged_in && !pipeline_protocol(pipeline)->is_http)
        return true;
    return held > MAX((size_t)frontend->limits.request_size,
                      BODY_EXPANSION * client_largest_body(&pipeline->client));
}

struct arena pipeline_pad_input(struct pipeline *pipeline)
{
    memset(pipeline->input + pipeline->end, 0, INPUT_PADDING);
    size_t tail = MIN(arena_round((size_t)pipeline->end + INPUT_PADDING), pipeline->capacity);
    return (struct arena){.next = pipeline->input + tail, .left = pipeline->capacity - tail};
}
