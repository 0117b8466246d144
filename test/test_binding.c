/* Binding while runs are in progress, and what a run may share with the bound tensors. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "runtime/program.h"
#include "support.h"

/* y = wait(x) * w, for one element each. The host's function `wait` copies, then calls `during`. */
typedef struct subject {
    ji_program *program;
    ji_tensor *x;
    ji_tensor *other_weight;
    void (*during)(struct subject *s);
    sem_t entered;
    sem_t may_leave;
} subject;

static ji_status copy_and_call(void *context, const ji_extern_call *call) {
    subject *s = context;
    void (*during)(subject *) = s->during;
    if (during) {
        s->during = NULL;
        during(s);
    }
    return ji_tensor_copy(call->outputs[0], call->inputs[0], NULL);
}

static void set_up(subject *s, void (*during)(subject *s)) {
    ji_tensor *w = test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(2));
    ji_graph *g = ji_graph_new();
    ji_value call = ji_extern(g, "wait", JI_VALUES(ji_input(g, "x", JI_F32, "1")));
    ji_value copy = ji_extern_result(g, call, JI_F32, JI_LIST(1));
    ji_output(g, "y", ji_mul(g, copy, ji_weight(g, "w", w)));
    *s = (subject){ji_compile(g), test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(1)),
                   test_tensor_of(JI_F32, JI_LIST(1), TEST_REALS(3)), .during = during};
    CHECK(sem_init(&s->entered, 0, 0) == 0 && sem_init(&s->may_leave, 0, 0) == 0);
    CHECK_OK(ji_program_bind_extern(s->program, "wait", copy_and_call, s));
    ji_graph_free(g);
    ji_tensor_free(w);
}

static void tear_down(const subject *s) {
    ji_program_free(s->program);
    ji_tensor_free(s->x);
    ji_tensor_free(s->other_weight);
}

static double run(const subject *s) {
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(s->program, 1, &s->x, 1, &y));
    double result = test_get(y, 0);
    ji_tensor_free(y);
    return result;
}

static void *run_old(void *s) {
    CHECK_EQUAL(run(s), 2);
    return NULL;
}

static void *bind_other(void *context) {
    const subject *s = context;
    CHECK_OK(ji_program_bind(s->program, "w", s->other_weight));
    return NULL;
}

static void *let_leave(void *context) {
    sem_post(&((subject *)context)->may_leave);
    return NULL;
}

static void wait_then_run_again(subject *s) {
    sem_post(&s->entered);
    sem_wait(&s->may_leave);
    CHECK_EQUAL(run(s), 2); /* this one must not wait for the binding, which waits for it */
}

TEST(binding_goes_before_runs_that_come_later) {
    subject s;
    set_up(&s, wait_then_run_again);
    pthread_t threads[3];
    CHECK(pthread_create(&threads[0], NULL, run_old, &s) == 0);
    sem_wait(&s.entered);
    CHECK(pthread_create(&threads[1], NULL, bind_other, &s) == 0);
    while (!s.program->binding.is_wanted)
        sched_yield();
    CHECK(pthread_create(&threads[2], NULL, let_leave, &s) == 0);
    CHECK_EQUAL(run(&s), 3);
    for (int i = 0; i < JI_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    tear_down(&s);
}

static void try_to_bind(subject *s) {
    CHECK_ERROR(ji_program_bind(s->program, "w", s->other_weight), JI_ERROR_ARGUMENT, "own run");
    CHECK_ERROR(ji_program_bind_extern(s->program, "wait", copy_and_call, s), JI_ERROR_ARGUMENT,
                "own run");
}

TEST(binding_from_inside_a_run_is_an_error) {
    subject s;
    set_up(&s, try_to_bind);
    CHECK_EQUAL(run(&s), 2);
    tear_down(&s);
}

TEST(binding_is_not_written_to_as_an_output) {
    ji_tensor *p = test_tensor(1, JI_F32, JI_LIST(4096));
    ji_graph *g = ji_graph_new();
    ji_output(g, "y", ji_flip(g, ji_parameter(g, "p", p), JI_LIST(0)));
    ji_program *program = ji_compile(g);
    CHECK_ERROR(ji_run(program, 0, NULL, 1, &p), JI_ERROR_ARGUMENT,
                "output \"y\" shares memory with parameter \"p\"");
    ji_program_free(program);
    ji_graph_free(g);
    ji_tensor_free(p);
}

TEST(binding_other_strides_frees_what_the_old_variant_held) {
    float data[64] = {0};
    ji_tensor *x = test_tensor(1, JI_F32, JI_LIST(8, 8));
    ji_tensor *turned = ji_tensor_wrap(data, JI_F32, JI_LIST(8, 8), (int64_t[]){1, 8});
    ji_graph *g = ji_graph_new();
    ji_value w = ji_exp(g, ji_weight(g, "w", x));
    ji_output(g, "y", ji_mul(g, ji_input(g, "x", JI_F32, "8, 8"), w));
    ji_program *program = ji_compile(g);
    ji_tensor *y = NULL;
    CHECK_OK(ji_run(program, 1, &x, 1, &y));
    const ji_executable *old = program->variants->executable;
    CHECK(old->prepared[0].data && old->idle);
    CHECK_OK(ji_program_bind(program, "w", turned));
    CHECK(!old->prepared && !old->idle);
    CHECK_OK(ji_run(program, 1, &x, 1, &y));
    CHECK_TENSOR(y, x, TEST_EXACT);
    CHECK_CONTAINS(ji_program_source(program, 0), "kernel_0");
    ji_program_free(program);
    ji_graph_free(g);
    test_free_tensors(3, (ji_tensor *[]){x, turned, y});
}

TEST(binding_a_run_that_succeeds_leaves_the_last_error) {
    subject s;
    set_up(&s, NULL);
    CHECK_ERROR(ji_program_bind(s.program, "v", s.x), JI_ERROR_ARGUMENT, "no weight");
    CHECK_EQUAL(run(&s), 2);
    CHECK_ERROR(ji_last_status(), JI_ERROR_ARGUMENT, "no weight");
    tear_down(&s);
}
