#!/bin/sh
# Runs one part of the GPU tests on what is already built: cuda.sh BUILD PART
#   table     the op table, the random graphs and the other tests that suit any device
#   runtime   streams, replay, memory, errors and the cache
#   python    PyTorch's CUDA tensors
#   memcheck, racecheck   compute-sanitizer, on rows that between them use every kernel template
set -u

build=$1
part=$2
cores=$(nproc)
export TEST_NEEDS_GPU=1 TEST_NEEDS_NVRTC=1

sanitized_rows='add transpose sum_rounded softmax layer_norm argmax cumsum sort scatter_add
    scatter_replace gather_past_the_end matmul_rounded conv_2d attention_masked'

sanitize() {
    logs=$(mktemp -d)
    trap 'rm -rf "$logs"' EXIT
    # shellcheck disable=SC2016 # the inner shell expands them
    for row in $sanitized_rows; do
        echo "ops/$row/dynamic"
    done | TEST_APART=1 JITIND_DEVICE=cuda xargs -P "$cores" -n 1 sh -c '
        log=$(mktemp -p "$2")
        compute-sanitizer --tool "$1" --error-exitcode 1 --print-limit 5 \
            "$0/test" --no-fork "$3" > "$log" 2>&1 && mv "$log" "$log.passed" ||
            { echo "FAIL $3"; tail -n 60 "$log"; mv "$log" "$log.failed"; }' "$build" "$part" "$logs"
    failed=$(find "$logs" -name '*.failed' | wc -l)
    echo "$(find "$logs" -name '*.passed' | wc -l) passed, $failed failed, 0 skipped"
    [ "$failed" = 0 ]
}

# A CUDA context takes longer to make than most rows take to run, so tests share processes.
# shellcheck disable=SC2086 # flags are lists of words
case $part in
table)
    JITIND_DEVICE=cuda JITIND_CACHE=off "$build/test" --together 6 ${TEST_FLAGS:-} \
        'ops/*/static' 'ops/*/dynamic' 'ops_extern_*' 'random_graphs/*' 'transfer_*' 'gpt2_*decoding*'
    ;;
runtime)
    "$build/test" ${TEST_FLAGS:-} 'cuda_*'
    ;;
python)
    python=${PYTHON:-python3}
    workers=$("$python" -c 'import xdist' 2> /dev/null && echo "-n $((cores / 2 + 1))")
    PYTHONPATH=$build/python OMP_NUM_THREADS=2 "$python" -m pytest -p no:cacheprovider $workers \
        ${PYTEST_FLAGS:-} test/python/test_cuda.py
    ;;
memcheck | racecheck)
    sanitize
    ;;
*)
    echo "there is no part named $part" >&2
    exit 2
    ;;
esac
