#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { SMALLEST_CAPACITY = 64 };

char *buffer_grow(struct buffer *buffer, size_t more)
{
    size_t capacity = MAX(MAX(buffer->capacity * 2, buffer->size + more + 1), SMALLEST_CAPACITY);
    char *data = more < SIZE_MAX / 4 ? realloc(buffer->data, capacity) : NULL;
    if (!data) {
        buffer->failed = true;
        return NULL;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return data + buffer->size;
}

char *put_long_decimal(char *at, uint64_t value)
{
    char digits[DECIMAL_ROOM];
    size_t first = sizeof digits;
    do digits[--first] = (char)('0' + value % 10);
    while (value /= 10);
    return put_slice(at, (struct slice){digits + first, sizeof digits - first});
}

void buffer_add_int(struct buffer *buffer, int64_t value)
{
    char *at = buffer_reserve(buffer, 1 + DECIMAL_ROOM);
    if (!at) return;
    if (value < 0) *at++ = '-';
    buffer_commit(buffer, put_decimal(at, value < 0 ? -(uint64_t)value : (uint64_t)value));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 0;;) {
        char *end = buffer_reserve(buffer, room);
        if (!end) return;
        va_list args;
        va_start(args, format);
        room = (size_t)vsnprintf(end, buffer->capacity - buffer->size, format, args);
        va_end(args);
        if (room < buffer->capacity - buffer->size) {
            buffer->size += room;
            return;
        }
    }
}

void buffer_consume(struct buffer *buffer, size_t count)
{
    buffer->size -= count;
    if (count && buffer->size) memmove(buffer->data, buffer->data + count, buffer->size);
}

void buffer_trim(struct buffer *buffer)
{
    char *data = realloc(buffer->data, buffer->size + 1);
    if (!data) return;
    buffer->data = data;
    buffer->capacity = buffer->size + 1;
}

void buffer_align(struct buffer *buffer, size_t alignment)
{
    void *data;
    if ((uintptr_t)buffer->data % alignment == 0 || posix_memalign(&data, alignment, buffer->capacity) != 0)
        return;
    memcpy(data, buffer->data, buffer->size);
    free(buffer->data);
    buffer->data = data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
