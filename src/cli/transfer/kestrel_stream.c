#include "cli/transfer/kestrel_stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/wire.h"
#include "cli/text.h"
#include "queue/settings.h"

enum { WINDOW_SIZE = 1 << 16, LONGEST_HEAD = 1 + 4 + 4 + 16 };

/* After the opcode: an id, then a block of a size, times, and the body. The size counts the times. */
static const struct layout {
    bool has_id;
    int32_t times_size; /* 0 for no block. */
} layouts[KESTREL_OP_COUNT] = {
    [KESTREL_APPEND_OLD] = {false, 4}, [KESTREL_APPEND] = {false, 16},
    [KESTREL_SET_COUNTER] = {true, 0}, [KESTREL_PUT_BACK] = {true, 0},
    [KESTREL_CONFIRM] = {true, 0},     [KESTREL_APPEND_OPEN] = {true, 16},
    [KESTREL_OPEN] = {true, 0},        [KESTREL_CONFIRM_APPEND] = {true, 16},
};

static bool open_file(struct kestrel_stream *stream, size_t file, struct error *error)
{
    if (stream->open_file == file + 1) return true;
    if (stream->open_file) close(stream->fd);
    stream->window.size = 0;
    stream->fd = openat(stream->folder, stream->files[file].name, O_RDONLY | O_CLOEXEC);
    stream->open_file = stream->fd < 0 ? 0 : file + 1;
    return stream->open_file || error_set_errno(error, errno, "cannot open %s", stream->files[file].name);
}

/* The bytes lie within the size that the file had when it was listed. */
static bool read_at(struct kestrel_stream *stream, size_t file, int64_t offset, int64_t size,
                    struct slice *bytes, struct error *error)
{
    struct buffer *window = &stream->window;
    const char *name = stream->files[file].name;
    if (!open_file(stream, file, error)) return false;
    if (offset < stream->window_offset || offset + size > stream->window_offset + (int64_t)window->size) {
        size_t wanted = (size_t)MAX(size, WINDOW_SIZE);
        window->size = 0;
        stream->window_offset = offset;
        if (!buffer_reserve(window, wanted)) return error_set(error, "out of memory");
        ssize_t got = pread(stream->fd, window->data, wanted, offset);
        if (got < 0) return error_set_errno(error, errno, "cannot read %s", name);
        if (got < size) return error_set(error, "%s has shrunk: stop Kestrel before importing", name);
        window->size = (size_t)got;
    }
    *bytes = slice_prefix(slice_skip(buffer_slice(window), (size_t)(offset - stream->window_offset)),
                          (size_t)size);
    return true;
}

static enum kestrel_step end_file(struct kestrel_stream *stream, enum kestrel_step step, const char *cause,
                                  struct error *error)
{
    const struct kestrel_file *file = &stream->files[stream->file];
    error_set(error, "%s: %s at byte %" PRId64 "; passing over its last %s", file->name, cause,
              stream->offset, human_size(file->size - stream->offset).text);
    stream->offset = file->size;
    return step;
}

enum kestrel_step kestrel_stream_next(struct kestrel_stream *stream, struct kestrel_record *record,
                                      struct error *error)
{
    for (; stream->file < stream->file_count && stream->offset == stream->files[stream->file].size;
         stream->file++)
        stream->offset = 0;
    if (stream->file == stream->file_count) return KESTREL_END;
    int64_t left = stream->files[stream->file].size - stream->offset;
    struct slice head = {0};
    if (!read_at(stream, stream->file, stream->offset, MIN(left, LONGEST_HEAD), &head, error))
        return KESTREL_FAILED;

    struct wire in = {.rest = head};
    unsigned char op = (unsigned char)wire_get_bytes(&in, 1).data[0];
    if (op >= KESTREL_OP_COUNT) return end_file(stream, KESTREL_DAMAGED, "an unknown kind of record", error);
    const struct layout *layout = &layouts[op];
    *record = (struct kestrel_record){.op = op, .appends = layout->times_size > 0, .item.file = stream->file};
    if (layout->has_id) record->id = (int32_t)wire_get_32(&in);
    struct kestrel_item *item = &record->item;
    if (record->appends) item->size = (int64_t)(int32_t)wire_get_32(&in) - layout->times_size;
    if (!in.failed && item->size < 0)
        return end_file(stream, KESTREL_DAMAGED, "a record with an impossible size", error);
    if (op == KESTREL_APPEND_OLD) {
        item->expires_at = (int32_t)wire_get_32(&in) * SECOND_MS;
    } else if (record->appends) {
        wire_get_64(&in); /* When it was added, which a put cannot say. */
        item->expires_at = (int64_t)wire_get_64(&in);
    }
    int64_t head_size = (int64_t)(head.size - in.rest.size);
    /* No crash explains a size beyond any message's, so there it is the size that is wrong. */
    if (in.failed || item->size > left - head_size)
        return end_file(stream, item->size > MESSAGE_SIZE_CEILING ? KESTREL_DAMAGED : KESTREL_TORN,
                        "a record is cut short", error);
    item->offset = stream->offset + head_size;
    stream->offset = item->offset + item->size;
    return KESTREL_RECORD;
}

bool kestrel_stream_body(struct kestrel_stream *stream, const struct kestrel_item *item, struct slice *body,
                         struct error *error)
{
    if (item->size <= MESSAGE_SIZE_CEILING)
        return read_at(stream, item->file, item->offset, item->size, body, error);
    return error_set(error, "%s: the item at byte %" PRId64 " is over %s, the largest possible message",
                     stream->files[item->file].name, item->offset, human_size(MESSAGE_SIZE_CEILING).text);
}

void kestrel_stream_close(struct kestrel_stream *stream)
{
    if (stream->open_file) close(stream->fd);
    buffer_free(&stream->window);
}
