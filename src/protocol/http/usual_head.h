/* usual_head.h: reads a request's head in one pass, if it has the shape that nearly all have.
 *
 * llhttp takes five times as long, which is more than the store needs for a put. This shortcut refuses
 * nothing and forgives nothing: a head with anything out of the ordinary is left to llhttp, and
 * tests/protocol/test_http_reader.c checks that the two agree on the rest. The usual shape is
 *
 *   GET or POST, a target that begins with a slash, and HTTP/1.1
 *   Name: value      Letters, digits and hyphens; one space; printable ASCII with no space at either end
 *
 * with one Content-Length at most, and no header that changes the framing or ends the connection. */
#ifndef PROTOCOL_HTTP_USUAL_HEAD_H
#define PROTOCOL_HTTP_USUAL_HEAD_H

#include "protocol/http/reader.h"

struct usual_head {
    size_t size; /* 0 if the head is unusual or incomplete. */
    size_t content_length;
};

/* Fills in the request's method and headers, and gives it the whole target as its path. */
struct usual_head usual_head_read(struct slice input, struct http_request *request);

#endif
