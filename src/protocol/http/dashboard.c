/* dashboard.c: serves the files of web/, which the build embeds. They hold no data, so they need no token:
 * the page gets everything that it shows from the native API. */
#include "protocol/http/apis.h"

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define SCRIPT "text/javascript; charset=utf-8"

/* Each file's path, its name in the build, and its type. */
#define FILES(X)                                                                                             \
    X("/", index_html, HTML)                                                                                 \
    X("/dashboard/app.js", app_js, SCRIPT)                                                                   \
    X("/dashboard/dygraph.min.js", dygraph_min_js, SCRIPT)                                                   \
    X("/dashboard/icon.svg", icon_svg, "image/svg+xml")                                                      \
    X("/dashboard/lib/address.js", address_js, SCRIPT)                                                       \
    X("/dashboard/lib/api.js", api_js, SCRIPT)                                                               \
    X("/dashboard/lib/chart.js", chart_js, SCRIPT)                                                           \
    X("/dashboard/lib/dialog.js", dialog_js, SCRIPT)                                                         \
    X("/dashboard/lib/dom.js", dom_js, SCRIPT)                                                               \
    X("/dashboard/lib/focus.js", focus_js, SCRIPT)                                                           \
    X("/dashboard/lib/form.js", form_js, SCRIPT)                                                             \
    X("/dashboard/lib/format.js", format_js, SCRIPT)                                                         \
    X("/dashboard/lib/keys.js", keys_js, SCRIPT)                                                             \
    X("/dashboard/lib/list.js", list_js, SCRIPT)                                                             \
    X("/dashboard/lib/poll.js", poll_js, SCRIPT)                                                             \
    X("/dashboard/lib/rates.js", rates_js, SCRIPT)                                                           \
    X("/dashboard/lib/table.js", table_js, SCRIPT)                                                           \
    X("/dashboard/lib/theme.js", theme_js, SCRIPT)                                                           \
    X("/dashboard/styles/base.css", base_css, CSS)                                                           \
    X("/dashboard/styles/controls.css", controls_css, CSS)                                                   \
    X("/dashboard/styles/views.css", views_css, CSS)                                                         \
    X("/dashboard/views/activity.js", activity_js, SCRIPT)                                                   \
    X("/dashboard/views/consequences.js", consequences_js, SCRIPT)                                           \
    X("/dashboard/views/groups.js", groups_js, SCRIPT)                                                       \
    X("/dashboard/views/health.js", health_js, SCRIPT)                                                       \
    X("/dashboard/views/listing.js", listing_js, SCRIPT)                                                     \
    X("/dashboard/views/message.js", message_js, SCRIPT)                                                     \
    X("/dashboard/views/message_columns.js", message_columns_js, SCRIPT)                                     \
    X("/dashboard/views/messages.js", messages_js, SCRIPT)                                                   \
    X("/dashboard/views/nodes.js", nodes_js, SCRIPT)                                                         \
    X("/dashboard/views/overview.js", overview_js, SCRIPT)                                                   \
    X("/dashboard/views/put.js", put_js, SCRIPT)                                                             \
    X("/dashboard/views/queue.js", queue_js, SCRIPT)                                                         \
    X("/dashboard/views/queue_field.js", queue_field_js, SCRIPT)                                             \
    X("/dashboard/views/redrive.js", redrive_js, SCRIPT)                                                     \
    X("/dashboard/views/redrive_tasks.js", redrive_tasks_js, SCRIPT)                                         \
    X("/dashboard/views/removal.js", removal_js, SCRIPT)                                                     \
    X("/dashboard/views/schedules.js", schedules_js, SCRIPT)                                                 \
    X("/dashboard/views/search.js", search_js, SCRIPT)                                                       \
    X("/dashboard/views/settings.js", settings_js, SCRIPT)                                                   \
    X("/dashboard/views/sign_in.js", sign_in_js, SCRIPT)                                                     \
    X("/dashboard/views/stages.js", stages_js, SCRIPT)                                                       \
    X("/dashboard/views/welcome.js", welcome_js, SCRIPT)

#define DECLARE(path, name, type) extern const struct slice embedded_##name;
FILES(DECLARE)

static const struct file {
    const char *path, *type;
    const struct slice *content;
} files[] = {
#define ROW(path, name, type) {path, type, &embedded_##name},
    FILES(ROW)};

/* The referrer policy is not no-referrer, under which browsers send "Origin: null" and guard.c refuses. */
#define SECURITY_HEADERS                                                                                     \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "     \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "                      \
    "require-trusted-types-for 'script'; trusted-types default\r\n"                                          \
    "Cross-Origin-Resource-Policy: same-origin\r\n"                                                          \
    "Referrer-Policy: same-origin\r\n"                                                                       \
    "X-Content-Type-Options: nosniff\r\n"

static const struct file *find(const struct http_request *request)
{
    for (const struct file *file = files; file < files + COUNT_OF(files); file++)
        if (slice_equal(request->path, slice_of(file->path))) return file;
    return NULL;
}

/* Anything else sent to / is a nettyqueue or httpsqs client's mistake, and gets their error. */
static bool matches(const struct http_request *request)
{
    bool reads = request->method == HTTP_GET || request->method == HTTP_HEAD;
    return reads && !request->query.size && find(request);
}

static void reply_file(struct client *client, struct request *request, const struct op *ops,
                       struct buffer *out)
{
    (void)client, (void)ops;
    const struct http_context *context = http_context_of(request);
    const struct file *file = &files[context->number];
    http_begin(out, context, 200, slice_of(file->type));
    buffer_add(out, SLICE(SECURITY_HEADERS));
    http_end(out, context, *file->content);
}

static void handle(struct http_call *call)
{
    call->context.number = (uint32_t)(find(call->request) - files);
    call->reply = reply_file;
}

const struct http_api dashboard_api = {matches, handle, native_write_error, .is_public = true};
