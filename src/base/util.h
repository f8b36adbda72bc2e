/* util.h: the few macros that every layer uses. */
#ifndef BASE_UTIL_H
#define BASE_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
/* Keeps a rare path out of its hot caller. */
#define COLD __attribute__((cold, noinline))
/* Keeps a long path that is not rare out of a HOT caller. */
#define NOINLINE __attribute__((noinline))
/* Inlines all that a function calls, except what is COLD or NOINLINE. For the few that run once a message.
 * Each call gets a copy, so a long path that is left unmarked can add minutes to the link. */
#define HOT __attribute__((hot, flatten))
#define MUST_CHECK __attribute__((warn_unused_result))

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#endif
