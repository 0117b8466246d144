#!/bin/sh
# Installs the build, then uses it as other projects would. Later tests use what earlier ones made.
# usage: install.sh BUILD
set -u
. test/support.sh

build=$(cd "$1" && pwd)
prefix="$work/my prefix"
staging="$work/it's staged"
moved="$staging/opt/my jitind"
MODULES='jitind jitind-static jitind_rt jitind_rt-static'
STRICT='-Wall -Wextra -Wpedantic -Werror'

export PKG_CONFIG_PATH="$prefix/lib/pkgconfig" JITIND_CACHE=off
cp -R examples/extension_device examples/scalar_device test/installed "$work"

# ---- What is put in place

installs_under_a_prefix() {
    $MAKE install PREFIX="$prefix" && diff -r include "$prefix/include" || return
    for name in jitind jitind_rt; do
        readelf -d "$prefix/lib/lib$name.so" | grep "SONAME.*lib$name\.so\.[0-9]" || return
    done
}

stages_under_a_destdir() {
    $MAKE install PREFIX='/opt/my jitind' DESTDIR="$staging" &&
        [ "$(cd "$moved" && find . | sort)" = "$(cd "$prefix" && find . | sort)" ] &&
        grep -Fx 'prefix=/opt/my\ jitind' "$moved/lib/pkgconfig/jitind.pc" &&
        ! grep -r -e "$work" -e "$tree" "$staging" --include='*.pc' --include='*.cmake' &&
        ! readelf -d "$moved"/lib/*.so "$moved/bin/jitind" | grep 'R.*PATH.*[[:]/'
}

refuses_a_relative_prefix() {
    ! $MAKE install PREFIX=here DESTDIR="$work/" 2> "$work/message" && [ ! -e "$work/here" ] &&
        grep 'not an absolute path' "$work/message"
}

licences_are_installed() {
    cmp LICENSE "$prefix/share/doc/jitind/LICENSE" && cd "$prefix/share/doc/jitind/third-party" &&
        grep 'Yann Collet' xxhash.txt && grep 'Redistributions in binary form' xxhash.txt || return
    [ -f /etc/debian_version ] || skip 'only Debian packages are known to hold their notices'
    ! grep missing NOTICE.txt && grep 'libtcc-dev [0-9]' NOTICE.txt && grep Bellard libtcc.txt &&
        grep 'Version 2.1, February 1999' LGPL-2.1.txt && grep Aimonen nanopb.txt
}

# ---- Programs

# compile COMPILER MODULE ARGUMENT...: pkg-config's flags are escaped for a shell to read.
compile() {
    compiler=$1
    module=$2
    shift 2
    eval "outside $compiler $STRICT \"\$@\" $(pkg-config --cflags --libs $module)"
}

readme_example_is_short_and_right() {
    need pkg-config
    awk '/^```/ && inside { exit } inside; /^```c$/ { inside = 1 }' README.md > "$work/hello.c"
    diff examples/hello.c "$work/hello.c" && cd "$work" && [ "$(wc -l < hello.c)" -le 15 ] &&
        compile "$CC" jitind hello.c -o hello &&
        [ "$(deployed LD_LIBRARY_PATH="$prefix/lib" ./hello)" = 13 ] &&
        ! deployed LD_LIBRARY_PATH="$prefix/lib" JITIND_DEVICE=toaster ./hello 2> message &&
        grep toaster message
}

# The tree has moved from where it was installed to.
pkg_config_follows_a_moved_prefix() {
    need pkg-config
    cd "$work" && cp -R "$moved" 'moved again' &&
        export PKG_CONFIG_PATH="$work/moved again/lib/pkgconfig" &&
        compile "$CC" '--define-prefix jitind' installed/host.c -o host &&
        deployed LD_LIBRARY_PATH="$work/moved again/lib" ./host norm.graph
}

# Only making a package takes a compiler.
command_runs_a_graph_and_its_package() {
    need pkg-config
    [ "$(uname -m)" = x86_64 ] && target=cpu:baseline || target=cpu
    cd "$work" && outside "$moved/bin/jitind" compile norm.graph -t $target -o norm.jip || return
    for model in norm.graph norm.jip; do
        deployed "$moved/bin/jitind" run $model x=-7 | grep -Fx 'norm: f32[] = 7' || return
    done
}

command_finds_a_library_folder_elsewhere() {
    $MAKE install PREFIX=/opt DESTDIR="$work/split" LIBDIR='/opt/lib/my arch' &&
        cd "$work" && deployed split/opt/bin/jitind --version
}

# check_host PROGRAM MODULE [NAME=VALUE]...: it is linked as the module's name says, and is right.
check_host() {
    program=$1
    module=$2
    shift 2
    echo "checking $program"
    case $module in *-static) expected= ;; *) expected=lib$module ;; esac
    case $module in *_rt*) file=norm.jip ;; *) file=saved.graph ;; esac
    [ "$(readelf -d "$program" | sed -n 's/.*NEEDED.*\(libjitind.*\)\.so.*/\1/p')" = "$expected" ] &&
        deployed "$@" "$program" $file
}

# The next three take a C compiler and a C++ one.

each_header_stands_alone() {
    need "$1" "$2"
    cd "$(mktemp -d -p "$work")" || return
    for header in "$prefix"/include/*.h; do
        printf '#include <%s>\n' "${header##*/}" "${header##*/}" > "${header##*/}.c"
    done
    outside "$1" -std=c11 $STRICT -I"$prefix/include" -fsyntax-only ./*.c &&
        outside "$2" -std=c++11 $STRICT -I"$prefix/include" -fsyntax-only -x c++ ./*.c
}

pkg_config_links_each_library() {
    need pkg-config "$1" "$2"
    cd "$work" || return
    for driver in "$1 -std=c11 -x c" "$2 -std=c++11 -x c++"; do
        for module in $MODULES; do
            case $module in *_rt*) kind=LOADER ;; *) kind=COMPILER ;; esac
            compile "$driver" $module -D$kind installed/host.c -o host &&
                check_host ./host $module LD_LIBRARY_PATH="$prefix/lib" || return
        done
    done
}

# The tree has moved, its path has a space and a quote, and each host that can loads a plug-in.
cmake_links_each_library() {
    need pkg-config cmake "$1" "$2"
    cd "$work" &&
        outside CC="$1" CXX="$2" cmake -S installed -B "cmake-$1" -DCMAKE_PREFIX_PATH="$moved" &&
        outside cmake --build "cmake-$1" --parallel 2 &&
        cp "cmake-$1/scalar_device/scalar_device.so" scalar_device || return
    for module in $MODULES; do
        case $module in *_rt*) plugins= ;; *) plugins=scalar_device/scalar_device.so ;; esac
        for language in c cpp; do
            check_host "cmake-$1/$module.$language" $module JITIND_PLUGINS=$plugins || return
        done
    done
}

wholly_static_program_runs() {
    need pkg-config
    [ -f "$($CC -print-file-name=libsqlite3.a)" ] || skip 'libsqlite3.a is not installed'
    cd "$work" && compile "$CC" '--static jitind' -static installed/host.c -o host &&
        check_host ./host jitind-static
}

# ---- Plug-ins

plugin_runs_in_a_shared_host() {
    need pkg-config
    cd "$work/extension_device" && outside LD_LIBRARY_PATH="$prefix/lib" make &&
        readelf -d main | grep 'NEEDED.*libjitind' && ! readelf -d ./*.so | grep libjitind
}

same_plugin_runs_in_a_static_host() {
    need pkg-config
    cd "$work/extension_device" && rm main && outside make JITIND=jitind-static &&
        ! readelf -d main | grep libjitind
}

host_that_hides_the_library_is_told_so() {
    need pkg-config
    cd "$work/extension_device" &&
        compile "$CC" jitind-static main.c -o hiding -Wl,--exclude-libs,ALL &&
        ./hiding extension_device.so 2>&1 | grep 'could not call jitind.*jitind-static'
}

# command_runs_a_plugin NAME DEVICE MARK: it gives 5, from source that has the mark.
command_runs_a_plugin() {
    cd "$work" && [ -f "$1/$1.so" ] || skip "$1.so was not built"
    cat > graph << 'END'
jitind graph 1
main {
  %0 = input "a" [f32, false, 0]
  %1 = input "b" [f32, false, 0]
  %2 = input "c" [f32, false, 0]
  %3 = mul(%0, %1)
  %4 = add(%3, %2)
  %5 = output(%4) "y"
}
END
    outside "$prefix/bin/jitind" run -s plugins="$1/$1.so" -s device="$2" -s debug=on graph \
        a=1 b=2 c=3 > result 2> log
    cat result log
    grep -w 5 result && grep "$3" log
}

# ---- Size, and removing

# An archive is mostly relocations and names, so it is weighed in a program that holds all of it.
stripped_library_is_at_most_5_mb() {
    for file in "$prefix/lib/libjitind.so" "$work/extension_device/main"; do
        [ -f "$file" ] || skip 'the static host was not built'
        strip -o "$work/stripped" "$file" && wc -c "$work/stripped" &&
            [ "$(wc -c < "$work/stripped")" -le 5000000 ] || return
    done
}

uninstall_takes_only_what_was_installed() {
    touch "$prefix/include/other.h" "$prefix/lib/pkgconfig/other.pc" &&
        $MAKE uninstall PREFIX="$prefix" BUILD="$work/no-build" &&
        $MAKE uninstall PREFIX='/opt/my jitind' DESTDIR="$staging" || return
    [ "$(find "$prefix" -name 'other.*' | wc -l)" = 2 ] &&
        ! find "$prefix"/* "$moved"/* -mindepth 1 ! -name 'other.*' \
            \( ! -type d -o -name '*jitind*' \) | grep .
}

run_tests checkout_can_be_hidden installs_under_a_prefix stages_under_a_destdir \
    refuses_a_relative_prefix licences_are_installed \
    readme_example_is_short_and_right pkg_config_follows_a_moved_prefix \
    command_runs_a_graph_and_its_package command_finds_a_library_folder_elsewhere \
    'each_header_stands_alone gcc g++' 'each_header_stands_alone clang clang++' \
    'pkg_config_links_each_library gcc g++' 'pkg_config_links_each_library clang clang++' \
    'cmake_links_each_library gcc g++' 'cmake_links_each_library clang clang++' \
    wholly_static_program_runs plugin_runs_in_a_shared_host same_plugin_runs_in_a_static_host \
    host_that_hides_the_library_is_told_so \
    'command_runs_a_plugin extension_device extension "extension"' \
    'command_runs_a_plugin scalar_device scalar scalar_0' \
    stripped_library_is_at_most_5_mb uninstall_takes_only_what_was_installed
