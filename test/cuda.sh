#!/bin/sh
# Runs one part of the GPU tests on what is already built: cuda.sh BUILD PART [PATTERN]...
#   runtime   streams, replay, memory, errors and the cache
#   table     the op table, and the other short tests that suit any device
#   random    the random graphs
#   python    PyTorch's CUDA tensors, and what else Python does on a GPU
#   memcheck, racecheck   compute-sanitizer, on tests that between them use every kernel template
# Patterns replace the table's own. FULL=1 has the op table compile all that it does for the CPU.
set -fu

build=$1
part=$2
shift 2
cores=$(nproc)
export TEST_NEEDS_GPU=1 TEST_NEEDS_NVRTC=1

table='ops/*/static ops/*/dynamic ops_extern_* large/* tiled_* shapes_* transfer_* gpt2_*decoding*
    expression/* override_re* override_s*'
products='tiling_bf16 tiling_f32 tiling_tf32 ragged_f16 unaligned_bf16 prologue_f16 regime_f16
    convolution_bf16 streamed_bf16 many_tiles_f16 attention_bf16 attention_f32'

# Every core has a test, so compiling in parts would only add their fixed costs.
on_the_gpu() {
    TEST_THIN=$([ "${FULL:-}" ] || echo 1) JITIND_DEVICE=cuda JITIND_THREADS=1 JITIND_CACHE=off "$@"
}

sanitized_tests() {
    "$build/test" --list 'large/*' ops/gather_past_the_end/dynamic
    for name in $products; do
        echo "tiled_${name}_0*"
    done
}

sanitize() {
    logs=$(mktemp -d)
    trap 'rm -rf "$logs"' EXIT
    export TEST_APART=1
    # shellcheck disable=SC2016 # the inner shell expands them
    sanitized_tests | on_the_gpu xargs -P "$cores" -n 1 sh -c '
        log=$(mktemp -p "$2")
        compute-sanitizer --tool "$1" --error-exitcode 1 --print-limit 5 \
            "$0/test" --no-fork "$3" > "$log" 2>&1 && mv "$log" "$log.passed" ||
            { echo "FAIL $3"; tail -n 60 "$log"; mv "$log" "$log.failed"; }' "$build" "$part" "$logs"
    failed=$(find "$logs" -name '*.failed' | wc -l)
    echo "$(find "$logs" -name '*.passed' | wc -l) passed, $failed failed, 0 skipped"
    [ "$failed" = 0 ]
}

# shellcheck disable=SC2086 # flags and patterns are lists of words
case $part in
runtime)
    "$build/test" ${TEST_FLAGS:-} 'cuda_*' '*_on_a_gpu'
    ;;
table)
    # A CUDA context takes as long to make as many a test takes to run, so tests share processes.
    on_the_gpu "$build/test" --together 4 ${TEST_FLAGS:-} ${*:-$table}
    ;;
random)
    on_the_gpu "$build/test" --timeout 600 ${TEST_FLAGS:-} 'random_graphs/*'
    ;;
python)
    python=${PYTHON:-python3}
    workers=$("$python" -c 'import xdist' 2> /dev/null && echo "-n $((cores / 2 + 1))")
    PYTHONPATH=$build/python OMP_NUM_THREADS=1 "$python" -m pytest -p no:cacheprovider $workers \
        ${PYTEST_FLAGS:-} -k 'cuda or gpu' test/python/test_cuda.py test/python/test_cuda_outputs.py \
        test/python/test_onnx_models.py test/python/test_repro.py \
        test/python/test_torch_insight.py test/python/test_torch_packages.py
    ;;
memcheck | racecheck)
    sanitize
    ;;
*)
    echo "there is no part named $part" >&2
    exit 2
    ;;
esac
