/* The lock between a program's runs, which share it, and binding, which does not. */
#ifndef JI_BINDING_H
#define JI_BINDING_H

#include <jitind.h>
#include <pthread.h>
#include <stdatomic.h>

typedef struct ji_binding_lock {
    pthread_rwlock_t lock;

    /* A binding that waits holds new runs back. Otherwise runs that overlap would starve it. */
    pthread_mutex_t gate;
    atomic_bool is_wanted;
} ji_binding_lock;

/* A thread's share of a lock. It may have several, since a host's function can run programs. */
typedef struct ji_share {
    ji_binding_lock *of;
    const struct ji_share *outer;
    bool is_first; /* of this thread in this lock */
} ji_share;

void ji_binding_init(ji_binding_lock *binding);
void ji_binding_destroy(ji_binding_lock *binding);

/* In a forked child: forgets every holder but this thread. */
void ji_binding_recover(ji_binding_lock *binding);

void ji_binding_share(ji_binding_lock *binding, ji_share *share);
void ji_binding_unshare(const ji_share *share);

/* Fails if this thread has a share, for which it would wait for ever. */
ji_status ji_binding_take(ji_binding_lock *binding);
void ji_binding_give_back(ji_binding_lock *binding);

#endif
