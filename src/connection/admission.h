/* admission.h: admission control, which holds producers back when the store cannot keep up. Only batches with
 * puts pass through it.
 *
 * A batch's weight is the size of its bodies plus a fixed cost for each. The total weight of puts that are at
 * the store and not yet durable is limited by max_pending_puts. That bounds each commit, and so the time that
 * a consumer waits behind producers. Further batches queue in the stage "admission", whose queue limit and
 * response-time controller decide when to refuse them instead. Any thread may call. */
#ifndef CONNECTION_ADMISSION_H
#define CONNECTION_ADMISSION_H

#include <pthread.h>
#include <saker/saker.h>
#include <stdatomic.h>

struct admission {
    saker_runtime *runtime;
    saker_stage *stage;
    _Atomic int64_t limit, weight, waiting;
    pthread_mutex_t lock;
    pthread_cond_t room;
    bool closed;
};

enum admission_verdict {
    ADMISSION_NOW,
    ADMISSION_LATER, /* `to` gets a message of the given type once the weight has been admitted. */
    ADMISSION_REFUSED
};

SAKER_MUST_CHECK saker_status admission_open(struct admission *admission, saker_runtime *runtime);
void admission_configure(struct admission *admission, int64_t limit);
/* Weight that is admitted, now or later, must be given back with admission_release. */
enum admission_verdict admission_request(struct admission *admission, int64_t weight, saker_ref to,
                                         uint16_t type);
void admission_release(struct admission *admission, int64_t weight);
/* Lets everything through from now on, so that the stage's thread can end. */
void admission_close(struct admission *admission);

#endif
