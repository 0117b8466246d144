/* The lock between a program's runs and binding. */
#include "runtime/binding.h"

#include "base/host.h"

static _Thread_local const ji_share *innermost;

static bool is_among(const ji_binding_lock *binding, const ji_share *shares) {
    while (shares && shares->of != binding)
        shares = shares->outer;
    return shares != NULL;
}

void ji_binding_init(ji_binding_lock *binding) {
    pthread_rwlock_init(&binding->lock, NULL);
    pthread_mutex_init(&binding->gate, NULL);
}

void ji_binding_destroy(ji_binding_lock *binding) {
    pthread_rwlock_destroy(&binding->lock);
    pthread_mutex_destroy(&binding->gate);
}

void ji_binding_recover(ji_binding_lock *binding) {
    ji_binding_init(binding);
    binding->is_wanted = false;
    if (is_among(binding, innermost))
        pthread_rwlock_rdlock(&binding->lock);
}

void ji_binding_share(ji_binding_lock *binding, ji_share *share) {
    *share = (ji_share){binding, innermost, !is_among(binding, innermost)};
    innermost = share;
    if (!share->is_first)
        return;
    if (binding->is_wanted) {
        pthread_mutex_lock(&binding->gate);
        pthread_mutex_unlock(&binding->gate);
    }
    pthread_rwlock_rdlock(&binding->lock);
}

void ji_binding_unshare(const ji_share *share) {
    innermost = share->outer;
    if (share->is_first)
        pthread_rwlock_unlock(&share->of->lock);
}

ji_status ji_binding_take(ji_binding_lock *binding) {
    if (is_among(binding, innermost))
        return ji_fail(JI_ERROR_ARGUMENT, "a program cannot be bound from inside its own run");
    pthread_mutex_lock(&binding->gate);
    binding->is_wanted = true;
    pthread_rwlock_wrlock(&binding->lock);
    binding->is_wanted = false;
    pthread_mutex_unlock(&binding->gate);
    return JI_OK;
}

void ji_binding_give_back(ji_binding_lock *binding) {
    pthread_rwlock_unlock(&binding->lock);
}
