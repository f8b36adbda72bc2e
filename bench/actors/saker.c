/* The five actor benchmarks on libsaker, through its public interface. run.sh defines them.
 * Usage: bench_actors NAME SCALE REPS */
#include <saker/saker.h>

#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RING_SIZE = 1000, SENDERS = 100, BRANCHES = 10, BATCH = 1000, MAX_REPS = 99, TIMEOUT_MS = 600000 };
enum { NUMBER, SET_NEXT, REPORT };

static saker_runtime *rt;
static saker_inbox *inbox;
static saker_ref main_ref;

static void check(const char *name, int64_t got, int64_t want)
{
    if (got == want) return;
    fprintf(stderr, "%s: got %" PRId64 ", want %" PRId64 "\n", name, got, want);
    _Exit(1);
}

static void *need(const char *name, void *pointer)
{
    if (pointer != NULL) return pointer;
    fprintf(stderr, "no %s\n", name);
    _Exit(1);
}

static int64_t triangle(int64_t n)
{
    return n * (n + 1) / 2;
}

static double seconds_since(uint64_t start_ns)
{
    return (double)(saker_now_ns(rt) - start_ns) / 1e9;
}

static saker_ref spawn(const saker_behavior *behavior, void *state)
{
    saker_ref ref;
    check("spawn", saker_spawn(rt, behavior, &(saker_spawn_options){.state = state}, &ref), SAKER_OK);
    return ref;
}

static int64_t await(void)
{
    saker_msg *msg = need("answer", saker_inbox_take(inbox, TIMEOUT_MS));
    int64_t number = saker_number(msg);
    saker_msg_free(rt, msg);
    return number;
}

static saker_status finish(saker_ref to, int64_t result)
{
    saker_tell(rt, to, NUMBER, result);
    return SAKER_STOP;
}

/* Like the peers', it answers with a new message rather than sending the same one back. */
static saker_status echo_receive(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)state;
    return saker_tell(rt, msg->sender, NUMBER, saker_number(msg));
}

static const saker_behavior echo = {.receive = echo_receive};

struct progress {
    saker_ref peer;
    int64_t count, sum;
};

static saker_status ping_receive(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    struct progress *ping = state;
    int64_t number = saker_number(msg);
    ping->sum += number;
    return number < ping->count ? saker_tell(rt, ping->peer, NUMBER, number + 1)
                                : finish(main_ref, ping->sum);
}

static double pingpong(int64_t trips)
{
    static const saker_behavior ping = {.receive = ping_receive, .state_size = sizeof(struct progress)};
    saker_ref pinger = spawn(&ping, &(struct progress){.peer = spawn(&echo, NULL), .count = trips});
    uint64_t start_ns = saker_now_ns(rt);
    saker_tell(rt, pinger, NUMBER, 0);
    check("pingpong", await(), triangle(trips));
    return seconds_since(start_ns);
}

static saker_status node_receive(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    struct progress *node = state;
    int64_t number = saker_number(msg);
    if (msg->type == REPORT) return finish(main_ref, node->count);
    if (msg->type == SET_NEXT) node->peer.id = (uint64_t)number;
    if (msg->type == SET_NEXT || number == 0) return saker_tell(rt, main_ref, NUMBER, 0);
    node->count++;
    return saker_tell(rt, node->peer, NUMBER, number - 1);
}

static double ring(int64_t hops)
{
    static const saker_behavior node = {.receive = node_receive, .state_size = sizeof(struct progress)};
    saker_ref nodes[RING_SIZE];
    for (int i = 0; i < RING_SIZE; i++) nodes[i] = spawn(&node, NULL);
    for (int i = 0; i < RING_SIZE; i++) {
        saker_tell(rt, nodes[i], SET_NEXT, (int64_t)nodes[(i + 1) % RING_SIZE].id);
        await();
    }
    uint64_t start_ns = saker_now_ns(rt);
    saker_tell(rt, nodes[0], NUMBER, hops);
    await();
    double seconds = seconds_since(start_ns);
    for (int i = 0; i < RING_SIZE; i++) {
        saker_tell(rt, nodes[i], REPORT, 0);
        check("ring", await(), hops / RING_SIZE);
    }
    return seconds;
}

static saker_status sum_receive(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    struct progress *progress = state;
    progress->sum += saker_number(msg);
    return --progress->count == 0 ? finish(progress->peer, progress->sum) : SAKER_OK;
}

static saker_status sender_receive(saker_actor *self, void *state, saker_msg *msg)
{
    (void)self;
    (void)msg;
    const struct progress *sender = state;
    for (int64_t i = 1; i <= sender->count; i++) saker_tell(rt, sender->peer, NUMBER, i);
    return SAKER_STOP;
}

static double fanin(int64_t total)
{
    static const saker_behavior counter = {.receive = sum_receive, .state_size = sizeof(struct progress)};
    static const saker_behavior sender = {.receive = sender_receive, .state_size = sizeof(struct progress)};
    struct progress each = {.peer = spawn(&counter, &(struct progress){.peer = main_ref, .count = total}),
                            .count = total / SENDERS};
    saker_ref senders[SENDERS];
    for (int i = 0; i < SENDERS; i++) senders[i] = spawn(&sender, &each);
    uint64_t start_ns = saker_now_ns(rt);
    for (int i = 0; i < SENDERS; i++) saker_tell(rt, senders[i], NUMBER, 0);
    check("fanin", await(), SENDERS * triangle(each.count));
    return seconds_since(start_ns);
}

struct branch {
    struct progress progress;
    int64_t first, size;
};

static saker_status branch_start(saker_actor *self, void *state);

static const saker_behavior tree = {
    .receive = sum_receive, .start = branch_start, .state_size = sizeof(struct branch)};

static saker_status branch_start(saker_actor *self, void *state)
{
    const struct branch *branch = state;
    if (branch->size == 1) return finish(branch->progress.peer, branch->first);
    struct branch child = {
        {.peer = saker_self(self), .count = BRANCHES}, branch->first, branch->size / BRANCHES};
    saker_spawn_options options = {.state = &child, .parent = saker_self(self)};
    for (int i = 0; i < BRANCHES; i++, child.first += child.size) {
        check("spawn", saker_spawn(rt, &tree, &options, NULL), SAKER_OK);
    }
    return SAKER_OK;
}

static double skynet(int64_t leaves)
{
    uint64_t start_ns = saker_now_ns(rt);
    spawn(&tree, &(struct branch){{.peer = main_ref, .count = BRANCHES}, 0, leaves});
    check("skynet", await(), triangle(leaves - 1));
    return seconds_since(start_ns);
}

static int64_t resident_bytes(void)
{
    sleep(1);
    malloc_trim(0);
    char line[128];
    FILE *statm = need("statm", fopen("/proc/self/statm", "r"));
    need("statm", fgets(line, sizeof line, statm));
    fclose(statm);
    return strtoll(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* Pings every slot in batches, spawning the actors that are missing. */
static void roll_call(saker_ref *actors, int64_t count)
{
    int64_t sum = 0;
    for (int64_t first = 0; first < count; first += BATCH) {
        for (int64_t i = first; i < first + BATCH; i++) {
            if (actors[i].id == 0) actors[i] = spawn(&echo, NULL);
            saker_value *ping = need("memory", saker_msg_new(rt, NUMBER, sizeof *ping));
            ping->number = i + 1;
            saker_inbox_send(inbox, actors[i], &ping->msg);
        }
        for (int i = 0; i < BATCH; i++) sum += await();
    }
    check("idle", sum, triangle(count));
}

static double idle(int64_t count)
{
    saker_ref warm[BATCH] = {{0}};
    roll_call(warm, BATCH);
    int64_t before = resident_bytes();
    saker_ref *actors = need("memory", calloc((size_t)count, sizeof *actors));
    roll_call(actors, count);
    int64_t grown = resident_bytes() - before;
    roll_call(actors, count);
    free(actors);
    return (double)grown / (double)count;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double (*pass)(int64_t size), int64_t size, long reps)
{
    double seconds[MAX_REPS];
    pass(size); /* Warms the pools. */
    for (long i = 0; i < reps; i++) seconds[i] = pass(size);
    qsort(seconds, (size_t)reps, sizeof *seconds, compare);
    return seconds[reps / 2];
}

static bool run(const char *name, int64_t million, long reps)
{
    double size = (double)million;
    if (strcmp(name, "pingpong") == 0) {
        printf("pingpong %.1f roundtrips/s\n", 2 * size / median(pingpong, 2 * million, reps));
    } else if (strcmp(name, "ring") == 0) {
        printf("ring %.1f hops/s\n", 10 * size / median(ring, 10 * million, reps));
    } else if (strcmp(name, "fanin") == 0) {
        printf("fanin %.1f msgs/s\n", 10 * size / median(fanin, 10 * million, reps));
    } else if (strcmp(name, "skynet") == 0) {
        printf("skynet %.1f ms\n", 1000 * median(skynet, million, reps));
    } else if (strcmp(name, "idle") == 0) {
        printf("idle %.1f bytes/actor\n", idle(million));
    } else {
        fprintf(stderr, "unknown benchmark %s\n", name);
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    long scale = argc == 4 ? strtol(argv[2], NULL, 10) : 0;
    long reps = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    if ((scale != 1 && scale != 10 && scale != 100 && scale != 1000) || reps < 1 || reps > MAX_REPS) {
        fprintf(stderr, "usage: bench_actors NAME 1|10|100|1000 REPS\n");
        return 2;
    }
    check("runtime", saker_runtime_create(&(saker_runtime_options){.workers = 2}, &rt), SAKER_OK);
    check("inbox", saker_inbox_open(rt, &inbox), SAKER_OK);
    main_ref = saker_inbox_ref(inbox);
    bool known = run(argv[1], 1000000 / scale, reps);
    saker_inbox_close(inbox);
    saker_runtime_destroy(rt);
    return known ? 0 : 2;
}
