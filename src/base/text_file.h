/* text_file.h: small text files that people write, read a line at a time however they were saved. */
#ifndef BASE_TEXT_FILE_H
#define BASE_TEXT_FILE_H

#include "base/buffer.h"
#include "base/error.h"

#define TEXT_FILE_MAX (64 * MIB)

/* Appends all that is left to read. Returns 0 or an errno value, which is EFBIG past `most` bytes. */
MUST_CHECK int read_to_end(int fd, struct buffer *bytes, size_t most);
/* Appends the whole file. The caller frees the buffer, whatever the outcome. */
MUST_CHECK bool text_file_read(const char *path, struct buffer *text, struct error *error);

struct lines {
    const char *source; /* For messages. */
    struct slice rest;
    unsigned number; /* Of the line last read, from 1. */
};

/* Skips a byte-order mark. Fails if the text is not UTF-8, or if a line other than a comment has a no-break
 * space, which looks like a separator but is not one. */
MUST_CHECK bool lines_open(struct lines *lines, const char *source, struct slice text, struct error *error);
/* The next line, trimmed; false at the end. Lines end in LF, CRLF or CR. */
bool lines_next(struct lines *lines, struct slice *line);
/* Puts the source and line number before the error's text. Returns false. */
bool lines_blame(const struct lines *lines, struct error *error);

#endif
