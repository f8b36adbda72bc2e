/* rig.h: the real local store on a simulated runtime, disk and clock, with a few clients. */
#ifndef SUPPORT_RIG_H
#define SUPPORT_RIG_H

#include "store/local/local_store.h"
#include "support/reply_limit.h"
#include "support/sim_disk.h"

enum { RIG_CLIENTS = 4, RIG_SEGMENT = 64 << 10 };

struct rig_client {
    struct batch batch;
    bool out;
    struct reply_limit limit;
};

struct rig {
    struct sim_disk *sim;
    struct local_store_options options;
    struct rulebook *(*make_rulebook)(void);
    saker_runtime *runtime;
    struct store *store; /* NULL while it is down. */
    struct error error;  /* Why it did not start. */
    uint64_t boots;
    struct rig_client clients[RIG_CLIENTS];
};

/* With small segments and little memory, so that short tests reach every path. It is not started. */
struct rig *rig_create(uint64_t seed);
void rig_destroy(struct rig *rig);
/* A cmocka teardown, for a test whose state is a rig. */
int rig_teardown(void **state);
bool rig_start(struct rig *rig);
/* Ends it wherever it is. */
void rig_crash(struct rig *rig, bool power_cut);
void rig_close(struct rig *rig);

/* Sends the operations and runs nothing. Their results last until the client's next send. */
void rig_send(struct rig *rig, size_t client, struct op *ops, size_t count);
/* Runs until the client has all of its results, letting time pass only when nothing else can happen.
 * Everything stops when the disk dies, and what has not been answered by then is OP_UNAVAILABLE. */
void rig_await(struct rig *rig, size_t index);
struct op rig_do(struct rig *rig, struct op op);
void rig_run_until_idle(struct rig *rig);
void rig_advance(struct rig *rig, int64_t ms);
int64_t rig_wall_clock(void);
void rig_step_wall_clock(int64_t ms);

enum op_status rig_put(struct rig *rig, const char *queue, struct slice body);
struct store_totals rig_totals(struct rig *rig);

/* A body of this size that tells its serial number, and in which any change shows. It lasts until the next.
 */
struct slice serial_body(uint32_t serial, size_t size);
/* 0 for any other body. */
uint32_t body_serial(struct slice body);

#endif
