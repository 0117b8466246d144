/* The bare matrix product that the autotuner times in a kernel's stead. */
#pragma once

#include "gemm_streamed.cuh"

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

template <class T> JI_DEVICE auto ji_proxy_epilogue(ji_proxy_matrix<T> out) {
    const auto finish = [=](int batch, int row, int col, auto like) {
        return [=](decltype(like) sums) {
            constexpr int LANES = sizeof sums / sizeof(float);
            ji_vector<T, LANES> stored;
#pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                stored[lane] = (T)sums[lane];
            ji_lanes_at(out.data + (batch * out.batch_step + row * out.pitch + col), sums) = stored;
        };
    };
    return ji_make_epilogue<true, JI_CHUNK_BYTES / sizeof(T)>(finish, true);
}

template <bool MAPPED, class Operand>
JI_DEVICE auto ji_proxy_source(Operand operand, const ji_tensor_map &map, int splits) {
    const auto locate = [=](int batch) { return ji_batch_point{batch / splits}; };
    if constexpr (MAPPED)
        return ji_make_source(operand, map, locate);
    else
        return ji_make_source(operand);
}

template <class T> struct ji_proxy_problem { /* every size is a multiple of 8 */
    ji_tensor_map maps[2];
    ji_proxy_matrix<T> a, b, out;
    ji_gemm_sizes<int> sizes;
    int pieces;
};

template <class Shape, bool A_DEPTH_MINOR, bool B_DEPTH_MINOR, class T>
JI_DEVICE void ji_proxy(const ji_proxy_problem<T> &p) {
    ji_gemm<Shape>((int)blockIdx.x, p.sizes, ji_proxy_operand<A_DEPTH_MINOR>(p.a, p.sizes.splits),
                   ji_proxy_operand<B_DEPTH_MINOR>(p.b, p.sizes.splits), ji_proxy_epilogue(p.out));
}

template <class Shape, bool A_DEPTH_MINOR, bool B_DEPTH_MINOR, bool A_MAPPED, bool B_MAPPED,
          class T>
JI_DEVICE void ji_proxy(const ji_proxy_problem<T> &p) {
    const auto a = ji_proxy_operand<A_DEPTH_MINOR>(p.a, p.sizes.splits);
    const auto b = ji_proxy_operand<B_DEPTH_MINOR>(p.b, p.sizes.splits);
    ji_gemm_streamed<Shape>(
        p.pieces, p.sizes, ji_proxy_source<A_MAPPED>(a, p.maps[0], p.sizes.splits),
        ji_proxy_source<B_MAPPED>(b, p.maps[1], p.sizes.splits), ji_proxy_epilogue(p.out));
}
