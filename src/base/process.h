/* process.h: what the kernel says of this process. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include <stdint.h>

/* 0 where /proc cannot be read. */
int64_t process_resident_bytes(void);

#endif
