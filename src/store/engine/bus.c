/* bus.c: the engine's shard pub/sub, on two links that an actor watches: one subscribes, and one publishes.
 */
#include <stdlib.h>

#include "store/engine/client.h"

struct engine_bus {
    struct bus bus;
    struct link *listener, *sender;
    saker_io *listener_io, *sender_io;
    redisReply *latest;
    size_t replies_due;
    int64_t heard_at; /* From the sender's link, while replies are due. */
};

static struct engine_bus *bus_of(struct bus *bus)
{
    return CONTAINER_OF(bus, struct engine_bus, bus);
}

static bool attach(struct bus *base, saker_actor *actor)
{
    struct engine_bus *bus = bus_of(base);
    return saker_io_open(actor, bus->listener->fd, SAKER_IO_READ, &bus->listener_io) == SAKER_OK &&
           saker_io_open(actor, bus->sender->fd, SAKER_IO_READ, &bus->sender_io) == SAKER_OK;
}

static void flush(struct engine_bus *bus)
{
    link_write(bus->sender);
    saker_io_want(bus->sender_io, SAKER_IO_READ | (bus->sender->out.size ? SAKER_IO_WRITE : 0));
}

static void on_io(struct bus *base, const saker_io_event *event)
{
    struct engine_bus *bus = bus_of(base);
    if (event->io == bus->listener_io) link_read(bus->listener);
    if (event->io != bus->sender_io) return;
    bus->heard_at = clock_monotonic_ms();
    link_read(bus->sender);
    flush(bus);
}

static enum bus_event next(struct bus *base, struct slice *message)
{
    struct engine_bus *bus = bus_of(base);
    struct link *sender = bus->sender;
    reply_free(&bus->latest);
    if ((bus->latest = link_checked(sender, link_next(sender)))) {
        bus->replies_due--;
        return reply_number(bus->latest) ? BUS_DELIVERED : BUS_NO_LISTENER;
    }
    if ((bus->latest = link_next(bus->listener))) {
        *message = reply_text_at(bus->latest, 2);
        /* Anything else ends the subscription, as when its slot has moved. */
        return slice_equal(reply_text_at(bus->latest, 0), SLICE("smessage")) ? BUS_MESSAGE : BUS_BROKEN;
    }
    bool is_late = bus->replies_due && clock_monotonic_ms() - bus->heard_at > sender->timeout_ms;
    bool has_moved = *sender->route != sender->server;
    return sender->failed || bus->listener->failed || is_late || has_moved ? BUS_BROKEN : BUS_QUIET;
}

static void publish(struct bus *base, const char *channel, struct slice message)
{
    struct engine_bus *bus = bus_of(base);
    if (bus->replies_due++ == 0) bus->heard_at = clock_monotonic_ms();
    LINK_ADD(bus->sender, SLICE("SPUBLISH"), slice_of(channel), message);
    flush(bus);
}

static void close_bus(struct bus *base)
{
    struct engine_bus *bus = bus_of(base);
    saker_io_close(bus->listener_io);
    saker_io_close(bus->sender_io);
    link_free(bus->listener);
    link_free(bus->sender);
    freeReplyObject(bus->latest);
    free(bus);
}

struct bus *bus_open(struct engine *engine, unsigned tag, const char *channel, struct error *error)
{
    struct engine_client *client = client_of(engine);
    struct engine_server *server = client->routes[tag];
    struct engine_bus *bus = calloc(1, sizeof *bus);
    if (!bus) return error_set(error, "out of memory"), NULL;
    bus->bus = (struct bus){attach, on_io, next, publish, close_bus};
    bus->sender = link_acquire(client, server, engine->url->timeout);
    bus->listener = link_acquire(client, server, engine->url->timeout);
    if (!bus->sender || !bus->listener) {
        error_set(error, "out of memory");
    } else {
        bus->sender->route = bus->listener->route = &client->routes[tag];
        freeReplyObject(LINK_ASK(bus->listener, SLICE("SSUBSCRIBE"), slice_of(channel)));
        if (!bus->listener->failed && !bus->sender->failed) return &bus->bus;
        *error = (bus->listener->failed ? bus->listener : bus->sender)->error;
    }
    close_bus(&bus->bus);
    return NULL;
}
