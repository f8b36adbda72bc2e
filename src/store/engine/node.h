/* node.h: the node actor, which routes batches to the owner of each partition, and the functions that its
 * files share. Only that actor touches this state.
 *
 * A batch from one of this node's clients, or from a peer's tunnel, is wrapped in a routed_batch and held
 * until its partition is open. It then goes to the partition's store if this node is the owner, and otherwise
 * through the uplink to the owner. Its results return the same way.
 *
 * Work that blocks runs as a task on the stage "engine", one task at a time for each partition. */
#ifndef STORE_ENGINE_NODE_H
#define STORE_ENGINE_NODE_H

#include "store/engine/engine_store.h"
#include "store/engine/partitions.h"
#include "store/engine/tunnel.h"

enum { NODE_IDLE = STORE_MESSAGE_END, NODE_TASK_DONE };

enum {
    HEARTBEAT_MS = 250,
    SUSPECT_MS = 1000,  /* A node or an engine that is silent for this long is given no further work. */
    TAKEOVER_MS = 2000, /* An owner that is silent for this long is replaced. */
};

/* A connection's session in one partition. It is valid only while `generation` equals the partition's. */
struct partition_session {
    uint64_t generation;
    struct session *session; /* The store's, if that is on this node. */
    int64_t open_reads;      /* An upper bound. */
    /* Its open reads have returned to their queues, and the client has not been told. */
    bool has_lost_reads;
};

/* A non-NULL placeholder for a session that lives on another node. It is never dereferenced. */
#define SOME_SESSION(routed) ((struct session *)(void *)(routed))

/* A batch on its way to a partition's store. Between batches the struct is kept only while its connection has
 * a session. */
struct routed_batch {
    struct batch batch;
    /* Where it came from: one of these two is set, or neither once its peer has gone. */
    struct batch *client;
    struct peer *peer;
    int64_t id; /* The client's batch_id. */
    UT_hash_handle hh;
    struct partition *partition;
    enum { ROUTED_IDLE, ROUTED_HELD, ROUTED_IN_FLIGHT } state;
    TAILQ_ENTRY(routed_batch) link;
    bool is_waiting; /* It has been sent and is waiting for a message, so it has had no effect yet. */
    bool is_offered; /* Its client has been passed an offer, and has not answered. */
    bool is_walking;
    /* A peer's: the reply memory that it has been promised or, while `is_in_line`, has asked for. */
    bool is_in_line;
    size_t promised;
    TAILQ_ENTRY(routed_batch) line_link;
    int64_t held_at;
    int64_t wait_until; /* 0 until it has waited, then OP_FROM_SETTINGS or a time. */
    int64_t offset;     /* Where it begins in the uplink's byte stream. */
    struct partition_walk walk;
    struct partition_session sessions[]; /* One for each partition, if it is a client's. */
};
TAILQ_HEAD(routed_list, routed_batch);

/* A node that forwards to this owner. */
struct peer {
    struct tunnel tunnel;
    UT_hash_handle hh;
    struct routed_batch *batches;
    struct routed_list line; /* Those that wait their turn for a large reply. */
    size_t promised;         /* To those that have had it, and are not back. */
    int64_t partitions_owned;
    bool is_suspect;
};

/* A frame that has been published, and whose SPUBLISH has not been answered yet. */
struct publication {
    STAILQ_ENTRY(publication) link;
    uint64_t node;
    int64_t end; /* The tunnel offset at which its bytes end, or 0 if it has none. */
    int64_t at;
};

struct engine_task {
    saker_task base;
    saker_msg done;
    enum task_kind { TASK_NONE, TASK_PROBE, TASK_CLAIM, TASK_RETIRE } kind;
    saker_ref reply_to;
    int64_t began, fenced_at;
    uint64_t claimed_end;
    bool wants_bus, is_following, releases, succeeded;
    struct bus *bus;
    struct store *store;
    struct rulebook *book;
    struct catalog catalog;
    int64_t replicas;
    struct error error;
};

/* In the order in which a node passes through them. */
enum role {
    FOLLOWING,
    CLAIMING,
    OWNING,
    RESIGNING,       /* Waiting for the batches in progress to end. */
    CLOSING,         /* Waiting for its store to close. */
    NOTIFYING_PEERS, /* Waiting for its peers to acknowledge the GOAWAY. */
};

struct partition {
    struct node *node;
    unsigned number;
    struct engine_disk disk;
    struct catalog catalog;
    /* The latest owner that is known to have served: who, in which epoch, and up to where in the log. */
    uint64_t served_by, served_end;
    int64_t served_epoch;
    uint64_t claimed_end; /* The end of the log when this node claimed it. */
    enum role role;
    struct store *store;
    uint64_t generation; /* Incremented whenever all sessions end. */
    struct routed_list held, in_flight;
    size_t in_progress; /* How many of those in flight are not waiting for a message. */

    struct engine_task task;
    int64_t probe_at, claim_at, serves_at, store_ended_at;
    bool releases;
    uint64_t successor;     /* The peer that is to claim it, or 0 for any. */
    bool engine_is_up;      /* It answers, and can take writes. */
    int64_t up_at, down_at; /* When it last did, and last did not. */
    int64_t closed_since;   /* 0 while it is open. */
    bool has_given_up, has_started;

    struct bus *bus;
    STAILQ_HEAD(, publication) publications;
    struct tunnel uplink;
    bool owner_is_serving, rulebook_unsent;
    struct peer *peers;
};

struct node {
    struct store store;
    struct engine *engine, *own_engine;
    struct local_store_options options;
    saker_actor *actor;
    saker_stage *stage;
    struct buffer rulebook;       /* As from rulebook_pack. */
    struct routed_batch *batches; /* Those of this node's own clients, by id. */
    struct frame_sealer sealer;

    /* `now` is a clock that skips long pauses of this process, so that a node that was paused does not take
     * the others for dead. `read_at` is the real monotonic time of its last update. */
    int64_t now, read_at;
    int64_t heartbeat_at, tick_at, handover_at, error_logged_at;
    int64_t tunnels_opened, owned, replicas_logged;
    saker_msg idle_msg;
    bool idle_msg_sent, draining, closing;

    _Atomic enum { NODE_STARTING, NODE_STARTED, NODE_REFUSED } start;
    struct error refusal;
    struct partition partitions[];
};

#define FOR_PARTITIONS(partition, node)                                                                      \
    for (struct partition *partition = (node)->partitions; /* NOLINT(bugprone-macro-parentheses) */          \
         (partition) < (node)->partitions + (node)->store.partitions; (partition)++)

/* node.c */
extern const saker_behavior node_behavior;
/* Keeps a copy, for each store that the node will open. */
MUST_CHECK bool node_keep_rulebook(struct node *node, const struct rulebook *book);
/* Logs an error, at a limited rate. A permanent error during start-up makes the start fail instead. */
void node_report_error(struct node *node, const char *why, bool is_permanent);
/* Raises the size of the largest body that this node accepts. */
void node_allow_body(struct node *node, int64_t size);
/* A copy with only this partition's queues, or NULL. */
struct rulebook *partition_rulebook(const struct partition *partition, struct slice packed);
void partition_reload(struct partition *partition, struct slice packed);

/* ownership.c */
/* Whether batches can be sent to the partition's owner now, be that this node or another. */
bool partition_is_open(const struct partition *partition);
void ownership_note_serving(struct partition *partition, uint64_t node, int64_t epoch, uint64_t claimed_end);
void ownership_update(struct partition *partition);
void ownership_task_done(struct partition *partition);
void ownership_store_ended(struct partition *partition);

/* tasks.c */
void engine_task_start(struct partition *partition, enum task_kind kind);
void engine_task_free(struct engine_task *task);

/* routed_batch.c */
struct routed_batch *routed_find(struct routed_batch *table, int64_t id);
/* NULL when out of memory. */
struct routed_batch *routed_find_or_add(struct routed_batch **table, int64_t id, size_t sessions);
void routed_free(struct routed_batch **table, struct routed_batch *routed);
void routed_hold(struct partition *partition, struct routed_batch *routed);
void routed_unlist(struct routed_batch *routed);
/* These two handle the owner's news that the batch waits, or is offered messages of this size. */
void routed_on_wait(struct routed_batch *routed);
void routed_on_offer(struct routed_batch *routed, size_t bytes);
/* From here on it may have run. */
void routed_accept_offer(struct routed_batch *routed);
void routed_cancel(struct routed_batch *routed);
/* Handles a batch that has come back. If it has not run, its `done` equals its `first`. */
void routed_returned(struct routed_batch *routed);
/* Sends the held batches, in order, for as long as the partition is open. */
void routed_dispatch_held(struct partition *partition);

/* own_clients.c */
void own_client_accept(struct node *node, struct batch *client);
/* Called just before a batch is sent. False if the batch was refused instead. */
bool own_client_prepare(struct routed_batch *routed);
void own_client_on_wait(struct routed_batch *routed);
void own_client_on_offer(struct routed_batch *routed, size_t bytes);
void own_client_accept_offer(struct routed_batch *routed);
void own_client_returned(struct routed_batch *routed);
void own_client_refuse(struct routed_batch *routed);
/* For a partition that is not open: answers the held batches whose time is up. */
void own_clients_expire(struct partition *partition);

/* frames.c */
struct word node_channel(const struct partition *partition, uint64_t node);
void frames_receive(struct partition *partition);
void frames_send(struct partition *partition, struct tunnel *tunnel);
void frames_close_bus(struct partition *partition);
/* Whether the node at the tunnel's other end has unsubscribed, or has been silent for this long. */
bool tunnel_is_dead(const struct partition *partition, const struct tunnel *tunnel, int64_t timeout_ms);

/* uplink.c */
void uplink_send(struct routed_batch *routed);
void uplink_receive_frame(struct partition *partition, const struct frame *frame, struct slice bytes);
/* Opens a new tunnel to `owner`. Batches in flight that may have run fail, and the others are held again. */
void uplink_reset(struct partition *partition, uint64_t owner);
void uplink_update(struct partition *partition, bool heartbeat);

/* peers.c */
struct peer *peer_find(const struct partition *partition, uint64_t node);
void peers_receive_frame(struct partition *partition, const struct frame *frame, struct slice bytes);
void peer_batch_on_wait(struct routed_batch *routed);
void peer_batch_on_offer(struct routed_batch *routed, size_t bytes);
void peer_batch_returned(struct routed_batch *routed);
void peers_send_goaway(struct partition *partition);
void peers_update(struct partition *partition, bool heartbeat);
void peers_drop_all(struct partition *partition);

#endif
