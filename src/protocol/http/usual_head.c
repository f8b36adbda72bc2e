#include "protocol/http/usual_head.h"

#include "base/vector.h"

#define LINE_END SLICE("\r\n")
#define UNUSUAL ((struct usual_head){0})

enum { DELETE = 0x7F, NO_LENGTH = -1 };

/* Bytes outside ASCII are negative, and so below a space. */
static vector mark_end_of_value(vector bytes)
{
    return (bytes < ' ') | (bytes == DELETE);
}

static vector mark_end_of_target(vector bytes)
{
    return (bytes <= ' ') | (bytes == DELETE);
}

static vector mark_end_of_name(vector bytes)
{
    vector is_letter = vector_up_to((vector)((unsigned_vector)(bytes | ('a' - 'A')) - 'a'), 'z' - 'a');
    vector is_digit = vector_up_to((vector)((unsigned_vector)bytes - '0'), '9' - '0');
    return ~(is_letter | is_digit | (bytes == '-'));
}

static ALWAYS_INLINE struct slice take_until(struct slice *rest, vector (*mark)(vector))
{
    struct slice taken = {rest->data, vector_span(*rest, mark)};
    *rest = slice_skip(*rest, taken.size);
    return taken;
}

static ALWAYS_INLINE bool take_text(struct slice *rest, struct slice text)
{
    if (!slice_starts_with(*rest, text)) return false;
    *rest = slice_skip(*rest, text.size);
    return true;
}

static bool take_request_line(struct slice *rest, struct http_request *request)
{
    if (take_text(rest, SLICE("POST ")))
        request->method = HTTP_POST;
    else if (take_text(rest, SLICE("GET ")))
        request->method = HTTP_GET;
    else
        return false;
    request->path = take_until(rest, mark_end_of_target);
    return slice_starts_with(request->path, SLICE("/")) && take_text(rest, SLICE(" HTTP/1.1\r\n"));
}

static bool take_header(struct slice *rest, struct http_header *header)
{
    header->name = take_until(rest, mark_end_of_name);
    if (header->name.size == 0 || !take_text(rest, SLICE(": "))) return false;
    struct slice value = header->value = take_until(rest, mark_end_of_value);
    return value.size && value.data[0] != ' ' && value.data[value.size - 1] != ' ' &&
           take_text(rest, LINE_END);
}

/* Goes through the headers to which llhttp gives a meaning. False if this one makes the head unusual. */
static bool note_framing(const struct http_header *header, int64_t *length)
{
    struct slice name = header->name, value = header->value;
    if (slice_equal(name, SLICE("Content-Length")) || slice_equal_nocase(name, SLICE("content-length")))
        return *length == NO_LENGTH && value.data[0] != '-' && slice_to_int(value, length);
    if (slice_equal_nocase(name, SLICE("connection"))) return slice_equal_nocase(value, SLICE("keep-alive"));
    return !slice_equal_nocase(name, SLICE("transfer-encoding")) &&
           !slice_equal_nocase(name, SLICE("proxy-connection")) &&
           !slice_equal_nocase(name, SLICE("upgrade"));
}

struct usual_head usual_head_read(struct slice input, struct http_request *request)
{
    struct slice rest = input;
    int64_t length = NO_LENGTH;
    http_request_clear(request);
    if (!take_request_line(&rest, request)) return UNUSUAL;
    while (!take_text(&rest, LINE_END)) {
        if (request->header_count == HTTP_HEADERS_MAX) return UNUSUAL;
        struct http_header *header = &request->headers[request->header_count++];
        if (!take_header(&rest, header) || !note_framing(header, &length)) return UNUSUAL;
    }
    request->keep_alive = true;
    return (struct usual_head){input.size - rest.size, (size_t)MAX(length, 0)};
}
