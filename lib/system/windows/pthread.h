/* POSIX's locks, as Windows' slim reader/writer locks. Those need no memory and no clean-up. */
#ifndef JI_WINDOWS_PTHREAD_H
#define JI_WINDOWS_PTHREAD_H

#include <stdbool.h>

typedef struct ji_slim_lock {
    void *state;
    bool is_exclusive;
} ji_slim_lock;

int ji_slim_lock_init(ji_slim_lock *lock, const void *attributes);
int ji_slim_lock_share(ji_slim_lock *lock);
int ji_slim_lock_take(ji_slim_lock *lock);
int ji_slim_lock_release(ji_slim_lock *lock);
int ji_once(void **state, void (*run)(void));

typedef void *pthread_once_t;
typedef ji_slim_lock pthread_mutex_t;
typedef ji_slim_lock pthread_rwlock_t;

/* clang-format off */
#define PTHREAD_MUTEX_INITIALIZER {0}
/* clang-format on */
#define PTHREAD_ONCE_INIT ((void *)0)
#define pthread_once ji_once
#define pthread_mutex_init ji_slim_lock_init
#define pthread_mutex_lock ji_slim_lock_take
#define pthread_mutex_unlock ji_slim_lock_release
#define pthread_mutex_destroy(lock) ((void)(lock))
#define pthread_rwlock_init ji_slim_lock_init
#define pthread_rwlock_rdlock ji_slim_lock_share
#define pthread_rwlock_wrlock ji_slim_lock_take
#define pthread_rwlock_unlock ji_slim_lock_release
#define pthread_rwlock_destroy(lock) ((void)(lock))

/* There is no fork(). */
#define pthread_atfork(before, in_parent, in_child) ((void)(before), (void)(in_parent))

#endif
