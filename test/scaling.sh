#!/bin/sh
# Counts the instructions that each long graph takes at two sizes: scaling.sh BENCH NODES [SHAPE]...
# Ten times the nodes may take at most twelve times as many.
set -eu

bench=$1
nodes=$2
shift 2
[ $# -gt 0 ] || set -- $("$bench" --long-graph)

if ! command -v valgrind > /dev/null; then
    printf '%s\n' 'skipped: there is no valgrind' "0 passed, 0 failed, $# skipped"
    exit
fi

counts=$(mktemp)
trap 'rm -f "$counts"' EXIT

instructions() {
    valgrind --tool=cachegrind --cache-sim=no --cachegrind-out-file="$counts" --log-file=/dev/null \
        "$bench" --long-graph "$1" "$2" && sed -n 's/^summary: //p' "$counts"
}

failed=0
for shape; do
    few=$(instructions "$shape" "$nodes")
    many=$(instructions "$shape" $((10 * nodes)))
    verdict=ok
    if [ "$many" -gt $((12 * few)) ]; then
        verdict=FAIL
        failed=$((failed + 1))
    fi
    printf '%-4s %-18s %12d %13d %3d.%02dx\n' $verdict "$shape" "$few" "$many" $((many / few)) \
        $((100 * many / few % 100))
done
echo "$(($# - failed)) passed, $failed failed, 0 skipped"
[ $failed = 0 ]
