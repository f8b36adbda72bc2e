/* reader.h: finds one whole HTTP request at the start of a connection's input.
 *
 * It is strict wherever two readers could disagree on where a request ends: lines end in CRLF, headers are
 * never folded, and a body has one length or is chunked. Time is linear however the bytes are split. */
#ifndef PROTOCOL_HTTP_READER_H
#define PROTOCOL_HTTP_READER_H

#include <llhttp.h>

#include "base/slice.h"
#include "base/util.h"

enum { HTTP_HEAD_MAX = 256 << 10, HTTP_HEADERS_MAX = 100 };

/* Headers that we act on. Only traceparent may be repeated. */
enum http_field {
    FIELD_AUTHORIZATION,
    FIELD_CONTENT_ENCODING,
    FIELD_EXPECT,
    FIELD_HOST,
    FIELD_ORIGIN,
    FIELD_REFERER,
    FIELD_SEC_FETCH_SITE,
    FIELD_TRACEPARENT,
    FIELD_TRANSFER_ENCODING,
    FIELD_X_AMZ_TARGET,
    FIELD_X_AMZN_TRACE_ID,
    FIELD_COUNT
};

struct http_header {
    struct slice name, value;
};

/* Its slices point into the input, which is writable. Nothing has been percent-decoded. */
struct http_request {
    llhttp_method_t method;
    bool version_1_0, keep_alive;
    struct slice path, query, body;
    struct slice fields[FIELD_COUNT]; /* `data` is NULL for one that is absent. */
    size_t header_count;
    struct http_header headers[HTTP_HEADERS_MAX];
};

static inline void http_request_clear(struct http_request *request)
{
    memset(request, 0, offsetof(struct http_request, headers));
}

/* How far an unfinished request has been read. All zeros between requests. A connection's input is under 4
 * GiB. */
struct http_reader {
    uint32_t at;        /* Where to go on from. */
    uint32_t head_size; /* 0 until the head is whole. */
    uint32_t body_size; /* Of the chunks so far, which are packed together behind the head. */
    bool chunked, in_trailer;
};

struct http_progress {
    enum { READ_DONE, READ_MORE, READ_AWAITS_CONTINUE, READ_FAILED } outcome;
    size_t size;       /* When done, the bytes to consume. Otherwise the least input worth another call. */
    int status;        /* On failure, after which the connection must close. */
    const char *cause; /* Fixed text. */
};

/* `request` is filled in when the outcome is READ_DONE. */
struct http_progress http_read(struct http_reader *reader, char *input, size_t size, size_t body_max,
                               struct http_request *request);

/* The first header of that name, in any letter case. Its `data` is NULL if there is none. */
struct slice http_header_find(const struct http_request *request, struct slice name);

#endif
