#include "protocol/sqs/sigv4.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <time.h>

#include "base/hex.h"
#include "protocol/http/url.h"
#include "protocol/sqs/digest.h"
#include "protocol/sqs/params.h"

#define ALGORITHM "AWS4-HMAC-SHA256"
#define SKEW_MAX (15 * MINUTE_MS)

struct signed_request {
    struct http_call *call;
    struct slice credential, signed_headers, signature, date;
    struct slice scope; /* The credential less its key: day/region/sqs/aws4_request. */
    bool key_known;
};

static bool read_header(struct slice rest, struct signed_request *signed_request)
{
    if (!slice_equal(slice_cut(&rest, ' '), SLICE(ALGORITHM))) return false;
    while (rest.size) {
        struct slice value = slice_trim(slice_cut(&rest, ',')), name = slice_cut(&value, '=');
        if (slice_equal(name, SLICE("Credential"))) signed_request->credential = value;
        if (slice_equal(name, SLICE("SignedHeaders"))) signed_request->signed_headers = value;
        if (slice_equal(name, SLICE("Signature"))) signed_request->signature = value;
    }
    return true;
}

struct slice sigv4_region(struct slice authorization)
{
    if (!slice_starts_with(authorization, SLICE(ALGORITHM " "))) return (struct slice){0};
    /* Only the credential holds slashes. */
    slice_cut(&authorization, '/');
    slice_cut(&authorization, '/');
    return slice_cut(&authorization, '/');
}

static struct slice decoded_copy(struct client *client, struct slice text)
{
    struct slice copy = client_copy(client, text);
    url_decode_form(&copy);
    return copy;
}

static struct slice query_value(struct http_call *call, struct slice name)
{
    struct slice query = call->request->query;
    for (struct url_param param; url_next_param(&query, &param);)
        if (slice_equal(param.name, name)) return decoded_copy(call->client, param.value);
    return (struct slice){0};
}

static bool read_query(struct http_call *call, struct signed_request *signed_request)
{
    signed_request->credential = query_value(call, SLICE("X-Amz-Credential"));
    signed_request->signed_headers = query_value(call, SLICE("X-Amz-SignedHeaders"));
    signed_request->signature = query_value(call, SLICE("X-Amz-Signature"));
    signed_request->date = query_value(call, SLICE("X-Amz-Date"));
    return signed_request->signature.size;
}

static int compare_params(const void *a, const void *b)
{
    const struct url_param *first = a, *second = b;
    int order = slice_compare(first->name, second->name);
    return order ? order : slice_compare(first->value, second->value);
}

/* Re-encodes text in SigV4's canonical form. The end of `out` is used as scratch space. */
static struct slice canonical_encoding(struct client *client, struct slice text, struct buffer *out)
{
    size_t start = out->size;
    url_add_encoded(out, decoded_copy(client, text));
    text = client_copy(client, slice_skip(buffer_slice(out), start));
    out->size = start;
    return text;
}

static bool add_canonical_query(struct client *client, struct slice query, struct buffer *out)
{
    size_t count = 0;
    struct url_param param;
    for (struct slice rest = query; url_next_param(&rest, &param);) count++;
    struct url_param *params = count <= PARAMS_MAX ? client_alloc(client, count * sizeof *params) : NULL;
    if (!params) return false;
    for (count = 0; url_next_param(&query, &param);)
        if (!slice_equal(param.name, SLICE("X-Amz-Signature")))
            params[count++] = (struct url_param){canonical_encoding(client, param.name, out),
                                                 canonical_encoding(client, param.value, out)};
    qsort(params, count, sizeof *params, compare_params);
    for (size_t i = 0; i < count; i++) {
        if (i) buffer_add_char(out, '&');
        buffer_add(out, params[i].name);
        buffer_add_char(out, '=');
        buffer_add(out, params[i].value);
    }
    return true;
}

/* The path as it was sent, percent-encoded once more, without empty segments. */
static void add_canonical_path(struct slice path, struct buffer *out)
{
    for (size_t i = 0; i < path.size; i++) {
        if (path.data[i] != '/')
            url_add_encoded(out, (struct slice){path.data + i, 1});
        else if (i == 0 || path.data[i - 1] != '/')
            buffer_add_char(out, '/');
    }
}

static void add_canonical_header(const struct http_request *request, struct slice name, struct buffer *out)
{
    buffer_add(out, name);
    char joint = ':';
    for (const struct http_header *header = request->headers;
         header < request->headers + request->header_count; header++) {
        if (!slice_equal_nocase(header->name, name)) continue;
        buffer_add_char(out, joint);
        joint = ',';
        const char *value = header->value.data;
        for (size_t i = 0; i < header->value.size; i++)
            if (value[i] != ' ' || i == 0 || value[i - 1] != ' ') buffer_add_char(out, value[i]);
    }
    buffer_add_char(out, '\n');
}

static void add_sha256(struct slice bytes, struct buffer *out)
{
    char text[SHA256_TEXT_SIZE];
    format_sha256(bytes, text);
    buffer_add(out, (struct slice){text, sizeof text});
}

static bool add_canonical_request(const struct signed_request *signed_request, struct buffer *out)
{
    const struct http_request *request = signed_request->call->request;
    buffer_add(out, slice_of(llhttp_method_name(request->method)));
    buffer_add_char(out, '\n');
    add_canonical_path(request->path, out);
    buffer_add_char(out, '\n');
    if (!add_canonical_query(signed_request->call->client, request->query, out)) return false;
    buffer_add_char(out, '\n');
    for (struct slice names = signed_request->signed_headers; names.size;)
        add_canonical_header(request, slice_cut(&names, ';'), out);
    buffer_add_char(out, '\n');
    buffer_add(out, signed_request->signed_headers);
    buffer_add_char(out, '\n');
    add_sha256(request->body, out);
    return true;
}

static bool hmac(struct slice key, struct slice text, unsigned char digest[SHA256_DIGEST_LENGTH])
{
    return HMAC(EVP_sha256(), key.data, (int)key.size, (const unsigned char *)text.data, text.size, digest,
                NULL);
}

static bool sign(struct slice secret, struct slice scope, struct slice text, char signature[SHA256_TEXT_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    const struct slice chained = {(const char *)digest, sizeof digest};
    struct buffer first = {0};
    buffer_add(&first, SLICE("AWS4"));
    buffer_add(&first, secret);
    bool done = !first.failed && hmac(buffer_slice(&first), slice_cut(&scope, '/'), digest);
    buffer_free(&first);
    while (done && scope.size) done = hmac(chained, slice_cut(&scope, '/'), digest);
    if (!done || !hmac(chained, text, digest)) return false;
    hex_put(signature, digest, sizeof digest);
    return true;
}

static bool verify(struct slice secret, void *argument)
{
    struct signed_request *signed_request = argument;
    struct buffer canonical = {0}, text = {0};
    char expected[SHA256_TEXT_SIZE];
    signed_request->key_known = true;
    buffer_printf(&text, ALGORITHM "\n%.*s\n%.*s\n", SLICE_ARGS(signed_request->date),
                  SLICE_ARGS(signed_request->scope));
    bool valid = add_canonical_request(signed_request, &canonical);
    add_sha256(buffer_slice(&canonical), &text);
    valid = valid && sign(secret, signed_request->scope, buffer_slice(&text), expected) &&
            CRYPTO_memcmp(expected, signed_request->signature.data, sizeof expected) == 0;
    if (canonical.failed || text.failed) client_out_of_memory(signed_request->call->client);
    buffer_free(&canonical);
    buffer_free(&text);
    return valid && !signed_request->call->client->out_of_memory;
}

static bool is_recent(struct slice date)
{
    char text[sizeof "20270102T030405Z"] = "";
    struct tm parts = {0};
    if (date.size != sizeof text - 1) return false;
    memcpy(text, date.data, date.size);
    const char *end = strptime(text, "%Y%m%dT%H%M%SZ", &parts);
    return end && !*end && llabs(timegm(&parts) * SECOND_MS - clock_wall_ms()) <= SKEW_MAX;
}

/* Whether the signed headers include host and any x-amz-target. Their names must be strictly ascending, so
 * that a request cannot have one large header hashed many times. */
static bool has_required_headers(const struct signed_request *signed_request)
{
    bool host = false, target = !signed_request->call->request->fields[FIELD_X_AMZ_TARGET].data;
    struct slice names = signed_request->signed_headers, last = {0};
    for (size_t count = 0; names.size; count++) {
        struct slice name = slice_cut(&names, ';');
        if (count == HTTP_HEADERS_MAX || slice_compare(name, last) <= 0) return false;
        host |= slice_equal(name, SLICE("host"));
        target |= slice_equal(name, SLICE("x-amz-target"));
        last = name;
    }
    return host && target;
}

static bool scope_fits(const struct signed_request *signed_request)
{
    struct slice rest = signed_request->scope, day = slice_cut(&rest, '/');
    slice_cut(&rest, '/');
    return slice_equal(day, slice_prefix(signed_request->date, strlen("20270102"))) &&
           slice_equal(rest, SLICE("sqs/aws4_request"));
}

bool sigv4_login(struct http_call *call)
{
    if (client_is_logged_in(call->client)) return true;
    struct signed_request signed_request = {.call = call,
                                            .date = http_header_find(call->request, SLICE("x-amz-date"))};
    call->need = NEED_NOTHING; /* Otherwise the connection's general refusal would replace these errors. */
    if (!read_header(call->request->fields[FIELD_AUTHORIZATION], &signed_request) &&
        !read_query(call, &signed_request))
        return http_reject(call, 403, "MissingAuthenticationToken",
                           "this server needs a signed request or a valid token");
    signed_request.scope = signed_request.credential;
    struct slice key = slice_cut(&signed_request.scope, '/');
    if (signed_request.signature.size != SHA256_TEXT_SIZE || !scope_fits(&signed_request) ||
        !has_required_headers(&signed_request))
        return http_reject(call, 400, "IncompleteSignature",
                           "a signature needs X-Amz-Date, a scope for sqs on that day, and host and any "
                           "x-amz-target among its sorted headers");
    if (!is_recent(signed_request.date))
        return http_reject(call, 400, "RequestExpired",
                           "X-Amz-Date is more than 15 minutes from the server's clock");
    if (client_login_signed(call->client, key, verify, &signed_request)) return true;
    return signed_request.key_known
               ? http_reject(call, 403, "SignatureDoesNotMatch",
                             "the signature does not match the token's secret")
               : http_reject(call, 403, "InvalidClientTokenId", "no token is named '%.*s'", HTTP_QUOTE(key));
}
