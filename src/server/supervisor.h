/* supervisor.h: the root of the server's actors. It reloads, and does the work of each phase of shutdown.
 *
 *     server ── signals, listeners, a supervisor on each worker ── its connections
 *            └─ watches the store
 *
 * A connection's failure ends that connection. Any other's, or the store's end, shuts the server down as a
 * failure: what is on disk is then the only state to trust, and a new process starts from it. */
#ifndef SERVER_SUPERVISOR_H
#define SERVER_SUPERVISOR_H

#include "server/setup.h"

/* Runs the server until it has shut down and every actor has stopped; false if that was for a failure.
 * `signal_fd` is a signalfd for SIGHUP, SIGINT and SIGTERM. */
bool supervisor_run(struct server *server, int signal_fd);

#endif
