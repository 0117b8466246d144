#!/bin/sh
# Tests the built libraries as a host sees them, and how the build finds its dependencies.
# usage: build.sh BUILD
set -u
. test/support.sh

build=$(cd "$1" && pwd)

symbols() {
    nm --defined-only "$@" | awk 'NF == 3 && $3 !~ /^__odr_asan/ { print $3 }' | sort -u
}

exports_just_the_public_headers() {
    cat include/*.h | sed -n 's/^JI_API[^(]*\(ji_[a-z0-9_]*\)(.*/\1/p' | sort -u > "$work/public"
    symbols -D "$build/libjitind.so" | diff "$work/public" -
}

archive_has_only_ji_globals() {
    symbols -g "$build/libjitind.a" > "$work/globals"
    grep -qx ji_version "$work/globals" && ! grep -v '^ji_' "$work/globals"
}

needs_only_libc_and_sqlite() {
    readelf -d "$build/libjitind.so" > "$work/dynamic" &&
        ! grep -E 'NEEDED|TEXTREL' "$work/dynamic" |
        grep -vE '\[(lib(c|m|dl|pthread|sqlite3|asan|ubsan)\.so|ld-linux)'
}

leaves_no_symbol_undefined() {
    ldd -r "$build/libjitind.so" "$build/libjitind_rt.so" > "$work/resolved" 2>&1 &&
        ! grep undefined "$work/resolved"
}

loader_exports_the_run_calls_and_no_compiler() {
    symbols -D "$build/libjitind.so" > "$work/whole"
    symbols -D "$build/libjitind_rt.so" > "$work/loader"
    [ -z "$(comm -13 "$work/whole" "$work/loader")" ] &&
        [ "$(grep -cxE 'ji_(program_load|run|run_with|program_bind|tensor_new)' "$work/loader")" = 5 ] &&
        ! grep -xE 'ji_(compile|graph_new|package_save)' "$work/loader"
}

stack_is_not_executable() {
    readelf -lW "$build/libjitind.so" | grep 'GNU_STACK.* RW '
}

public_headers_are_strict_c99() {
    for header in include/*.h; do
        $CC -std=c99 -pedantic-errors -Wall -Werror -Iinclude -fsyntax-only -x c "$header" || return
    done
}

finished_build_needs_no_compiler() {
    mkdir "$work/bin"
    ln -s "$(command -v "$MAKE")" "$work/bin"
    PATH=$work/bin $MAKE all
}

# A compiler for which only libc is installed, and an apt-get whose own lists are stale.
mock_system() {
    rm -rf "$work/mock" "$work/deps"
    mkdir -p "$work/mock" "$work/deps"
    cat > "$work/mock/cc" << 'END'
#!/bin/sh
case $1 in -print-file-name=*) echo "${1#*=}" ;; *) grep -q stdio ;; esac
END
    cat > "$work/mock/apt-get" << 'END'
#!/bin/sh
case $* in
*Dir::State::Lists*update) touch "$0.updated" ;;
*Dir::State::Lists*download*) rm "$0.updated" && touch one.deb ;;
*) exit 100 ;;
esac
END
    cat > "$work/mock/dpkg" << 'END'
#!/bin/sh
[ "$1" = -x ] || exit 0
cd "$3" && touch libtcc.a libprotobuf-nanopb.a pb.h pb_decode.h libtcc.h xxhash.h sqlite3.h libsqlite3.so.0
END
    chmod +x "$work"/mock/*
    PATH=$work/mock:$PATH CC=cc FETCH=$1 sh mk/deps.sh "$work/deps"
}

names_what_to_install() {
    ! mock_system 0 2> "$work/message" && [ ! -e "$work/deps/link-flags" ] &&
        grep 'install libtcc-dev libxxhash-dev libsqlite3-dev.*libnanopb-dev' "$work/message"
}

fetches_despite_stale_lists() {
    mock_system 1 && cd "$work/deps" && ls libtcc.a include/xxhash.h lib/libsqlite3.so.0
}

# Programs in the build may name its folder, but the library will be installed.
fetched_sqlite_is_found_beside_the_library() {
    mock_system 1 && cd "$work/deps" && tail -n 1 link-flags | grep -Fx "$work/deps/lib" &&
        tail -n 1 library-link-flags | grep -Fx '$ORIGIN/jitind.libs'
}

missing_notice_is_named() {
    mock_system 1 && grep 'libtcc.txt is missing' "$work/deps/licences/NOTICE.txt"
}

totals_count_a_broken_stage() {
    cat > "$work/Makefile" << 'END'
good: ; @echo '2 passed, 0 failed, 1 skipped'
bad: ; @echo '1 passed, 3 failed, 0 skipped'; false
broken: ; @false
END
    ! MAKE="$MAKE -f $work/Makefile" sh mk/stages.sh good bad broken > "$work/totals" &&
        tail -n 1 "$work/totals" | grep -x '3 passed, 4 failed, 1 skipped'
}

harness_counts_every_ending() {
    cat > "$work/endings.c" << 'END'
#include <stdlib.h>
#include <unistd.h>
#include "test.h"
TEST(passes) {}
TEST(skips) { test_skip("why"); }
TEST(fails) { CHECK(0); }
TEST(exits) { exit(0); }
TEST(crashes) { abort(); }
TEST(hangs) { pause(); }
END
    $CC -D_GNU_SOURCE -Iinclude -Itest "$work/endings.c" test/harness.c -o "$work/endings" &&
        ! "$work/endings" --timeout 1 > "$work/endings.out" &&
        grep -x '1 passed, 4 failed, 1 skipped' "$work/endings.out"
}

run_tests exports_just_the_public_headers archive_has_only_ji_globals \
    needs_only_libc_and_sqlite stack_is_not_executable public_headers_are_strict_c99 \
    finished_build_needs_no_compiler names_what_to_install fetches_despite_stale_lists \
    fetched_sqlite_is_found_beside_the_library missing_notice_is_named \
    leaves_no_symbol_undefined totals_count_a_broken_stage harness_counts_every_ending \
    loader_exports_the_run_calls_and_no_compiler
