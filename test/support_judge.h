/* Judging any number of programs against one result of the reference, without ending the test.
 *
 * Rounding can carry the operand of an op such as floor or argmax across a jump, and then no
 * tolerance would cover the result or anything that follows. So such a jump is made an output. If
 * the program's result there is one that its operands' error bounds allow, the reference goes on
 * from that result, and everything else is held to its usual tolerance. */
#ifndef TEST_SUPPORT_JUDGE_H
#define TEST_SUPPORT_JUDGE_H

#include "reference/reference.h"
#include "support.h"

/* Bounds on the errors of the operands of the op that makes an output. Zeros unless it jumps. */
typedef struct test_jump {
    double errors[2];
} test_jump;

static inline bool test_may_jump(test_jump jump) {
    return jump.errors[0] + jump.errors[1] > 0;
}

/* ---- support_trial.c */

typedef enum test_verdict {
    TEST_AGREES,
    TEST_ILL_CONDITIONED, /* it agrees once the reference has followed it across some jumps */
    TEST_WRONG
} test_verdict;

typedef struct test_judge test_judge;

/* Runs the reference. `jumps` is NULL, or has an entry for each output. It is borrowed, as is all
 * that the trial points to. */
test_judge *test_judge_new(const test_trial *trial, const test_jump *jumps);
void test_judge_free(test_judge *judge);

ji_status test_judge_status(const test_judge *judge); /* the reference's */

/* Runs a program twice, into its own outputs and into guarded ones, and gives the worse verdict. */
test_verdict test_judge_program(test_judge *judge, ji_program *program);

/* Why the last verdict was TEST_WRONG. */
const char *test_judge_complaint(const test_judge *judge);

/* Prints the graph, the inputs' layouts, the latest note and the complaint. */
void test_judge_print(const test_judge *judge);

/* As test_check_stages. */
void test_judge_stages(test_judge *judge);

/* ---- support_jumps.c */

/* Gives y, which the reference has just computed, each element of `claim` that a change in its
 * operands within the bounds would explain. */
void test_follow_jump(ji_array *y, const ji_tensor *claim, test_jump jump);

#endif
