/* guard.h: authenticates HTTP requests, and protects against cross-site requests and DNS rebinding. */
#ifndef PROTOCOL_HTTP_GUARD_H
#define PROTOCOL_HTTP_GUARD_H

#include "protocol/http/call.h"

/* Rejects a request that a browser sends for another site. On a loopback server without tokens it also
 * rejects a Host that is not a loopback name, which is how DNS rebinding shows. */
bool guard_check_origin(struct http_call *call);

/* Logs in with the request's Bearer or Basic credentials, or else logs out. */
void guard_login(struct http_call *call);

#endif
