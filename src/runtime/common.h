/* common.h: small tools for the whole runtime.
 *
 * Functions that the runtime's files share begin with saker__. They are hidden in the shared library, and
 * the prefix keeps them clear of a program's own names in the static one. */
#ifndef SAKER_RUNTIME_COMMON_H
#define SAKER_RUNTIME_COMMON_H

#include <saker/saker.h>

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define HOT_INLINE static inline __attribute__((always_inline))
#define LOAD_RELAXED(atomic) atomic_load_explicit(&(atomic), memory_order_relaxed)
#define STORE_RELAXED(atomic, value) atomic_store_explicit(&(atomic), value, memory_order_relaxed)

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX
#define NOBODY ((saker_ref){0})

enum { CACHE_LINE = 64 };

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Lets a big, aligned struct come from calloc, whose untouched pages cost nothing. */
static inline void *align_to_cache_line(void *pointer)
{
    return (char *)pointer + (-(uintptr_t)pointer % CACHE_LINE);
}

/* The finaliser of SplitMix64: every bit of the input reaches every bit of the output. */
static inline uint64_t mix64(uint64_t x)
{
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

/* A one-byte lock that costs one atomic operation. Only for critical sections of a few instructions. */
typedef atomic_bool spinlock;

static inline void spin_lock(spinlock *lock)
{
    enum { SPINS = 200 };
    while (unlikely(atomic_exchange_explicit(lock, true, memory_order_acquire))) {
        for (unsigned spins = 0; LOAD_RELAXED(*lock); spins++) {
            if (spins > SPINS) sched_yield(); /* The holder has probably been preempted. */
        }
    }
}

static inline void spin_unlock(spinlock *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}

/* A growing array. Zero is empty. */
struct refs {
    saker_ref *items;
    size_t count, capacity;
};

static inline bool refs_reserve(struct refs *refs, size_t more)
{
    if (refs->count + more <= refs->capacity) return true;
    size_t capacity = 2 * (refs->count + more);
    saker_ref *items = realloc(refs->items, capacity * sizeof *items);
    if (items == NULL) return false;
    refs->items = items;
    refs->capacity = capacity;
    return true;
}

/* A FIFO of messages that takes one word: a circular list, referenced by its newest message. */
struct fifo {
    saker_msg *newest;
};

/* Adds the messages linked from oldest to newest. */
static inline void fifo_push_chain(struct fifo *fifo, saker_msg *oldest, saker_msg *newest)
{
    if (fifo->newest == NULL) {
        newest->next = oldest;
    } else {
        newest->next = fifo->newest->next;
        fifo->newest->next = oldest;
    }
    fifo->newest = newest;
}

static inline void fifo_push(struct fifo *fifo, saker_msg *msg)
{
    fifo_push_chain(fifo, msg, msg);
}

static inline saker_msg *fifo_pop(struct fifo *fifo)
{
    saker_msg *newest = fifo->newest;
    if (newest == NULL) return NULL;
    saker_msg *oldest = newest->next;
    if (oldest == newest) {
        fifo->newest = NULL;
    } else {
        newest->next = oldest->next;
    }
    return oldest;
}

/* Moves all of from to the end of to. */
static inline void fifo_move(struct fifo *to, struct fifo *from)
{
    if (from->newest != NULL) fifo_push_chain(to, from->newest->next, from->newest);
    from->newest = NULL;
}

#endif
