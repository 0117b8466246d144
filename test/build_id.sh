#!/bin/sh
# Tests that the build id is a digest of every file that the library was made from.
# usage: build_id.sh BUILD OBJECT...
set -eu

build=$1
shift
id=$build/generated/build_id.c
recipe=$($MAKE -n -W Makefile "$id" V=1 | grep ji_build_id)

# What the compiler says that it read, and what is embedded or linked in.
inputs() {
    for object; do
        object=${object%.o}
        cat "${object%.merged}.d"
    done | grep -oE '(^| )(lib|include)/[^ :]*'
    find lib/backend_cpu/tile lib/backend_cuda/device -type f
    echo mk/embed.sh stamps/flags libtcc.o
}

missing=
for file in $(inputs "$@" | sort -u); do
    case ${recipe%|*} in
    *[\ /]"$file"[\ \;]*) ;;
    *) missing="$missing $file" ;;
    esac
done

if [ -n "$missing" ]; then
    echo "FAIL the build id leaves out$missing"
elif [ "$(sh -c "${recipe%>*}")" != "$(cat "$id")" ]; then
    echo "FAIL the build id is out of date"
elif sh mk/embed.sh hash ji_build_id < /dev/null | cmp -s - "$id"; then
    echo "FAIL the build id is the digest of nothing"
else
    echo "1 passed, 0 failed, 0 skipped"
    exit 0
fi
echo "0 passed, 1 failed, 0 skipped"
exit 1
