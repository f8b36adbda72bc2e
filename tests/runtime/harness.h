/* harness.h: a simulated runtime, scripted actors and notes of what they did, for the runtime's tests. */
#ifndef SAKER_TESTS_HARNESS_H
#define SAKER_TESTS_HARNESS_H

#include <saker/saker.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A cmocka test that runs once for each of many seeds, each time on a new simulated runtime. */
#define SEEDED(function)                                                                                     \
    {                                                                                                        \
#function, run_seeds, NULL, report_seed, &(struct scenario)                                          \
        {                                                                                                    \
            function                                                                                         \
        }                                                                                                    \
    }
#define OK(call) assert_int_equal((call), SAKER_OK)
#define EXPECT(text) assert_string_equal(run_and_take_notes(), text)
#define NOBODY ((saker_ref){0})

struct scenario {
    void (*play)(void);
};

void run_seeds(void **state);
int report_seed(void **state);

extern saker_runtime *rt;
extern unsigned log_lines;
extern char last_log_line[];

/* Destroys the runtime, and makes another with these options, simulated from the same seed. */
void recreate_runtime(saker_runtime_options options);

/* Adds a word to the notes. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* Runs until idle, then returns the notes so far and clears them. */
const char *run_and_take_notes(void);

/* Asserts that both words are in the text, in that order. */
void assert_before(const char *text, const char *first, const char *second);

/* A probe named "a" notes "a:7" for a number, "a:timer7", "a:timeout" and "a:gone(b)" for the runtime's
 * messages and, if it is loud, "a:start" and "a:stop". */
enum { SAY, ECHO, RETURN, CALL, COUNT };

struct probe {
    const char *name;
    bool loud;
    int count; /* COUNT adds one and notes it. */
};

extern const saker_behavior probe_behavior;
saker_status probe_receive(saker_actor *self, void *state, saker_msg *msg);

saker_ref spawn_probe(const saker_behavior *behavior, struct probe state, saker_spawn_options options);
saker_ref probe(const char *name);
saker_ref loud_probe(const char *name, saker_ref parent);

/* A quiet probe that supervises in the given way. */
saker_ref supervisor(const char *name, saker_ref parent, saker_supervision supervision);

void say(saker_ref to, int64_t number);

/* Has the probe's handler return result. */
void make_return(saker_ref to, saker_status result);

/* Has the probe call a function as its handler. */
void within(saker_ref to, saker_status (*call)(saker_actor *self));

/* A pooled value whose release is counted. Every one must have been released when a scenario ends. */
saker_msg *tracked(uint16_t type, int64_t number);
extern int tracked_alive;

#endif
