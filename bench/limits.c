/* A core's peak rates of multiply-adds and of reading. machine.py builds this for the host. */
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

#ifdef __aarch64__
#define CHAINS 24
#else
#define CHAINS 12 /* enough to hide the latency on every port, and few enough for the registers */
#endif

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

/* Returns the operations done. The sum is stored so that none can be optimised away. */
int64_t bench_multiply_add(int64_t steps, float *sum) {
    vector chains[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        chains[i] = (vector){*sum} + (float)(i + 2);
    for (int64_t step = 0; step < steps; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            chains[i] = chains[i] * 0.75F + 0.25F;
    }
    for (int i = 0; i < CHAINS; i++)
        for (int lane = 0; lane < LANES; lane++)
            *sum += chains[i][lane];
    return 2 * steps * CHAINS * LANES;
}

/* Adds up aligned floats, from `streams` places at once: memory serves several faster than one. */
float bench_read(const vector *data, int64_t bytes, int64_t streams) {
    const int64_t length = bytes / (int64_t)sizeof *data / streams / 4 * 4;
    vector sums[4] = {{0}};
    for (int64_t at = 0; at < length; at += 4) {
        for (const vector *from = data + at; from < data + streams * length; from += length) {
#pragma GCC unroll 4
            for (int i = 0; i < 4; i++)
                sums[i] += from[i];
        }
    }
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++)
        sum += (sums[0] + sums[1] + sums[2] + sums[3])[lane];
    return sum;
}
