#include "server/server.h"

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

#include "base/log.h"
#include "base/signals.h"
#include "server/supervisor.h"
#include "store/engine/engine_store.h"
#include "store/engine/partitions.h"

/* Descriptors kept back for a reload's files, the service manager's socket, and a connection that is being
 * refused. */
enum { SPARE_DESCRIPTORS = 4 };

static bool tidy_public_url(char *url, struct error *error)
{
    if (!url) return true;
    size_t size = strlen(url);
    while (size && url[size - 1] == '/') url[--size] = '\0';
    bool has_scheme = slice_starts_with(slice_of(url), SLICE("http://")) ||
                      slice_starts_with(slice_of(url), SLICE("https://"));
    return (has_scheme && !strpbrk(url, " \t\"<>&\\?#")) ||
           error_set(error, "public_url must be a plain URL such as https://queues.example.com");
}

/* Reads and checks everything that the settings name. It opens nothing. */
static bool prepare(struct server *server, struct credentials *credentials, struct error *error)
{
    frontend_init(&server->frontend);
    listeners_init(&server->listeners, &server->frontend);
    if (!config_load(&server->config, server->flag_count, server->flags, error)) return false;
    setup_logging(&server->config);
    server->frontend.service.allowed_hosts = server->config.allowed_hosts;
    server->frontend.service.public_url = server->config.public_url;
    server->frontend.service.disk_is_encrypted = server->config.encrypted_disk;
    if (server->config.store && !engine_url_parse(slice_of(server->config.store), &server->engine, error))
        return false;
    return partitions_suit(server->config.book, (unsigned)server->engine.partitions, error) &&
           tidy_public_url(server->config.public_url, error) &&
           listeners_plan(&server->listeners, &server->config, error) &&
           setup_load_credentials(server, &server->config, credentials, error);
}

static void log_for_runtime(void *argument, saker_log_level level, const char *line)
{
    (void)argument;
    static const enum log_level levels[] = {[SAKER_LOG_INFO] = LOG_LEVEL_DEBUG,
                                            [SAKER_LOG_WARNING] = LOG_LEVEL_WARN,
                                            [SAKER_LOG_ERROR] = LOG_LEVEL_ERROR};
    log_write(levels[level], "%s", line);
}

/* By default half the cores. The other half run the store's stages and the kernel's network work. */
static unsigned count_workers(const struct config *config)
{
    if (config->threads) return (unsigned)config->threads;
    return MIN(MAX(uv_available_parallelism() / 2, 1), SAKER_MAX_WORKERS);
}

static bool start_runtime(struct server *server, struct error *error)
{
    struct frontend *frontend = &server->frontend;
    /* Shutdown limits only the time that clients get. The store takes as long as its last sync does. */
    saker_runtime_options options = {
        .workers = count_workers(&server->config), .phase_timeout_ms = -1, .log = log_for_runtime};
    saker_status status = saker_runtime_create(&options, &frontend->service.runtime);
    if (status == SAKER_OK) status = admission_open(&frontend->admission, frontend->service.runtime);
    if (status == SAKER_OK)
        status = frontend_add_workers(frontend, saker_worker_count(frontend->service.runtime));
    return status == SAKER_OK || error_set(error, "cannot start: %s", saker_strerror(status));
}

static int64_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit highest = {limit.rlim_max, limit.rlim_max};
    return (int64_t)MIN(setrlimit(RLIMIT_NOFILE, &highest) == 0 ? limit.rlim_max : limit.rlim_cur, INT32_MAX);
}

/* Works out how many descriptors connections may use, so that the store can always open its next file. */
static bool budget_descriptors(struct server *server, int64_t limit, struct error *error)
{
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files) return error_set_errno(error, errno, "cannot count the open files in /proc/self/fd");
    int64_t used = SPARE_DESCRIPTORS;
    used += server->config.store ? engine_store_descriptors(&server->engine) : LOCAL_STORE_DESCRIPTORS;
    while (readdir(open_files)) used++;
    closedir(open_files);
    server->descriptors = limit - used;
    return server->descriptors > 0 ||
           error_set(error, "a limit of %lld open files leaves none for connections; raise it above %lld",
                     (long long)limit, (long long)used);
}

static bool open_store(struct server *server, struct error *error)
{
    struct config *config = &server->config;
    saker_runtime *runtime = server->frontend.service.runtime;
    struct local_store_options options = {.folder = config->data,
                                          .sync_ms = config->sync,
                                          .memory = config->memory,
                                          .segment_size = config->segment_size};
    server->frontend.service.store =
        config->store ? engine_store_open(runtime, &server->engine, &options, config->book, error)
                      : local_store_open(runtime, &options, config->book, error);
    config->book = NULL;
    return server->frontend.service.store != NULL;
}

/* Routes signals to a signalfd, where they wait until the supervisor reads them, even during recovery. */
static int catch_signals(struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size then looks like a full disk. */
    return signals_catch(SIGHUP, error);
}

/* Left alone, glibc raises these thresholds to 32 and 64 MiB once a large block has been freed. Each thread's
 * heap then keeps that much of old requests and replies, on top of buffer_memory. The workers share
 * one allowance, though each keeps enough to serve a message of the default largest size without new pages.
 */
static void limit_retained_memory(unsigned workers)
{
    enum { THRESHOLD = 8 << 20, LEAST_PER_WORKER = 2 << 20 };
    mallopt(M_MMAP_THRESHOLD, THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, (int)MAX(THRESHOLD / workers, LEAST_PER_WORKER));
}

static bool serve(struct server *server, struct credentials *credentials)
{
    struct error error;
    umask(S_IRWXG | S_IRWXO);
    limit_retained_memory(count_workers(&server->config));
    int64_t descriptor_limit = raise_descriptor_limit();
    int signal_fd = catch_signals(&error);
    bool started = signal_fd >= 0 &&
                   listeners_bind(&server->listeners, server->config.peer_timeout, &error) &&
                   start_runtime(server, &error) && budget_descriptors(server, descriptor_limit, &error) &&
                   open_store(server, &error) && listeners_listen(&server->listeners, &error);
    bool served = false;
    if (started) {
        setup_apply(server, &server->config, credentials);
        listeners_announce(&server->listeners);
        served = supervisor_run(server, signal_fd);
        admission_close(&server->frontend.admission);
    } else {
        log_error("%s", error.text);
    }
    if (server->frontend.service.runtime) saker_runtime_destroy(server->frontend.service.runtime);
    if (server->frontend.service.store) store_destroy(server->frontend.service.store);
    if (signal_fd >= 0) close(signal_fd);
    return served;
}

/* With `report`, it writes the settings there instead of serving. */
static enum server_outcome run(int flag_count, char *const *flags, struct buffer *report)
{
    struct server server = {.flag_count = flag_count, .flags = flags};
    struct credentials credentials = {0};
    struct error error;
    enum server_outcome outcome = SERVER_OK;
    if (!prepare(&server, &credentials, &error)) {
        log_error("%s", error.text);
        outcome = SERVER_BAD_SETTINGS;
    } else if (report) {
        config_write(&server.config, report);
    } else if (!serve(&server, &credentials)) {
        outcome = SERVER_FAILED;
    }
    setup_free_credentials(&credentials);
    listeners_close(&server.listeners);
    frontend_free(&server.frontend);
    config_free(&server.config);
    engine_url_free(&server.engine);
    return outcome;
}

enum server_outcome server_run(int flag_count, char *const *flags)
{
    return run(flag_count, flags, NULL);
}

enum server_outcome server_check(int flag_count, char *const *flags, struct buffer *out)
{
    return run(flag_count, flags, out);
}
