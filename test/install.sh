#!/bin/sh
# Installs the build, then builds and runs the example plug-ins and their hosts outside the tree.
set -u

tree=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
prefix=$work/prefix
staged="$work/it's staged"
SKIPPED=77

export PKG_CONFIG_PATH="$prefix/lib/pkgconfig" JITIND_CACHE=off

need() {
    command -v "$1" > /dev/null || { echo "$1 is not installed" && exit $SKIPPED; }
}

# The examples' own makefiles see none of this build's variables.
outside() {
    env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u CFLAGS "$@"
}

installs_under_a_prefix() {
    $MAKE install PREFIX="$prefix" &&
        cp -R examples/extension_device examples/scalar_device "$work" &&
        diff -r include "$prefix/include" && "$prefix/bin/jitind" --version &&
        readelf -d "$prefix/lib/libjitind.so" | grep 'SONAME.*libjitind\.so\.[0-9]'
}

stages_under_a_destdir() {
    $MAKE install PREFIX='/opt/my jitind' DESTDIR="$staged" &&
        [ -x "$staged/opt/my jitind/bin/jitind" ] &&
        grep -Fx 'libdir=/opt/my\ jitind/lib' "$staged/opt/my jitind/lib/pkgconfig/jitind.pc" &&
        ! grep -r -e "$work" -e "$tree" "$staged" --include='*.pc' --include='*.cmake'
}

plugin_runs_in_a_shared_host() {
    need pkg-config
    cd "$work/extension_device" && outside env LD_LIBRARY_PATH="$prefix/lib" make &&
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
        $CC main.c -o hiding -I"$prefix/include" "$prefix/lib/libjitind.a" -L"$prefix/lib" \
            -l:libsqlite3.so.0 -pthread -ldl -lm &&
        ./hiding extension_device.so 2>&1 | grep 'could not call jitind.*jitind-static'
}

# The tree has moved from where it was installed to, and its path has a space and a quote.
cmake_builds_a_plugin_and_its_hosts() {
    need cmake
    cat > "$work/CMakeLists.txt" << END
cmake_minimum_required(VERSION 3.16)
project(hosts C)
find_package(jitind 0.1 REQUIRED)
add_subdirectory(scalar_device)
foreach(kind jitind static)
  add_executable(mlp_\${kind} "$tree/examples/mlp.c")
  target_link_libraries(mlp_\${kind} PRIVATE jitind::\${kind} m)
endforeach()
foreach(kind rt rt_static)
  add_executable(version_\${kind} version.c)
  target_link_libraries(version_\${kind} PRIVATE jitind::\${kind})
endforeach()
END
    printf '#include <jitind.h>\nint main(void) { return !ji_version(); }\n' > "$work/version.c"
    cd "$work" && outside cmake -S . -B cmake -DCMAKE_PREFIX_PATH="$staged/opt/my jitind" &&
        outside cmake --build cmake && cmake/version_rt && cmake/version_rt_static || return
    for host in cmake/mlp_jitind cmake/mlp_static; do
        JITIND_PLUGINS=cmake/scalar_device/scalar_device.so $host || return
    done
}

# run_command PLUGIN DEVICE MARK: the installed command gives 5, from source that has the mark.
run_command() {
    cat > "$work/graph" << 'END'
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
    "$prefix/bin/jitind" run -s plugins="$work/$1" -s device="$2" -s debug=on "$work/graph" \
        a=1 b=2 c=3 > "$work/result" 2> "$work/log"
    cat "$work/result" "$work/log"
    grep -w 5 "$work/result" && grep "$3" "$work/log"
}

command_runs_the_first_plugin() {
    need pkg-config
    run_command extension_device/extension_device.so extension '"extension"'
}

command_runs_the_second_plugin() {
    need cmake
    run_command cmake/scalar_device/scalar_device.so scalar scalar_0
}

passed=0
failed=0
skipped=0
for test in installs_under_a_prefix stages_under_a_destdir plugin_runs_in_a_shared_host \
    same_plugin_runs_in_a_static_host host_that_hides_the_library_is_told_so \
    cmake_builds_a_plugin_and_its_hosts command_runs_the_first_plugin \
    command_runs_the_second_plugin; do
    ($test) > "$work/output" 2>&1
    case $? in
    0) passed=$((passed + 1)) ;;
    "$SKIPPED") skipped=$((skipped + 1)) && echo "SKIP $test: $(cat "$work/output")" ;;
    *) failed=$((failed + 1)) && echo "FAIL $test" && sed 's/^/    /' "$work/output" ;;
    esac
done
echo "$passed passed, $failed failed, $skipped skipped"
[ $failed = 0 ]
