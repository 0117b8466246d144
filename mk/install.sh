#!/bin/sh
# Installs a finished build. PREFIX, BINDIR, LIBDIR, INCLUDEDIR and DESTDIR are in the environment.
# usage: install.sh BUILD DEPS SOVERSION
set -eu
umask 022

build=$1
deps=$2
soversion=$3
version=$(sed -n 's/^#define JI_VERSION "\(.*\)"$/\1/p' include/jitind.h)
lib=$DESTDIR$LIBDIR

for folder in "$BINDIR" "$LIBDIR" "$INCLUDEDIR"; do
    case $folder in
    /*) ;;
    *) echo "cannot install to '$folder': it is not an absolute path" >&2 && exit 1 ;;
    esac
done

# ---- What was built

mkdir -p "$DESTDIR$BINDIR" "$DESTDIR$INCLUDEDIR" "$lib/pkgconfig" "$lib/cmake/jitind"
install -m 755 "$build/jitind" "$DESTDIR$BINDIR"
install -m 644 include/*.h "$DESTDIR$INCLUDEDIR"
for name in jitind jitind_rt; do
    install -m 644 "$build/lib$name.a" "$lib"
    install -m 755 "$build/lib$name.so.$soversion" "$lib"
    ln -sf "lib$name.so.$soversion" "$lib/lib$name.so"
done

# Where the system has no SQLite the build fetched one, and the library looks beside itself for it.
system_libraries='-l:libsqlite3.so.0 -pthread -ldl -lm'
grep -q '^-l:libsqlite3' "$deps/link-flags" || install -m 755 "$deps/libsqlite3.so.0" "$lib"

# ---- pkg-config

escaped() {
    printf '%s\n' "$1" | sed 's/[ "'\''#\\]/\\&/g'
}

# describe NAME DESCRIPTION LIBS PRIVATE_LIBS
describe() {
    cat > "$lib/pkgconfig/$1.pc" << END
prefix=$(escaped "$PREFIX")
libdir=$(escaped "$LIBDIR")
includedir=$(escaped "$INCLUDEDIR")

Name: $1
Description: $2
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} $3
Libs.private: $4
END
}

describe jitind 'A tensor compiler' -ljitind "$system_libraries"
describe jitind_rt "The loader of jitind's packages" -ljitind_rt '-pthread -ldl -lm'

# A plug-in may call anything, so its host takes the whole archive and exports it.
describe jitind-static 'A tensor compiler, linked statically into a host of plug-ins' \
    "-rdynamic -Wl,--whole-archive,-l:libjitind.a,--no-whole-archive $system_libraries" ''

# ---- CMake. Its paths are relative, so the tree may be moved.

for name in jitind-config jitind-config-version; do
    includes=$(realpath -ms --relative-to="$LIBDIR" "$INCLUDEDIR" | sed 's/[&|\\]/\\&/g')
    sed -e "s|@VERSION@|$version|; s|@SOVERSION@|$soversion|; s|@INCLUDES@|$includes|" \
        "mk/$name.cmake.in" > "$lib/cmake/jitind/$name.cmake"
done
echo "Installed jitind $version in $DESTDIR$PREFIX"
