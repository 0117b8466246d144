/* Threads, locks, semaphores and CPUs on Windows. */
#include "system/threads.h"

#include <limits.h>
#include <process.h>

#include "system/windows/pthread.h"
#include "system/windows/win32.h"

/* ---- CPUs. A process that has not asked for more has those of one group, up to 64. */

static DWORD_PTR allowed_mask(void) {
    DWORD_PTR allowed = 0;
    DWORD_PTR all = 0;
    return GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) ? allowed : 0;
}

int32_t ji_allowed_cpus(void) {
    DWORD_PTR mask = allowed_mask(); /* empty if the process spans groups */
    DWORD count =
        mask ? (DWORD)__builtin_popcountll(mask) : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return (int32_t)JI_MAX(1, JI_MIN(count, JI_MOST_THREADS));
}

int32_t ji_cpu_quota(void) {
    return INT32_MAX;
}

int ji_current_cpu(void) {
    return (int)GetCurrentProcessorNumber();
}

/* ---- Threads */

static unsigned __stdcall call(void *run) {
    ((void (*)(void))run)();
    return 0;
}

/* FreeLibrary holds a lock that a thread needs to end, so a DLL that has threads must stay. */
bool ji_thread_start(ji_thread *thread, void (*run)(void)) {
    static const wchar_t inside[] = L"";
    HMODULE self = NULL;
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            inside, &self))
        return false;
    *thread = _beginthreadex(NULL, 0, call, (void *)run, 0, NULL);
    return *thread != 0;
}

static HANDLE handle_of(ji_thread thread) {
    return (HANDLE)thread; /* NOLINT(performance-no-int-to-ptr): as _beginthreadex gives it */
}

void ji_thread_join(ji_thread thread) {
    WaitForSingleObject(handle_of(thread), INFINITE);
    CloseHandle(handle_of(thread));
}

void ji_thread_yield(void) {
    SwitchToThread();
}

void ji_threads_avoid(const ji_thread *threads, int32_t count, int cpu) {
    DWORD_PTR others = allowed_mask() & ~((DWORD_PTR)1 << cpu);
    for (int32_t i = 0; others && i < count; i++)
        SetThreadAffinityMask(handle_of(threads[i]), others);
}

bool ji_after_fork(JI_UNUSED void (*forget)(void)) {
    return true;
}

/* ---- Semaphores */

bool ji_semaphore_init(ji_semaphore *semaphore) {
    semaphore->handle = CreateSemaphoreW(NULL, 0, LONG_MAX, NULL);
    return semaphore->handle != NULL;
}

void ji_semaphore_post(ji_semaphore *semaphore) {
    ReleaseSemaphore(semaphore->handle, 1, NULL);
}

void ji_semaphore_wait(ji_semaphore *semaphore) {
    WaitForSingleObject(semaphore->handle, INFINITE);
}

/* ---- Locks */

int ji_slim_lock_init(ji_slim_lock *lock, JI_UNUSED const void *attributes) {
    *lock = (ji_slim_lock){0};
    return 0;
}

int ji_slim_lock_share(ji_slim_lock *lock) {
    AcquireSRWLockShared((SRWLOCK *)&lock->state);
    return 0;
}

int ji_slim_lock_take(ji_slim_lock *lock) {
    AcquireSRWLockExclusive((SRWLOCK *)&lock->state);
    lock->is_exclusive = true;
    return 0;
}

int ji_slim_lock_release(ji_slim_lock *lock) {
    if (lock->is_exclusive) {
        lock->is_exclusive = false;
        ReleaseSRWLockExclusive((SRWLOCK *)&lock->state);
    } else {
        ReleaseSRWLockShared((SRWLOCK *)&lock->state);
    }
    return 0;
}

static BOOL CALLBACK call_once(JI_UNUSED INIT_ONCE *once, void *run, JI_UNUSED void **result) {
    call(run);
    return TRUE;
}

int ji_once(void **state, void (*run)(void)) {
    return !InitOnceExecuteOnce((INIT_ONCE *)state, call_once, (void *)run, NULL);
}
