/* Running tests on the device that the process's settings name, with tensors made on the CPU. */
#ifndef TEST_SUPPORT_DEVICE_H
#define TEST_SUPPORT_DEVICE_H

#include "test.h"

/* As ji_compile, with copies of the graph's weights on the device. */
ji_program *test_compile(ji_graph *graph);

/* As a checked ji_run. Tensors go to the device and back with their strides, their alignment and
 * any memory that they share, between sentinels. With TEST_APART in the environment, each storage
 * is instead an allocation that ends where it does, for a memory checker. */
ji_status test_run(ji_program *program, int32_t input_count, ji_tensor *const *inputs,
                   int32_t output_count, ji_tensor **outputs);

/* Each skips the test if what it names is missing, unless TEST_NEEDS_GPU or TEST_NEEDS_NVRTC is
 * in the environment. The first also makes "cuda" the process's device. */
void test_need_gpu(void);
void test_need_nvrtc(void);

/* Generates and compiles a CPU program's kernels for a GPU, and loads and runs nothing. */
void test_compile_for_gpu(ji_graph *graph, ji_tensor *const *inputs, int32_t architecture);

#endif
