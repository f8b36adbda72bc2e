#include "store/engine/engine.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

enum { CLUSTER_SLOTS = 16384 };

struct word word_of(const char *format, ...)
{
    struct word word;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(word.text, sizeof word.text, format, arguments);
    va_end(arguments);
    return word;
}

struct slice reply_field(const redisReply *pairs, const char *name)
{
    size_t at = 0;
    while (at < reply_count(pairs) && !slice_equal(reply_text_at(pairs, at), slice_of(name))) at += 2;
    return reply_text_at(pairs, at + 1);
}

struct slice info_text(const redisReply *info, const char *name)
{
    for (struct slice rest = reply_text(info); rest.size;) {
        struct slice value = slice_trim(slice_cut(&rest, '\n'));
        if (slice_equal(slice_cut(&value, ':'), slice_of(name))) return value;
    }
    return SLICE("");
}

int64_t info_number(const redisReply *info, const char *name)
{
    int64_t number;
    return slice_to_int(info_text(info, name), &number) ? number : 0;
}

/* The XMODEM variant. */
unsigned crc16(struct slice bytes)
{
    unsigned crc = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        crc ^= (unsigned)(unsigned char)bytes.data[i] << 8;
        for (int bit = 0; bit < 8; bit++) crc = crc & 0x8000 ? (crc << 1) ^ 0x11021 : crc << 1;
    }
    return crc;
}

static unsigned tag_texts[SHARD_TAGS];

static unsigned slot_of(unsigned text)
{
    return crc16(NUMBER(text)) % CLUSTER_SLOTS;
}

/* Each is the lowest number whose slot falls in the tag's share of the slots. */
static void find_tag_texts(void)
{
    for (unsigned tag = 0; tag < SHARD_TAGS; tag++)
        while (slot_of(tag_texts[tag]) / (CLUSTER_SLOTS / SHARD_TAGS) != tag) tag_texts[tag]++;
}

unsigned tag_text(unsigned tag)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_tag_texts);
    return tag_texts[tag];
}

unsigned tag_slot(unsigned tag)
{
    return slot_of(tag_text(tag));
}
