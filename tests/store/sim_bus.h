/* sim_bus.h: the engine's pub/sub in memory, which can lose messages, repeat them and end subscriptions. */
#ifndef STORE_SIM_BUS_H
#define STORE_SIM_BUS_H

#include <sys/queue.h>

#include "store/engine/engine.h"
#include "support/dice.h"

/* Each befalls one publication in so many, or none if 0. */
struct bus_faults {
    uint32_t drops;
    uint32_t repeats; /* At once, or after later messages. */
    uint32_t breaks;  /* At either end, with or without the message. */
};

/* All zeros is one with no subscriber and no faults. */
struct sim_pubsub {
    struct dice dice;
    struct bus_faults faults;
    int64_t dropped, repeated, broken;

    LIST_HEAD(, sim_bus) buses;
    struct word late_channel;
    struct buffer late_message;
};

/* `subscriber` is any pointer that stands for its node. */
struct bus *sim_bus_open(struct sim_pubsub *pubsub, const void *subscriber, const char *channel);
/* Breaks that subscriber's buses, or with NULL all. */
void sim_buses_break(struct sim_pubsub *pubsub, const void *subscriber);
/* Every bus must have been closed. */
void sim_pubsub_free(struct sim_pubsub *pubsub);

#endif
