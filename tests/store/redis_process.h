/* redis_process.h: one real engine for a test program, on a socket in a folder of its own.
 * REDIS_SERVER may name another program than redis-server, such as Valkey's. Any trouble fails the test. */
#ifndef STORE_REDIS_PROCESS_H
#define STORE_REDIS_PROCESS_H

#include "store/engine/engine.h"

/* A cmocka group's setup and teardown. */
int redis_process_start(void **state);
int redis_process_stop(void **state);

/* The caller frees the reply, which is never an error. */
redisReply *redis_ask(const struct slice *words, size_t count);

#define REDIS_ASK(...) redis_ask((struct slice[]){__VA_ARGS__}, COUNT_OF(((struct slice[]){__VA_ARGS__})))
#define REDIS_DO(...) freeReplyObject(REDIS_ASK(__VA_ARGS__))

#endif
