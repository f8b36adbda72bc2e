/* requests.h: single requests on a rig, each checked, for tests that read as timelines. */
#ifndef STORE_REQUESTS_H
#define STORE_REQUESTS_H

#include "support/rig.h"

#define Q SLICE("q")
#define PLAIN ((struct draft_options){0})
/* The test gets a started rig as its state. */
#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int setup(void **state);
int teardown(void **state);
void restart(struct rig *rig);
enum op_status configure(struct rig *rig, const char *queue, const char *name, const char *value);
void set(struct rig *rig, const char *queue, const char *name, const char *value);
void put(struct rig *rig, const char *queue, const char *body, struct draft_options options);
void put_many(struct rig *rig, uint32_t count, const struct draft_options *options);
struct message expect(struct rig *rig, enum op_kind kind, const char *queue, const char *body);
int64_t ready_in(struct rig *rig, const char *queue);
struct queue_stats stats_of(struct rig *rig, const char *queue);
enum op_status settle(struct rig *rig, enum op_kind kind, struct receipt receipt);
void begin_waiting(struct rig *rig, size_t client, struct op *op, enum op_kind kind);
void assert_served(struct rig *rig, size_t client, const struct op *op, const char *body);
void pass_a_checkpoint(struct rig *rig);
/* It leaves every page on disk. */
void restart_from_a_checkpoint(struct rig *rig);

#endif
