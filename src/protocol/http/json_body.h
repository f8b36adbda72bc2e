/* json_body.h: reads JSON from a request, within limits. */
#ifndef PROTOCOL_HTTP_JSON_BODY_H
#define PROTOCOL_HTTP_JSON_BODY_H

#include "base/json_tree.h"
#include "protocol/http/call.h"

enum { JSON_VALUES_MAX = 250000 };

/* Reads the object that the request's body holds. Its tree can be many times the size of the text, so the
 * caller frees `arena` before the request runs, and copies what it keeps. False once the call has been
 * rejected. */
MUST_CHECK bool json_body_parse(struct http_call *call, struct arena *arena, struct json_tree *object);

/* Rejects the call if `object` is not an object, or has a member that `names`, which ends in NULL, lacks. */
bool json_body_expect(struct http_call *call, const struct json_tree *object, const char *what,
                      const char *const *names);

#endif
