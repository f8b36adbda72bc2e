/* text.h: formats numbers for people, and makes untrusted text safe to print on a terminal. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include "base/buffer.h"

/* Returned by value, so that `human_count(n).text` can be an argument of printf. */
struct human_text {
    char text[32];
};

struct human_text human_count(int64_t count);    /* 1,234,567 */
struct human_text human_size(int64_t bytes);     /* 1.5 MiB */
struct human_text human_duration(int64_t ms);    /* 3m20s */
struct human_text human_messages(int64_t count); /* 1 message; 1,200 messages */

/* Adds the text with control characters and stray bytes escaped, so that it cannot steer a terminal. What
 * would pass `most_columns` gives way to "...". Returns the columns used. */
size_t text_add_printable(struct buffer *out, struct slice text, size_t most_columns);

struct terminal_size {
    size_t columns, rows;
};

/* Both are SIZE_MAX if the descriptor is not a terminal. */
struct terminal_size terminal_size(int fd);

#endif
