/* Keeps SIGXFSZ from the host by blocking it on the writing thread, so that no handler changes. */
#include "base/size_limit.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

static sigset_t size_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    return set;
}

bool ji_hold_size_signal(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY)
        return false;
    sigset_t set = size_signal();
    sigset_t before;
    return pthread_sigmask(SIG_BLOCK, &set, &before) == 0 && !sigismember(&before, SIGXFSZ);
}

void ji_drop_size_signal(bool is_held) {
    if (!is_held)
        return;
    sigset_t set = size_signal();
    while (sigtimedwait(&set, NULL, &(struct timespec){0}) < 0 && errno == EINTR)
        continue;
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}
