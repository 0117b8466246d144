/* The bare matrix product that the autotuner times in a kernel's stead. */
#pragma once

#include "gemm.cuh"

template <class T> struct ji_proxy_matrix {
    T *data;
    int pitch;
    int batch_step;
};

template <bool DEPTH_MINOR, class T>
JI_DEVICE auto ji_proxy_operand(ji_proxy_matrix<T> m, int splits) {
    const auto place = [=](int batch, int major, int minor) {
        const T *address = m.data + (batch / splits * m.batch_step + major * m.pitch + minor);
        return ji_even_place<T>{{address, true}, m.pitch};
    };
    const auto value = [](int, int, int) { return T(); };
    return ji_make_operand<JI_CHUNKED, DEPTH_MINOR>(value, place, true);
}

/* Every size is a multiple of 8. */
template <class Shape, bool A_DEPTH_MINOR, bool B_DEPTH_MINOR, class T>
JI_DEVICE void ji_proxy(ji_gemm_sizes<int> sizes, ji_proxy_matrix<T> a, ji_proxy_matrix<T> b,
                        ji_proxy_matrix<T> out) {
    const auto finish = [=](int batch, int row, int col, auto sums) {
        constexpr int LANES = sizeof sums / sizeof(float);
        ji_vector<T, LANES> stored;
#pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            stored[lane] = (T)sums[lane];
        ji_lanes_at(out.data + (batch * out.batch_step + row * out.pitch + col), sums) = stored;
    };
    ji_gemm<Shape>((int)blockIdx.x, sizes, ji_proxy_operand<A_DEPTH_MINOR>(a, sizes.splits),
                   ji_proxy_operand<B_DEPTH_MINOR>(b, sizes.splits),
                   ji_make_epilogue<true, JI_CHUNK_BYTES / sizeof(T)>(finish, true));
}
