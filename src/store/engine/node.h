/* node.h: the engine store's actor, and what its files offer one another. Only that actor touches this state.
 *
 *     a client's batch -> a call -> held -> the partition's store here, or its owner's by the uplink -> back
 *     a peer's stream  -> a call -> held -> the partition's store here -> back over the stream
 *
 * Whatever blocks is a task on the stage "engine", one at a time for each partition. */
#ifndef STORE_ENGINE_NODE_H
#define STORE_ENGINE_NODE_H

#include "store/engine/engine_store.h"
#include "store/engine/partitions.h"
#include "store/engine/stream.h"

enum { NODE_PUMP = STORE_MESSAGE_END, NODE_TASK_DONE };

enum {
    HEARTBEAT_MS = 250,
    SUSPECT_MS = 1000,  /* A node or an engine that is silent for this long is given no further work. */
    TAKEOVER_MS = 2000, /* An owner that is silent for this long is replaced. */
};

/* What a connection has in one partition. It ends with the partition's generation. */
struct partition_session {
    uint64_t generation;
    struct session *session; /* The store's, if that is on this node. */
    int64_t open_reads;      /* At most this many. */
    bool has_lost_reads;     /* They have come back, and the client does not know. */
};

/* Stands for a session where it only matters that there is one. */
#define SOME_SESSION(call) ((struct session *)(void *)(call))

/* A batch on its way. Between batches, it lasts only while its connection has a session. */
struct call {
    struct batch batch;
    /* It is for one of these two, or for neither once its peer has gone. */
    struct batch *client;
    struct peer *peer;
    int64_t id; /* The client's batch_id. */
    UT_hash_handle hh;
    struct partition *partition;
    enum { CALL_IDLE, CALL_HELD, CALL_AWAY } state;
    TAILQ_ENTRY(call) link;
    bool is_waiting; /* It is away, and known to have had no effect yet. */
    bool is_sweeping;
    int64_t held_at;
    int64_t wait_until; /* 0 until it has waited, then OP_FROM_SETTINGS or a time. */
    int64_t offset;     /* In the uplink. */
    struct sweep sweep;
    struct partition_session sessions[]; /* A client's. */
};
TAILQ_HEAD(call_list, call);

/* A node that forwards to this owner. */
struct peer {
    struct node_stream stream;
    UT_hash_handle hh;
    struct call *calls;
    int64_t partitions_owned;
    bool is_suspect;
};

/* A frame to which the engine has yet to reply. */
struct publication {
    STAILQ_ENTRY(publication) link;
    uint64_t node;
    int64_t end; /* Of its bytes in the stream, or 0. */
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
    RESIGNING, /* It lets the calls under way end, */
    CLOSING,   /* then its store, */
    PARTING,   /* and tells its peers. */
};

struct partition {
    struct node *node;
    unsigned number;
    struct engine_disk disk;
    struct catalog catalog;
    /* The latest owner that is known to have served: who, in which epoch, and up to where in the log. */
    uint64_t served_by, served_end;
    int64_t served_epoch;
    uint64_t claimed_end; /* Of the log, as this node found it. */
    enum role role;
    struct store *store;
    uint64_t generation; /* Rises whenever the sessions end. */
    struct call_list held, away;
    size_t under_way; /* Those that are away and not waiting. */

    struct engine_task task;
    int64_t probe_at, claim_at, serves_at, parted_at;
    bool releases;
    uint64_t successor;     /* The peer that is to claim it, or 0 for any. */
    bool engine_is_up;      /* It answers, and can take writes. */
    int64_t up_at, down_at; /* When it last did, and last did not. */
    int64_t closed_since;   /* 0 while calls can go on. */
    bool has_given_up, has_started;

    struct bus *bus;
    STAILQ_HEAD(, publication) publications;
    struct node_stream uplink;
    bool owner_is_serving, owes_rulebook;
    struct peer *peers;
};

struct node {
    struct store store;
    struct engine *engine, *own_engine;
    struct local_store_options options;
    saker_actor *actor;
    saker_stage *stage;
    struct buffer rulebook; /* Packed. */
    struct call *calls;     /* Its clients'. */
    struct frame_sealer sealer;

    /* This clock stands still while the process is paused, so that others are not blamed for the silence. */
    int64_t now, read_at;
    int64_t heartbeat_at, tick_at, handover_at, complained_at;
    int64_t streams, owned, replicas_logged;
    saker_msg pump;
    bool pump_due, draining, closing;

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
/* Logs it, at a bounded rate. While the node is starting, permanent trouble ends that. */
void node_complain(struct node *node, const char *why, bool is_permanent);
void node_allow_body(struct node *node, int64_t size);
/* A copy with only this partition's queues, or NULL. */
struct rulebook *partition_rulebook(const struct partition *partition, struct slice packed);
void partition_reload(struct partition *partition, struct slice packed);

/* ownership.c */
bool partition_is_open(const struct partition *partition);
void ownership_note_serving(struct partition *partition, uint64_t node, int64_t epoch, uint64_t claimed_end);
void ownership_tend(struct partition *partition);
void ownership_task_done(struct partition *partition);
void ownership_store_ended(struct partition *partition);

/* tasks.c */
void engine_task_start(struct partition *partition, enum task_kind kind);
void engine_task_free(struct engine_task *task);

/* calls.c */
struct call *call_find(struct call *table, int64_t id);
/* Finds it, or adds it. NULL when out of memory. */
struct call *call_obtain(struct call **table, int64_t id, size_t sessions);
void call_free(struct call **table, struct call *call);
void call_hold(struct partition *partition, struct call *call);
void call_unlist(struct call *call);
void call_note_wait(struct call *call, bool is_waiting);
void call_cancel(struct call *call);
/* Its batch is back, with `done` at `first` if it has not run. */
void call_returned(struct call *call);
/* Sends on those that are held, as far as it can. */
void calls_dispatch(struct partition *partition);

/* clients.c */
void client_accept(struct node *node, struct batch *client);
/* Just before it goes. False if it has been refused instead. */
bool client_prepare(struct call *call);
void client_returned(struct call *call);
void client_refuse(struct call *call);
/* For a partition that is not open: ends the held calls that cannot be held any longer. */
void clients_expire(struct partition *partition);

/* frames.c */
struct word node_channel(const struct partition *partition, uint64_t node);
void frames_receive(struct partition *partition);
void frames_send(struct partition *partition, struct node_stream *stream);
void frames_close_bus(struct partition *partition);
/* Whether the node at its other end no longer listens, or has been silent for this long. */
bool stream_is_dead(const struct partition *partition, const struct node_stream *stream, int64_t timeout_ms);

/* uplink.c */
void uplink_send(struct call *call);
void uplink_take_frame(struct partition *partition, const struct frame *frame, struct slice bytes);
/* Starts afresh, towards this node. Calls that may have run fail, and the others are held again. */
void uplink_reset(struct partition *partition, uint64_t owner);
void uplink_tend(struct partition *partition, bool heartbeat);

/* peers.c */
struct peer *peer_find(const struct partition *partition, uint64_t node);
void peers_take_frame(struct partition *partition, const struct frame *frame, struct slice bytes);
void peer_call_returned(struct call *call);
void peers_say_farewell(struct partition *partition);
void peers_tend(struct partition *partition, bool heartbeat);
void peers_drop_all(struct partition *partition);

#endif
