/* random.h: bytes that nobody can guess. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <sys/random.h>

#include "base/error.h"

/* Up to 256 bytes. */
MUST_CHECK static inline bool random_fill(void *bytes, size_t size, struct error *error)
{
    return getentropy(bytes, size) == 0 || error_set(error, "the system has no random numbers");
}

#endif
