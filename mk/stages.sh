#!/bin/sh
# Makes each target in turn, then prints the sum of their "N passed, N failed, N skipped" lines.
# A target that fails without counting a failure, as when it does not build, counts as one.
set -u

make=${MAKE:-make}
unset MAKE # it may carry options, which would otherwise reach every $(MAKE) below
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
passed=0
failed=0
skipped=0

add() {
    passed=$((passed + ${1:-0}))
    failed=$((failed + ${2:-0}))
    skipped=$((skipped + ${3:-0}))
}

for stage; do
    echo "== $stage"
    start=$(date +%s)
    { $make "$stage"; echo $? > "$work/status"; } | tee "$work/output"
    echo "== $stage took $(($(date +%s) - start)) s"
    before=$failed
    counts=$(sed -nE 's/^([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped$/\1 \2 \3/p' \
        "$work/output" | tail -n 1)
    # shellcheck disable=SC2086 # three numbers
    add $counts
    [ "$(cat "$work/status")" = 0 ] || [ $failed != $before ] || add 0 1 0
done

echo "== total"
echo "$passed passed, $failed failed, $skipped skipped"
[ $failed = 0 ]
