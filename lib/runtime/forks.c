/* Keeping programs usable in a forked child.
 *
 * fork() cannot wait for runs and compiles. They call the host, which may be waiting for the thread
 * that forks, as Python does for its lock. So the child frees each program's locks itself, and
 * abandons what their holders were making. A compiled variant joins its program in one store. */
#include "runtime/forks.h"

#include <string.h>

#include "base/lock.h"
#include "system/threads.h"

JI_FORK_SAFE_LOCK(programs)
static ji_program *programs;
static _Thread_local char this_thread; /* its address names the thread, in a child too */

void ji_forks_hold(void) {
    lock_programs();
}

void ji_forks_allow(void) {
    unlock_programs();
}

void ji_forks_watch(ji_program *program) {
    lock_programs();
    program->next = programs;
    program->link = &programs;
    if (programs)
        programs->link = &program->next;
    programs = program;
    unlock_programs();
}

void ji_forks_unwatch(ji_program *program) {
    lock_programs();
    *program->link = program->next;
    if (program->next)
        program->next->link = program->link;
    unlock_programs();
}

void ji_start_compiling(ji_program *program) {
    pthread_mutex_lock(&program->compiling);
    program->compiler = &this_thread;
}

void ji_stop_compiling(ji_program *program) {
    program->compiler = NULL;
    pthread_mutex_unlock(&program->compiling);
}

/* ---- In the child */

static void recover_variant(const ji_variant *variant, bool was_compiling) {
    ji_executable *e = variant->executable;
    if (!e) /* a package was still being loaded */
        return;
    pthread_mutex_init(&e->lock, NULL);
    if (variant->retired) { /* its memory may be half freed */
        e->idle = NULL;
        e->prepared = NULL;
        e->prepared_block = NULL;
    } else if (was_compiling && !variant->prepared && !e->prepared_block) {
        memset(e->prepared, 0, e->plan.buffers.count * sizeof *e->prepared);
    }
}

/* A thread that forks from inside a callback keeps the locks that it has. */
static void recover_programs(void) {
    for (ji_program *program = programs; program; program = program->next) {
        bool is_ours = program->compiler == &this_thread;
        for (const ji_variant *v = program->variants; v; v = v->next)
            recover_variant(v, program->compiler && !is_ours);
        ji_binding_recover(&program->binding);
        if (!is_ours) {
            program->compiler = NULL;
            pthread_mutex_init(&program->compiling, NULL);
        }
    }
}

__attribute__((constructor)) static void watch_forks(void) {
    ji_after_fork(recover_programs);
}
