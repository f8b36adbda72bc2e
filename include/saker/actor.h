/* actor.h: spawning, stopping and watching actors.
 *
 * An actor runs one handler at a time, to completion. What a sender wrote before the send, and what the
 * previous handler wrote, is visible to it. */
#ifndef SAKER_ACTOR_H
#define SAKER_ACTOR_H

#include <saker/core.h>

typedef struct saker_supervision saker_supervision;

/* Returns SAKER_OK, SAKER_UNHANDLED, SAKER_STOP, or a negative cause, which fails the actor: its parent
 * then decides what follows (see supervision.h; by default a restart). */
typedef saker_status (*saker_receive_fn)(saker_actor *self, void *state, saker_msg *msg);

/* What a kind of actor does. It must outlive its actors. Only receive is required. */
typedef struct saker_behavior {
    saker_receive_fn receive;
    /* Runs before the first message, and after each restart. A start that fails cleans up after itself:
     * stop is not called for it. */
    saker_status (*start)(saker_actor *self, void *state);
    /* Runs once for each successful start: at the end and before each restart, after the children have
     * stopped. Timers and descriptor watches left after it are cancelled. */
    void (*stop)(saker_actor *self, void *state);
    /* Runs exactly once, last, even if start failed. Free here the state that you passed to spawn. */
    void (*release)(void *state);
    /* Replace the two halves of a restart. By default the first stops the children and calls stop, and
     * the second calls start. Children that pre_restart leaves running are restarted too. msg is the
     * message that caused the failure if the runtime still has it to release, and otherwise NULL. */
    void (*pre_restart)(saker_actor *self, void *state, saker_status cause, const saker_msg *msg);
    saker_status (*post_restart)(saker_actor *self, void *state, saker_status cause);
    /* Zero: the state is the pointer given to spawn. Otherwise the runtime owns a copy of that many bytes
     * (zeros for NULL), aligned to 16, and a restart resets it to the first value. */
    size_t state_size;
    const saker_supervision *supervision; /* How its children's failures are handled. */
} saker_behavior;

/* A worker runs one handler at a time, but not always on the same thread: see saker_stage_run_after_turn.
 * Only SAKER_ON_OWN_THREAD ties an actor to a thread. */
typedef enum saker_placement {
    SAKER_ON_ANY_WORKER,
    SAKER_ON_WORKER,      /* Pinned to options.worker, modulo the number of workers. */
    SAKER_ON_THIS_WORKER, /* Pinned to the calling worker; from another thread, to each worker in turn. */
    SAKER_ON_BLOCKING,    /* On the shared threads for handlers that block. */
    SAKER_ON_OWN_THREAD
} saker_placement;

/* Zero is the default for every field. */
typedef struct saker_spawn_options {
    void *state;
    saker_ref parent; /* Default: the guardian /user. */
    const char *name; /* Copied. ASCII letters, digits, %XX and -_.*$+:@&=,!~'; but no leading $. */
    saker_placement placement;
    unsigned worker;
    uint16_t throughput;    /* Messages a turn. Default: 100, or 1 for SAKER_ON_BLOCKING. */
    uint32_t turn_limit_us; /* A turn also ends after the message that passes this. Default: off. */
    uint32_t mailbox_limit; /* Sends past it get SAKER_EFULL. Lent messages are exempt. Default: none. */
    bool priority_mailbox;  /* Lowest msg->priority first; equals keep their order. */
    uint32_t stash_limit;   /* Default: none. */
} saker_spawn_options;

/* Creates an actor. The reference is usable at once; start runs later. options and out may be NULL.
 * Threads:   any.
 * Ownership: on failure no hook runs, and the state is still yours.
 * Errors:    SAKER_ENOMEM, SAKER_EINVAL (name), SAKER_EEXIST (name), SAKER_EGONE (parent is stopping),
 *            a negated errno (no thread could be started). */
SAKER_API SAKER_MUST_CHECK saker_status saker_spawn(saker_runtime *rt, const saker_behavior *behavior,
                                                    const saker_spawn_options *options, saker_ref *out);

/* Stops an actor after its running handler. Queued messages become dead letters. Cannot fail, and is
 * harmless on a stopped actor.
 * Threads: any. */
SAKER_API void saker_stop(saker_runtime *rt, saker_ref actor);

/* Stops all the children of self.
 * Threads: actor. */
SAKER_API void saker_stop_children(saker_actor *self);

/* False once the actor has stopped.
 * Threads: any. */
SAKER_API bool saker_alive(saker_runtime *rt, saker_ref actor);

/* Threads: actor. */
SAKER_API saker_ref saker_self(const saker_actor *self);
SAKER_API saker_ref saker_parent(const saker_actor *self);
SAKER_API saker_runtime *saker_runtime_of(const saker_actor *self);

/* Delivers exactly one SAKER_MSG_TERMINATED when target stops, or has stopped, after all that it sent to
 * self. Leaving that unhandled fails the actor. Watching twice, or watching oneself, changes nothing.
 * Threads: actor.
 * Errors:  SAKER_ENOMEM, SAKER_EEXIST (watched with a message of your own). */
SAKER_API SAKER_MUST_CHECK saker_status saker_watch(saker_actor *self, saker_ref target);

/* As saker_watch, but delivers msg, with target as its sender.
 * Ownership: consumes msg.
 * Errors:    SAKER_ENOMEM, SAKER_EEXIST (already watched). */
SAKER_API SAKER_MUST_CHECK saker_status saker_watch_with(saker_actor *self, saker_ref target, saker_msg *msg);

/* After this the notice is never handled, even if it is already queued.
 * Threads: actor. */
SAKER_API void saker_unwatch(saker_actor *self, saker_ref target);

/* From the next message on, handle with receive. become replaces the current handler; become_push
 * stacks on it and may fail with SAKER_ENOMEM; unbecome pops, down to the behavior's own.
 * Threads: actor. */
SAKER_API void saker_become(saker_actor *self, saker_receive_fn receive);
SAKER_API SAKER_MUST_CHECK saker_status saker_become_push(saker_actor *self, saker_receive_fn receive);
SAKER_API void saker_unbecome(saker_actor *self);

/* Sets the message being handled aside. A restart unstashes; a stop makes dead letters of the stash.
 * Threads: actor.
 * Errors:  SAKER_EINVAL (lent, or already kept, sent or stashed), SAKER_EFULL, SAKER_ENOMEM. */
SAKER_API SAKER_MUST_CHECK saker_status saker_stash(saker_actor *self);

/* Puts the stashed messages at the front of the mailbox, in their original order.
 * Threads: actor. */
SAKER_API void saker_unstash_all(saker_actor *self);

#endif
