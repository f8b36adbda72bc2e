/* reader.c: llhttp parses the head, unless that is a usual one (usual_head.h). Line ends and chunks are
 * checked here, since before version 9 llhttp lets through bare CR and LF, folded headers, and chunks that do
 * not end in CRLF. */
#include "protocol/http/reader.h"

#include "base/hex.h"
#include "base/vector.h"
#include "protocol/http/usual_head.h"

enum { CHUNK_LINE_MAX = 8 << 10 };

static struct http_progress failed(int status, const char *cause)
{
    return (struct http_progress){.outcome = READ_FAILED, .status = status, .cause = cause};
}

static struct http_progress more(size_t size)
{
    return (struct http_progress){.outcome = READ_MORE, .size = size};
}

static struct http_progress done(size_t size)
{
    return (struct http_progress){.outcome = READ_DONE, .size = size};
}

static struct http_progress body_too_large(void)
{
    return failed(413, "the request's body is too large");
}

static int on_url(llhttp_t *parser, const char *at, size_t size)
{
    struct http_request *request = parser->data;
    if (!request->path.data) request->path.data = at;
    request->path.size = (size_t)(at + size - request->path.data);
    return HPE_OK;
}

static int on_header_name(llhttp_t *parser, const char *at, size_t size)
{
    struct http_request *request = parser->data;
    if (request->header_count == HTTP_HEADERS_MAX) return HPE_USER;
    request->headers[request->header_count++] = (struct http_header){{at, size}, {at, 0}};
    return HPE_OK;
}

static int on_header_value(llhttp_t *parser, const char *at, size_t size)
{
    struct http_request *request = parser->data;
    if (request->header_count == 0) return HPE_INVALID_HEADER_TOKEN;
    while (size && (at[size - 1] == ' ' || at[size - 1] == '\t')) size--;
    request->headers[request->header_count - 1].value = (struct slice){at, size};
    return HPE_OK;
}

static int on_head_end(llhttp_t *parser)
{
    (void)parser;
    return HPE_PAUSED;
}

static vector mark_controls(vector bytes)
{
    return vector_up_to(bytes, ' ' - 1);
}

static vector mark_spaces_and_controls(vector bytes)
{
    return vector_up_to(bytes, ' ');
}

/* The part of the URL that llhttp need not see. It takes a step for each byte of a URL, which can be most of
 * the cost of a put by /put/. The part runs from after the first slash to the first space or control
 * character, less one byte, which is left for llhttp to end the URL on. */
static struct slice plain_target(struct slice head)
{
    size_t method_size = vector_span(head, mark_spaces_and_controls);
    struct slice rest = slice_skip(head, method_size);
    if (!slice_starts_with(rest, SLICE(" /"))) return slice_prefix(head, 0);
    rest = slice_skip(rest, 2);
    size_t size = vector_span(rest, mark_spaces_and_controls);
    return slice_prefix(rest, size ? size - 1 : 0);
}

/* Parses a head, or the start of one. Only the URL may reach the callbacks in pieces. */
static llhttp_errno_t run_parser(llhttp_t *parser, struct slice head, struct http_request *request)
{
    static const llhttp_settings_t callbacks = {.on_url = on_url,
                                                .on_header_field = on_header_name,
                                                .on_header_value = on_header_value,
                                                .on_headers_complete = on_head_end};
    http_request_clear(request);
    llhttp_init(parser, HTTP_REQUEST, &callbacks);
    parser->data = request;
    struct slice skipped = plain_target(head);
    if (skipped.size) {
        size_t before = (size_t)(skipped.data - head.data);
        llhttp_errno_t result = llhttp_execute(parser, head.data, before);
        if (result != HPE_OK) return result;
        head = slice_skip(head, before + skipped.size);
    }
    return llhttp_execute(parser, head.data, head.size);
}

COLD static struct http_progress parser_failed(const llhttp_t *parser, llhttp_errno_t result)
{
    if (result == HPE_USER) return failed(431, "the request has more than 100 headers");
    if (result == HPE_INVALID_METHOD)
        return failed(400, "this port speaks plain HTTP/1.1, and that is no request");
    return failed(400, result == HPE_OK ? "the request line is malformed" : llhttp_get_error_reason(parser));
}

/* FIELD_COUNT for a header that we do not act on. */
static enum http_field field_named(struct slice name)
{
    static const struct slice names[FIELD_COUNT] = {
        [FIELD_AUTHORIZATION] = SLICE_INIT("authorization"),
        [FIELD_CONTENT_ENCODING] = SLICE_INIT("content-encoding"),
        [FIELD_EXPECT] = SLICE_INIT("expect"),
        [FIELD_HOST] = SLICE_INIT("host"),
        [FIELD_ORIGIN] = SLICE_INIT("origin"),
        [FIELD_REFERER] = SLICE_INIT("referer"),
        [FIELD_SEC_FETCH_SITE] = SLICE_INIT("sec-fetch-site"),
        [FIELD_TRACEPARENT] = SLICE_INIT("traceparent"),
        [FIELD_TRANSFER_ENCODING] = SLICE_INIT("transfer-encoding"),
        [FIELD_X_AMZ_TARGET] = SLICE_INIT("x-amz-target"),
        [FIELD_X_AMZN_TRACE_ID] = SLICE_INIT("x-amzn-trace-id"),
    };
#pragma GCC unroll 16
    for (enum http_field field = 0; field < FIELD_COUNT; field++)
        if (name.size == names[field].size && (name.data[0] | ('a' - 'A')) == names[field].data[0] &&
            slice_equal_nocase(name, names[field]))
            return field;
    return FIELD_COUNT;
}

/* Returns what is wrong, or NULL. */
static const char *find_fields(struct http_request *request)
{
    for (size_t i = 0; i < request->header_count; i++) {
        const struct http_header *header = &request->headers[i];
        enum http_field field = field_named(header->name);
        if (field == FIELD_COUNT) continue;
        if (!request->fields[field].data)
            request->fields[field] = header->value;
        else if (field != FIELD_TRACEPARENT)
            return "a header that may stand only once is repeated";
    }
    return NULL;
}

static void split_target(struct http_request *request)
{
    struct slice target = request->path;
    request->path = slice_cut(&target, '?');
    request->query = target;
    if (slice_starts_with(request->path, SLICE("/"))) return;

    /* In the absolute form, which proxies send, the target's host outranks the header. */
    struct slice rest = request->path;
    slice_cut(&rest, '/');
    if (!slice_starts_with(rest, SLICE("/"))) return;
    rest = slice_skip(rest, 1);
    struct slice after_host = rest;
    request->fields[FIELD_HOST] = slice_cut(&after_host, '/');
    rest = slice_skip(rest, request->fields[FIELD_HOST].size);
    request->path = rest.size ? rest : SLICE("/");
}

/* Interprets a head that has been parsed. With READ_DONE, `size` is the length of its body. */
static struct http_progress accept_head(struct http_request *request, size_t content_length, size_t body_max)
{
    const char *fault = find_fields(request);
    if (fault) return failed(400, fault);
    split_target(request);

    struct slice coding = request->fields[FIELD_TRANSFER_ENCODING];
    if (coding.data && (request->version_1_0 || http_header_find(request, SLICE("content-length")).data))
        return failed(400, "Transfer-Encoding needs HTTP/1.1, and cannot stand with Content-Length");
    if (coding.data && !slice_equal_nocase(coding, SLICE("chunked")))
        return failed(501, "the only transfer coding understood is chunked");
    coding = request->fields[FIELD_CONTENT_ENCODING];
    if (coding.size && !slice_equal_nocase(coding, SLICE("identity")))
        return failed(415, "Content-Encoding is not supported: send the body as it is to be stored");
    return content_length > body_max ? body_too_large() : done(content_length);
}

/* Parses a whole head, and accepts it. */
static NOINLINE struct http_progress parse_head(struct slice head, size_t body_max,
                                                struct http_request *request)
{
    llhttp_t parser;
    llhttp_errno_t result = run_parser(&parser, head, request);
    if (result != HPE_PAUSED) return parser_failed(&parser, result);
    if (parser.http_major != 1) return failed(505, "only HTTP/1.0 and HTTP/1.1 are spoken here");
    for (size_t i = 0; i < request->header_count; i++)
        if (memchr(request->headers[i].name.data, ' ', request->headers[i].name.size))
            return failed(400, "a header's name holds a space");
    request->method = parser.method;
    request->version_1_0 = parser.http_minor == 0;
    request->keep_alive = llhttp_should_keep_alive(&parser) && parser.method != HTTP_CONNECT;
    return accept_head(request, parser.content_length, body_max);
}

/* Checks the lines that have come since the last call, and sets `head_size` at the empty one. */
static const char *scan_head(struct http_reader *reader, struct slice input)
{
    const struct slice head_end = SLICE("\r\n\r\n");
    for (;; reader->at++) {
        reader->at += vector_span(slice_skip(input, reader->at), mark_controls);
        struct slice rest = slice_skip(input, reader->at);
        if (slice_starts_with(rest, head_end)) {
            reader->head_size = reader->at += head_end.size;
            return NULL;
        }
        if (rest.size < head_end.size && slice_starts_with(head_end, rest)) return NULL;
        if (rest.data[0] == '\n') return "a line must end in CR LF, not in LF alone";
        if (rest.data[0] != '\r') continue;
        if (rest.data[1] != '\n') return "a CR must be followed by LF";
        if (rest.data[2] == ' ' || rest.data[2] == '\t') return "a header must not be folded";
        if (rest.data[2] == ':') return "a header has no name";
        reader->at++;
    }
}

/* Finds the next line of chunk framing. With READ_DONE, `size` is its length without the CRLF. */
static struct http_progress read_chunk_line(struct slice rest, size_t size)
{
    for (size_t i = 0; i + 1 < rest.size; i++) {
        unsigned char byte = (unsigned char)rest.data[i];
        if (byte == '\r' && rest.data[i + 1] == '\n') return done(i);
        if ((byte < ' ' && byte != '\t') || i == CHUNK_LINE_MAX)
            return failed(400, "a chunk's line is malformed");
    }
    return more(size + 1);
}

COLD static struct http_progress read_chunks(struct http_reader *reader, char *input, size_t size,
                                             size_t body_max)
{
    for (;;) {
        struct slice rest = {input + reader->at, size - reader->at};
        struct http_progress line = read_chunk_line(rest, size);
        if (line.outcome != READ_DONE) return line;
        size_t data_at = reader->at + line.size + 2;
        if (data_at - reader->head_size > 2 * body_max) return body_too_large();
        if (reader->in_trailer) {
            reader->at = data_at;
            if (line.size == 0) return done(data_at);
            continue;
        }

        size_t length = 0, digits = 0;
        for (int digit; (digit = hex_value(rest.data[digits])) >= 0; digits++) {
            length = length * 16 + (size_t)digit;
            if (length > body_max - reader->body_size) return body_too_large();
        }
        if (digits == 0 || (digits < line.size && rest.data[digits] != ';'))
            return failed(400, "a chunk's size is malformed");
        if (length == 0) {
            reader->in_trailer = true;
            reader->at = data_at;
            continue;
        }
        if (size < data_at + length + 2) return more(data_at + length + 2);
        if (memcmp(input + data_at + length, "\r\n", 2) != 0) return failed(400, "a chunk must end in CR LF");
        memmove(input + reader->head_size + reader->body_size, input + data_at, length);
        reader->body_size += length;
        reader->at = data_at + length + 2;
    }
}

/* The outcome for a head that is malformed or incomplete. */
COLD static struct http_progress head_unfinished(struct slice input, bool first_look, const char *fault,
                                                 struct http_request *request)
{
    if (first_look) {
        /* A client of another protocol would wait for ever for the empty line. */
        llhttp_t parser;
        llhttp_errno_t result = run_parser(&parser, input, request);
        if (result == HPE_INVALID_METHOD) return parser_failed(&parser, result);
    }
    if (fault) return failed(400, fault);
    if (input.size < HTTP_HEAD_MAX) return more(input.size + 1);
    return memchr(input.data, '\n', input.size) ? failed(431, "the request's head is larger than 256 KiB")
                                                : failed(414, "the URL is longer than 256 KiB: send a body");
}

/* Returns READ_DONE once the head is whole. */
static struct http_progress read_head(struct http_reader *reader, struct slice input, size_t body_max,
                                      struct http_request *request)
{
    bool first_look = reader->at == 0;
    struct usual_head usual = first_look ? usual_head_read(input, request) : (struct usual_head){0};
    reader->head_size = (uint32_t)usual.size;
    reader->at += reader->head_size;
    const char *fault = usual.size ? NULL : scan_head(reader, input);
    if (!reader->head_size) return head_unfinished(input, first_look, fault, request);
    struct http_progress head = usual.size
                                    ? accept_head(request, usual.content_length, body_max)
                                    : parse_head(slice_prefix(input, reader->head_size), body_max, request);
    if (head.outcome != READ_DONE) return head;
    reader->chunked = request->fields[FIELD_TRANSFER_ENCODING].data != NULL;
    reader->body_size = reader->chunked ? 0 : head.size;
    return head;
}

/* The input may have moved since the head was parsed. */
COLD static void parse_head_again(struct slice head, struct http_request *request)
{
    parse_head(head, SIZE_MAX, request);
}

struct http_progress http_read(struct http_reader *reader, char *input, size_t size, size_t body_max,
                               struct http_request *request)
{
    bool new_head = reader->head_size == 0;
    struct http_progress progress;
    struct slice start = {input, MIN(size, HTTP_HEAD_MAX)};
    if (new_head && (progress = read_head(reader, start, body_max, request)).outcome != READ_DONE)
        return progress;

    size_t whole = reader->head_size + reader->body_size;
    if (reader->chunked)
        progress =
            reader->body_size > body_max ? body_too_large() : read_chunks(reader, input, size, body_max);
    else
        progress = size < whole ? more(whole) : done(whole);
    if (progress.outcome == READ_MORE && new_head && !request->version_1_0 &&
        slice_equal_nocase(request->fields[FIELD_EXPECT], SLICE("100-continue")))
        progress.outcome = READ_AWAITS_CONTINUE;
    if (progress.outcome != READ_DONE) return progress;

    if (!new_head) parse_head_again((struct slice){input, reader->head_size}, request);
    request->body = (struct slice){input + reader->head_size, reader->body_size};
    *reader = (struct http_reader){0};
    return progress;
}

struct slice http_header_find(const struct http_request *request, struct slice name)
{
    for (const struct http_header *header = request->headers;
         header < request->headers + request->header_count; header++)
        if (header->name.size == name.size && slice_equal_nocase(header->name, name)) return header->value;
    return (struct slice){0};
}
