/* The thread pool, and how many threads it takes the process to have. */
#include "test.h"

#include "base/host.h"
#include "files.h"
#include "runtime/pool.h"
#include "system/linux/cgroup.h"

#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_TASKS = 40,
    PATIENCE_SECONDS = 30 /* turns a hang into a failure */
};

/* Plain writes, so that the thread sanitizer checks the pool's ordering. */
static void count_visit(void *visits, int32_t index) {
    ((int *)visits)[index]++;
}

static bool visits_each_once(int launches) {
    for (int launch = 0; launch < launches; launch++) {
        int visits[MOST_TASKS] = {0};
        int32_t count = launch % MOST_TASKS;
        ji_parallel_for(count, count_visit, visits);
        for (int32_t i = 0; i < MOST_TASKS; i++)
            if (visits[i] != (i < count))
                return false;
    }
    return true;
}

TEST(pool_runs_each_task_once) {
    CHECK(visits_each_once(20000));
}

static void launch_within(void *results, int32_t index) {
    ((bool *)results)[index] = visits_each_once(100);
}

TEST(pool_launches_nest) {
    bool results[8] = {false};
    ji_parallel_for(JI_COUNT(results), launch_within, results);
    for (int32_t i = 0; i < JI_COUNT(results); i++)
        CHECK(results[i]);
}

static void *launch_many(void *result) {
    *(bool *)result = visits_each_once(4000);
    return NULL;
}

TEST(pool_serves_many_callers) {
    pthread_t threads[6];
    bool results[JI_COUNT(threads)];
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, launch_many, &results[i]), 0);
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    for (int32_t i = 0; i < JI_COUNT(threads); i++)
        CHECK(results[i]);
}

typedef struct meeting {
    void (*action)(void *result);
    void *result;
    atomic_bool joined;
} meeting;

/* The caller's task lasts until a worker has taken the other. */
static void meet(void *argument, int32_t index) {
    meeting *m = argument;
    if (index == 1) {
        atomic_store(&m->joined, true);
        m->action(m->result);
    }
    for (int i = 0; i < PATIENCE_SECONDS * 1000 && !atomic_load(&m->joined); i++)
        usleep(1000);
}

static void run_on_worker(void (*action)(void *result), void *result) {
    if (ji_usable_threads() < 2)
        test_skip("needs two CPUs");
    ji_parallel_for(2, meet, &(meeting){.action = action, .result = result});
}

static void note_thread_slowly(void *thread) {
    usleep(20000);
    *(pthread_t *)thread = pthread_self();
}

static bool worker_helps(void) {
    pthread_t thread = pthread_self();
    run_on_worker(note_thread_slowly, &thread);
    return !pthread_equal(thread, pthread_self());
}

TEST(pool_wakes_sleeping_workers_and_callers) {
    for (int i = 0; i < 3; i++) {
        CHECK(worker_helps());
        usleep(20000);
    }
}

static void note_signal_mask(void *mask) {
    pthread_sigmask(SIG_SETMASK, NULL, mask);
}

TEST(pool_workers_block_signals_but_not_faults) {
    sigset_t mask;
    run_on_worker(note_signal_mask, &mask);
    CHECK(sigismember(&mask, SIGINT) && sigismember(&mask, SIGUSR1));
    CHECK(!sigismember(&mask, SIGSEGV));
    note_signal_mask(&mask);
    CHECK(!sigismember(&mask, SIGUSR1));
}

static void add_to_one(void *number) {
    *(float *)number += 1;
}

TEST(pool_workers_round_to_nearest_whoever_started_them) {
    float sum = FLT_MIN;
    fesetround(FE_UPWARD);
    run_on_worker(add_to_one, &sum);
    fesetround(FE_TONEAREST);
    CHECK(sum == 1);
}

TEST(pool_works_in_a_forked_child) {
    CHECK(worker_helps());
    test_need_fork();
    pid_t child = fork();
    if (child == 0) {
        alarm(2 * PATIENCE_SECONDS);
        _exit(worker_helps() && visits_each_once(1000) ? 0 : 1);
    }
    int status = -1;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

static void run_backwards(void *launches, int32_t count, void (*task)(void *, int32_t),
                          void *argument) {
    ++*(int *)launches;
    while (count-- > 0)
        task(argument, count);
}

TEST(pool_defers_to_the_host) {
    int launches = 0;
    ji_host before = *ji_current_host();
    before.struct_size = sizeof before;
    ji_host host = {
        .struct_size = sizeof host, .context = &launches, .parallel_for = run_backwards};
    CHECK_OK(ji_set_host(&host));
    bool right = visits_each_once(10);
    CHECK_OK(ji_set_host(&before));
    CHECK(right);
    CHECK_EQUAL(launches, 8); /* no task, or one, is no launch */
}

TEST(usable_threads_follow_the_affinity_mask) {
    cpu_set_t all;
    cpu_set_t one;
    CHECK_EQUAL(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQUAL(sched_setaffinity(0, sizeof one, &one), 0);
    int32_t threads = ji_usable_threads();
    CHECK_EQUAL(sched_setaffinity(0, sizeof all, &all), 0);
    CHECK_EQUAL(threads, 1);
    CHECK_EQUAL(ji_usable_threads(), JI_MIN(CPU_COUNT(&all), ji_cgroup_cpus("")));
}

typedef struct quota_case {
    const char *name;
    int32_t cpus;
    const char *groups;
    const char *mounts;
    const char *files[4][2];
} quota_case;

#define UNIFIED "30 24 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
#define LEGACY(group)                                                                              \
    "31 24 0:27 / /set rw - cgroup cgroup rw,cpuset\n"                                             \
    "32 24 0:28 " group " /cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
#define LEGACY_QUOTA(folder, quota)                                                                \
    {folder "/cpu.cfs_quota_us", quota}, {                                                         \
        folder "/cpu.cfs_period_us", "100000\n"                                                    \
    }

static const quota_case quota_cases[] = {
    {"cgroup_without_files", INT32_MAX, "0::/\n", UNIFIED, {{NULL}}},
    {"cgroup_v2_unlimited", INT32_MAX, "0::/\n", UNIFIED, {{"cg/cpu.max", "max 100000\n"}}},
    {"cgroup_v2_rounds_up", 3, "0::/\n", UNIFIED, {{"cg/cpu.max", "250000 100000\n"}}},
    {"cgroup_v2_fraction", 1, "0::/a:b\n", UNIFIED, {{"cg/a:b/cpu.max", "5000 100000\n"}}},
    {"cgroup_v2_tighter_ancestor",
     2,
     "0::/a/b/c\n",
     UNIFIED,
     {{"cg/a/cpu.max", "100000 50000\n"},
      {"cg/a/b/c/cpu.max", "800000 100000\n"},
      {"cg/other/cpu.max", "1 1\n"}}},
    {"cgroup_v2_escaped_mount",
     4,
     "0::/\n",
     "1 2 0:3 / /c\\040g rw - cgroup2 none rw\n",
     {{"c g/cpu.max", "4 1\n"}}},
    {"cgroup_v1_unlimited",
     INT32_MAX,
     "2:cpu,cpuacct:/\n",
     LEGACY("/"),
     {LEGACY_QUOTA("cpu", "-1\n")}},
    {"cgroup_v1_beside_v2",
     6,
     "3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/\n",
     UNIFIED LEGACY("/"),
     {LEGACY_QUOTA("cpu/a", "600000\n"), LEGACY_QUOTA("cpu/x", "100000\n")}},
    {"cgroup_v1_in_a_container",
     2,
     "2:cpu,cpuacct:/pod/box/job\n",
     LEGACY("/pod/box"),
     {LEGACY_QUOTA("cpu", "400000\n"), LEGACY_QUOTA("cpu/job", "200000\n")}},
    {"cgroup_v1_of_a_neighbour",
     INT32_MAX,
     "2:cpu,cpuacct:/pod/box2\n",
     LEGACY("/pod/box"),
     {LEGACY_QUOTA("cpu", "400000\n")}},
    {"cgroup_malformed",
     INT32_MAX,
     "\nx\n1:cpu\n0::/\n",
     " - cgroup2 \n - cgroup\n" UNIFIED,
     {{"cg/cpu.max", "100000 0"}}},
};

static void write_under(const char *root, const char *name, const char *text) {
    char path[1024];
    CHECK(snprintf(path, sizeof path, "%s/%s", root, name) < (int)sizeof path);
    for (char *slash = strchr(path + strlen(root) + 1, '/'); slash;
         slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    CHECK(file);
    bool written = fputs(text, file) >= 0;
    CHECK(fclose(file) == 0 && written);
}

static void check_quota(const void *row) {
    const quota_case *c = row;
    const char *root = test_folder();
    CHECK_EQUAL(ji_cgroup_cpus(root), INT32_MAX);
    write_under(root, "proc/self/cgroup", c->groups);
    write_under(root, "proc/self/mountinfo", c->mounts);
    for (int32_t i = 0; i < JI_COUNT(c->files) && c->files[i][0]; i++)
        write_under(root, c->files[i][0], c->files[i][1]);
    CHECK_EQUAL(ji_cgroup_cpus(root), c->cpus);
}

TEST_TABLE(quotas) {
    for (int32_t i = 0; i < JI_COUNT(quota_cases); i++)
        test_register(quota_cases[i].name, check_quota, &quota_cases[i]);
}

static atomic_int worker_cpus;

/* The owner's task waits, so that a worker has to take the other. */
static void count_a_workers_cpus(void *owner, int32_t index) {
    cpu_set_t mask;
    if (index == 0) {
        while (!worker_cpus)
            sched_yield();
    } else if (!pthread_equal(pthread_self(), *(pthread_t *)owner)) {
        worker_cpus = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : -1;
    }
}

TEST(pool_keeps_workers_off_the_callers_cpu) {
    cpu_set_t before;
    cpu_set_t after;
    CHECK_EQUAL(sched_getaffinity(0, sizeof before, &before), 0);
    if (CPU_COUNT(&before) < 2)
        test_skip("this process has one CPU");
    pthread_t self = pthread_self();
    ji_parallel_for(2, count_a_workers_cpus, &self);
    CHECK_EQUAL(worker_cpus, CPU_COUNT(&before) - 1);
    CHECK_EQUAL(sched_getaffinity(0, sizeof after, &after), 0);
    CHECK(CPU_EQUAL(&before, &after));
}
