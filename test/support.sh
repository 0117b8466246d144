# What the tests that are shell scripts share. Each test is a function, and runs in a subshell.

tree=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
SKIPPED=77

skip() {
    echo "$1" && exit $SKIPPED
}

need() {
    for tool; do
        command -v "$tool" > /dev/null || skip "$tool is not installed"
    done
}

# hidden COMMAND...: runs it in a mount namespace where the checkout and $build are empty folders.
hidden() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --map-root-user --mount sh -c \
        'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"' \
        sh "${build:-$tree}" "$tree" "$@"
}

# outside COMMAND...: runs it as another project would, with none of this build's files or flags.
outside() {
    set -- env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u CFLAGS -u PYTHONPATH "$@"
    if [ -e "$work/can-hide" ]; then hidden "$@"; else "$@"; fi
}

# deployed [NAME=VALUE]... PROGRAM...: likewise, with nothing on PATH and an empty cache.
deployed() {
    outside env -i PATH="$work/nothing" HOME="$(mktemp -d -p "$work")" "$@"
}

# It comes before the tests that use `outside`, which otherwise run with the checkout in reach.
checkout_can_be_hidden() {
    hidden test -d "$work" || skip 'there are no mount namespaces here'
    touch "$work/can-hide" && outside test ! -e "$tree/Makefile" &&
        ! deployed /bin/sh -c 'command -v cc'
}

# run_tests TEST...: runs each, with any arguments that are in its word, and prints the counts.
run_tests() {
    passed=0
    failed=0
    skipped=0
    for test; do
        ($test) > "$work/output" 2>&1
        case $? in
        0) passed=$((passed + 1)) ;;
        "$SKIPPED") skipped=$((skipped + 1)) && echo "SKIP $test: $(tail -n 1 "$work/output")" ;;
        *) failed=$((failed + 1)) && echo "FAIL $test" && sed 's/^/    /' "$work/output" ;;
        esac
    done
    echo "$passed passed, $failed failed, $skipped skipped"
    [ $failed = 0 ]
}
