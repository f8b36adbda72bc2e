/* apis.h: the APIs that share the HTTP port. */
#ifndef PROTOCOL_HTTP_APIS_H
#define PROTOCOL_HTTP_APIS_H

#include "protocol/http/call.h"

struct http_api {
    /* Whether the request is this API's. It changes nothing. */
    bool (*matches)(const struct http_request *request);
    void (*handle)(struct http_call *call);
    http_error_fn *write_error;
    /* It gives every client the same response and touches no queue, so it needs no token and skips the
     * cross-site check. */
    bool is_public;
};

extern const struct http_api native_api, health_api, httpsqs_api, dashboard_api;
/* SQS's JSON protocol, and its Query protocol, which answers in XML unless asked for JSON. */
extern const struct http_api sqs_json_api, sqs_query_api, sqs_query_json_api;
/* nettyqueue's three forms: /put/ and /get/, a `name` parameter on any path, and its error for every other
 * request. */
extern const struct http_api nettyqueue_path_api, nettyqueue_query_api, nettyqueue_fallback_api;

/* The native API's error format, also used by APIs that have none of their own. */
http_error_fn native_write_error;

#endif
