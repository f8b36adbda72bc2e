#include "harness.h"

#include <stdio.h>
#include <string.h>

enum { SEEDS = 25, DIARY_SIZE = 16384, MAX_CAST = 64, LINE_SIZE = 512 };

struct call {
    saker_msg msg;
    saker_status (*function)(saker_actor *self);
};

struct role {
    saker_ref ref;
    const char *name;
    saker_behavior behavior;
    saker_supervision supervision;
};

saker_runtime *rt;
unsigned log_lines;
char last_log_line[LINE_SIZE];
int tracked_alive;

static uint64_t seed;
static char diary[DIARY_SIZE];
static struct role roles[MAX_CAST];
static size_t role_count;

static void keep_log(void *arg, saker_log_level level, const char *line)
{
    (void)arg;
    (void)level;
    log_lines++;
    snprintf(last_log_line, sizeof last_log_line, "%s", line);
}

void recreate_runtime(saker_runtime_options options)
{
    saker_runtime_destroy(rt);
    options.simulated = true;
    options.seed = options.seed != 0 ? options.seed : seed;
    options.log = keep_log;
    OK(saker_runtime_create(&options, &rt));
    diary[0] = '\0';
    log_lines = 0;
    role_count = 0;
}

void run_seeds(void **state)
{
    const struct scenario *scenario = *state;
    for (seed = 1; seed <= SEEDS; seed++) {
        rt = NULL;
        tracked_alive = 0;
        recreate_runtime((saker_runtime_options){0});
        scenario->play();
        saker_runtime_destroy(rt);
        assert_int_equal(tracked_alive, 0);
    }
}

int report_seed(void **state)
{
    (void)state;
    if (seed <= SEEDS) print_error("with seed %u\n", (unsigned)seed);
    return 0;
}

void note(const char *format, ...)
{
    size_t used = strlen(diary);
    assert_true(used + LINE_SIZE < sizeof diary);
    if (used > 0) diary[used++] = ' ';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(diary + used, sizeof diary - used, format, arguments);
    va_end(arguments);
}

const char *run_and_take_notes(void)
{
    static char page[DIARY_SIZE];
    saker_sim_run(rt);
    memcpy(page, diary, strlen(diary) + 1);
    diary[0] = '\0';
    return page;
}

void assert_before(const char *text, const char *first, const char *second)
{
    const char *found = strstr(text, first);
    if (found == NULL || strstr(found + 1, second) == NULL)
        fail_msg("no %s before %s in: %s", first, second, text);
}

static const char *name_of(saker_ref ref)
{
    for (size_t i = 0; i < role_count; i++) {
        if (roles[i].ref.id == ref.id) return roles[i].name;
    }
    return "?";
}

saker_status probe_receive(saker_actor *self, void *state, saker_msg *msg)
{
    struct probe *me = state;
    switch (msg->type) {
    case SAY: note("%s:%d", me->name, (int)saker_number(msg)); break;
    case COUNT: note("%s#%d", me->name, ++me->count); break;
    case ECHO: saker_send(rt, msg->sender, tracked(SAY, saker_number(msg))); break;
    case RETURN: return (saker_status)saker_number(msg);
    case CALL: return ((struct call *)msg)->function(self);
    case SAKER_MSG_TIMER: note("%s:timer%d", me->name, (int)((saker_timer_event *)msg)->key); break;
    case SAKER_MSG_RECEIVE_TIMEOUT: note("%s:timeout", me->name); break;
    case SAKER_MSG_TERMINATED: note("%s:gone(%s)", me->name, name_of(msg->sender)); break;
    default: return SAKER_UNHANDLED;
    }
    return SAKER_OK;
}

static saker_status probe_start(saker_actor *self, void *state)
{
    (void)self;
    const struct probe *me = state;
    if (me->loud) note("%s:start", me->name);
    return SAKER_OK;
}

static void probe_stop(saker_actor *self, void *state)
{
    (void)self;
    const struct probe *me = state;
    if (me->loud) note("%s:stop", me->name);
}

const saker_behavior probe_behavior = {
    .receive = probe_receive, .start = probe_start, .stop = probe_stop, .state_size = sizeof(struct probe)};

saker_ref spawn_probe(const saker_behavior *behavior, struct probe state, saker_spawn_options options)
{
    assert_true(role_count < MAX_CAST);
    struct role *role = &roles[role_count++];
    options.state = &state;
    options.name = role->name = state.name;
    OK(saker_spawn(rt, behavior, &options, &role->ref));
    return role->ref;
}

saker_ref probe(const char *name)
{
    return spawn_probe(&probe_behavior, (struct probe){.name = name}, (saker_spawn_options){0});
}

saker_ref loud_probe(const char *name, saker_ref parent)
{
    return spawn_probe(&probe_behavior, (struct probe){.name = name, .loud = true},
                       (saker_spawn_options){.parent = parent});
}

saker_ref supervisor(const char *name, saker_ref parent, saker_supervision supervision)
{
    struct role *role = &roles[role_count];
    role->supervision = supervision;
    role->behavior = probe_behavior;
    role->behavior.supervision = &role->supervision;
    return spawn_probe(&role->behavior, (struct probe){.name = name},
                       (saker_spawn_options){.parent = parent});
}

void say(saker_ref to, int64_t number)
{
    OK(saker_send(rt, to, tracked(SAY, number)));
}

void make_return(saker_ref to, saker_status result)
{
    OK(saker_send(rt, to, tracked(RETURN, result)));
}

void within(saker_ref to, saker_status (*call)(saker_actor *self))
{
    struct call *msg = saker_msg_new(rt, CALL, sizeof *msg);
    assert_non_null(msg);
    msg->function = call;
    OK(saker_send(rt, to, &msg->msg));
}

static void untrack(saker_msg *msg)
{
    (void)msg;
    tracked_alive--;
}

saker_msg *tracked(uint16_t type, int64_t number)
{
    saker_value *value = saker_msg_new(rt, type, sizeof *value);
    assert_non_null(value);
    value->number = number;
    value->msg.destroy = untrack;
    tracked_alive++;
    return &value->msg;
}
