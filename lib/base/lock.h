/* A file's own mutex, which fork() waits for, so that a child never inherits half-done work. */
#ifndef JI_LOCK_H
#define JI_LOCK_H

#include <pthread.h>

/* Defines lock_NAME() and unlock_NAME(). No code holds two of these at once. */
#define JI_FORK_SAFE_LOCK(name)                                                                    \
    static pthread_mutex_t name##_mutex = PTHREAD_MUTEX_INITIALIZER;                               \
    static void lock_##name(void) {                                                                \
        pthread_mutex_lock(&name##_mutex);                                                         \
    }                                                                                              \
    static void unlock_##name(void) {                                                              \
        pthread_mutex_unlock(&name##_mutex);                                                       \
    }                                                                                              \
    __attribute__((constructor)) static void hold_##name##_across_fork(void) {                     \
        pthread_atfork(lock_##name, unlock_##name, unlock_##name);                                 \
    }

#endif
