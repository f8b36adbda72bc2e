/* config_options.c: every setting of the server. Flags, variables, the file and the help all come from here.
 */
#include "base/clock.h"
#include "server/config.h"

#define AT(field) .offset = offsetof(struct config, field)
#define ROW(field, kind, what) .name = #field, AT(field), .type = OPTION_##kind, .hint = (what)
#define QUEUE_LIMIT(called, field, kind, what)                                                               \
    .name = (called), AT(limits.field), .type = OPTION_##kind, .hint = (what), .least = 1,                   \
    .most = INT64_MAX, .live = true

const struct config_option config_options[] = {
    {ROW(config, TEXT, "FILE"), .help = "The settings file"},
    {ROW(data, TEXT, "DIR"), .initial = "./saker-data", .help = "The folder for the journal"},
    {ROW(store, TEXT, "URL"), .help = "Keep the journal in this Valkey or Redis, in place of a folder"},
    {ROW(sync, SYNC, "always|none|TIME"), .initial = "always", .least = 1, .most = HOUR_MS,
     .help = "Sync before each reply, never, or this often"},
    {ROW(memcache, ADDRESS, "ADDR"), .initial = "127.0.0.1:22133",
     .help = "Where to serve memcache and Kestrel clients"},
    {ROW(http, ADDRESS, "ADDR"), .initial = "127.0.0.1:8080", .help = "Where to serve HTTP"},
    {ROW(resp, ADDRESS, "ADDR"), .initial = "127.0.0.1:6380", .help = "Where to serve Redis clients"},
    {ROW(beanstalk, ADDRESS, "ADDR"), .initial = "off", .help = "Where to serve beanstalkd clients"},
    {ROW(threads, COUNT, "N"), .initial = "0", .most = 64, .help = "Worker threads; 0 is half of the cores"},
    {ROW(memory, SIZE, "SIZE"), .initial = "64MiB", .least = 64 * KIB, .most = INT64_MAX,
     .help = "Memory for messages; the rest of a backlog stays on disk"},
    {ROW(segment_size, SIZE, "SIZE"), .initial = "16MiB", .least = 256 * KIB, .most = GIB,
     .help = "The size of one file of the journal"},

    {ROW(token_file, TEXT, "FILE"), .live = true, .help = "Tokens that clients must present"},
    {ROW(token, TEXT, "SECRET"), .live = true, .secret = true, .help = "One token with every right"},
    {ROW(no_auth, SWITCH, NULL), .initial = "false", .help = "Serve beyond loopback without tokens"},
    {ROW(beanstalk_no_auth, SWITCH, NULL), .initial = "false",
     .help = "Serve beanstalkd clients, which cannot log in, beside tokens or beyond loopback"},
    {ROW(tls_cert, TEXT, "FILE"), .live = true, .help = "A PEM certificate chain; turns TLS on"},
    {ROW(tls_key, TEXT, "FILE"), .live = true, .help = "Its key, if that is not in the same file"},
    {ROW(tls, TEXT, "LIST"), .help = "The listeners that use TLS, such as http,resp; all if not given"},
    {ROW(allowed_hosts, TEXT, "LIST"), .help = "Further Host names to accept on loopback without tokens"},
    {ROW(public_url, TEXT, "URL"), .help = "The start of SQS queue URLs; the request's Host if not given"},
    {ROW(encrypted_disk, SWITCH, NULL), .initial = "false",
     .help = "Declares that the disk is encrypted, for SQS's SSE attributes"},

    {ROW(max_connections, COUNT, "N"), .initial = "100000", .least = 1, .most = INT32_MAX, .live = true,
     .help = "Open connections, if the limit on open files allows"},
    {ROW(max_request_size, SIZE, "SIZE"), .initial = "64MiB", .least = 64 * KIB, .most = GIB, .live = true,
     .help = "Buffered input for one request"},
    {ROW(max_pipeline, COUNT, "N"), .initial = "4096", .least = 1, .most = 1000000, .live = true,
     .help = "One connection's requests that run at once; the rest follow"},
    {ROW(max_output, SIZE, "SIZE"), .initial = "32MiB", .least = 1, .most = GIB, .live = true,
     .help = "Unread replies at which a connection's requests pause"},
    {ROW(buffer_memory, SIZE, "SIZE"), .initial = "256MiB", .least = MIB, .most = INT64_MAX, .live = true,
     .help = "Buffered input and output over all connections"},
    {ROW(max_pending_puts, SIZE, "SIZE"), .initial = "8MiB", .least = 1, .most = INT64_MAX, .live = true,
     .help = "Puts awaiting their sync, past which producers are held back"},
    {ROW(request_timeout, DURATION, "TIME"), .initial = "1m", .least = 1, .most = DAY_MS, .live = true,
     .help = "Time to send a whole request, to log in, or to go on reading replies"},
    {ROW(peer_timeout, DURATION, "TIME"), .initial = "50s", .least = 2 * SECOND_MS, .most = HOUR_MS,
     .help = "A peer that has vanished is dropped after this"},
    {ROW(shutdown_timeout, DURATION, "TIME"), .initial = "5s", .most = HOUR_MS, .live = true,
     .help = "How long clients have to read their last replies"},
    {QUEUE_LIMIT("max_queues", queues, COUNT, "N"), .help = "The most queues"},
    {QUEUE_LIMIT("max_waiters", waiters, COUNT, "N"), .help = "The most requests that wait for a message"},
    {QUEUE_LIMIT("max_dedupe_keys", dedupe_keys, COUNT, "N"), .help = "The most dedupe keys remembered"},
    {QUEUE_LIMIT("max_memory_only", memory_only, SIZE, "SIZE"),
     .help = "Memory for messages in queues whose journal is off"},

    {ROW(log_level, CHOICE, "debug|info|warn|error|off"), .initial = "info", .live = true,
     .help = "The least that is logged"},
    {ROW(log_format, CHOICE, "text|json"), .initial = "text", .live = true, .help = "The form of a log line"},
    {ROW(slow_request, DURATION, "TIME"), .initial = "1s", .most = DAY_MS, .live = true,
     .help = "Log requests that take this long; 0 is never"},
    {ROW(metrics_queues, COUNT, "N"), .initial = "10000", .least = 1, .most = 1000000, .live = true,
     .help = "The most queues that /metrics lists"},
};
const size_t config_option_count = COUNT_OF(config_options);
