#include "store/sim_bus.h"

#include <assert.h>
#include <stdlib.h>

enum { WAKE_UP = 0x7777 /* A type that no node knows. */ };

struct arrival {
    STAILQ_ENTRY(arrival) link;
    enum bus_event event;
    size_t size;
    char message[];
};

struct sim_bus {
    struct bus bus;
    LIST_ENTRY(sim_bus) link;
    struct sim_pubsub *pubsub;
    const void *subscriber;
    struct word channel;
    saker_runtime *runtime; /* Once it is attached. */
    saker_ref actor;
    STAILQ_HEAD(, arrival) arrivals;
    struct arrival *latest;
    bool is_broken;
};

static struct sim_bus *bus_of(struct bus *bus)
{
    return CONTAINER_OF(bus, struct sim_bus, bus);
}

static void wake(const struct sim_bus *bus)
{
    if (bus->runtime) saker_tell(bus->runtime, bus->actor, WAKE_UP, 0);
}

static void arrive(struct sim_bus *bus, enum bus_event event, struct slice message)
{
    if (bus->is_broken) return;
    struct arrival *arrival = malloc(sizeof *arrival + message.size);
    assert(arrival);
    arrival->event = event;
    arrival->size = message.size;
    put_slice(arrival->message, message);
    STAILQ_INSERT_TAIL(&bus->arrivals, arrival, link);
    wake(bus);
}

static void break_bus(struct sim_bus *bus)
{
    bus->is_broken = true;
    wake(bus);
}

static struct sim_bus *listener_on(const struct sim_pubsub *pubsub, const char *channel)
{
    struct sim_bus *bus = LIST_FIRST(&pubsub->buses);
    while (bus && (bus->is_broken || strcmp(bus->channel.text, channel) != 0)) bus = LIST_NEXT(bus, link);
    return bus;
}

static void deliver_late_copy(struct sim_pubsub *pubsub)
{
    struct sim_bus *listener = listener_on(pubsub, pubsub->late_channel.text);
    if (listener) arrive(listener, BUS_MESSAGE, buffer_slice(&pubsub->late_message));
    pubsub->repeated += listener != NULL;
    buffer_free(&pubsub->late_message);
}

static void deliver(struct sim_pubsub *pubsub, struct sim_bus *listener, struct slice message)
{
    if (dice_strikes(&pubsub->dice, pubsub->faults.drops)) {
        pubsub->dropped++;
        return;
    }
    arrive(listener, BUS_MESSAGE, message);
    if (!pubsub->late_message.size && dice_strikes(&pubsub->dice, pubsub->faults.repeats)) {
        pubsub->late_channel = listener->channel;
        buffer_add(&pubsub->late_message, message);
    }
    if (pubsub->late_message.size && dice_one_in(&pubsub->dice, 3)) deliver_late_copy(pubsub);
}

static void publish(struct bus *base, const char *channel, struct slice message)
{
    struct sim_bus *bus = bus_of(base);
    struct sim_pubsub *pubsub = bus->pubsub;
    if (bus->is_broken) return;
    struct sim_bus *listener = listener_on(pubsub, channel), *victim = NULL;
    if (dice_strikes(&pubsub->dice, pubsub->faults.breaks))
        victim = listener && dice_one_in(&pubsub->dice, 2) ? listener : bus;
    if (listener && (!victim || dice_one_in(&pubsub->dice, 2))) deliver(pubsub, listener, message);
    if (victim) break_bus(victim);
    pubsub->broken += victim != NULL;
    arrive(bus, listener ? BUS_DELIVERED : BUS_NO_LISTENER, SLICE(""));
}

static enum bus_event next(struct bus *base, struct slice *message)
{
    struct sim_bus *bus = bus_of(base);
    free(bus->latest);
    if (!(bus->latest = STAILQ_FIRST(&bus->arrivals))) return bus->is_broken ? BUS_BROKEN : BUS_QUIET;
    STAILQ_REMOVE_HEAD(&bus->arrivals, link);
    *message = (struct slice){bus->latest->message, bus->latest->size};
    return bus->latest->event;
}

static bool attach(struct bus *base, saker_actor *actor)
{
    struct sim_bus *bus = bus_of(base);
    bus->runtime = saker_runtime_of(actor);
    bus->actor = saker_self(actor);
    wake(bus);
    return true;
}

static void on_io(struct bus *base, const saker_io_event *event)
{
    (void)base, (void)event;
}

static void close_bus(struct bus *base)
{
    struct sim_bus *bus = bus_of(base);
    do next(base, &(struct slice){0});
    while (bus->latest);
    LIST_REMOVE(bus, link);
    free(bus);
}

struct bus *sim_bus_open(struct sim_pubsub *pubsub, const void *subscriber, const char *channel)
{
    struct sim_bus *bus = malloc(sizeof *bus);
    assert(bus);
    *bus = (struct sim_bus){.bus = {attach, on_io, next, publish, close_bus},
                            .pubsub = pubsub,
                            .subscriber = subscriber,
                            .channel = word_of("%s", channel)};
    STAILQ_INIT(&bus->arrivals);
    LIST_INSERT_HEAD(&pubsub->buses, bus, link);
    return &bus->bus;
}

void sim_buses_break(struct sim_pubsub *pubsub, const void *subscriber)
{
    for (struct sim_bus *bus = LIST_FIRST(&pubsub->buses); bus; bus = LIST_NEXT(bus, link))
        if (!subscriber || bus->subscriber == subscriber) break_bus(bus);
}

void sim_pubsub_free(struct sim_pubsub *pubsub)
{
    assert(LIST_EMPTY(&pubsub->buses));
    buffer_free(&pubsub->late_message);
}
