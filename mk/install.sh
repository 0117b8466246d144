#!/bin/sh
# Installs a finished build, or removes what that put in place.
# usage: install.sh install|uninstall BUILD DEPS SOVERSION
# The folders that install.mk names are in the environment, as is LINK_COMMAND.
set -eu
umask 022

action=$1
build=$2
deps=$3
soversion=$4
version=$(sed -n 's/^#define JI_VERSION "\(.*\)"$/\1/p' include/jitind.h)

for folder in "$BINDIR" "$LIBDIR" "$INCLUDEDIR" "$DOCDIR"; do
    case $folder in
    /*) ;;
    *) echo "cannot $action in '$folder': it is not an absolute path" >&2 && exit 1 ;;
    esac
done

bin=$DESTDIR$BINDIR
lib=$DESTDIR$LIBDIR
include=$DESTDIR$INCLUDEDIR
doc=$DESTDIR$DOCDIR

# ---- Removing. It needs no build, and leaves the folders that other software shares.

if [ "$action" = uninstall ]; then
    for name in jitind jitind_rt; do
        rm -f "$lib/lib$name.a" "$lib/lib$name.so" "$lib/lib$name.so.$soversion" \
            "$lib/pkgconfig/$name.pc" "$lib/pkgconfig/$name-static.pc"
    done
    for header in include/*.h; do
        rm -f "$include/${header#*/}"
    done
    rm -f "$bin/jitind" "$doc/LICENSE"
    rm -rf "$lib/jitind.libs" "$lib/cmake/jitind" "$doc/third-party"
    rmdir "$doc" 2> /dev/null || true
    echo "Removed jitind from $DESTDIR$PREFIX"
    exit
fi

# ---- What was built

mkdir -p "$bin" "$include" "$lib/pkgconfig" "$lib/cmake/jitind" "$doc/third-party"
install -m 644 include/*.h "$include"
install -m 644 LICENSE "$doc"
install -m 644 "$deps"/licences/* "$doc/third-party"
grep 'is missing' "$doc/third-party/NOTICE.txt" >&2 || true

for name in jitind jitind_rt; do
    install -m 644 "$build/lib$name.a" "$lib"
    install -m 755 "$build/lib$name.so.$soversion" "$lib"
    ln -sf "lib$name.so.$soversion" "$lib/lib$name.so"
done

# The command as built looks for the library in ../lib. Any other layout needs another link.
way=$(realpath -ms --relative-to="$BINDIR" "$LIBDIR")
if [ "$way" = ../lib ]; then
    install -m 755 "$build/jitind" "$bin"
else
    $LINK_COMMAND -Xlinker -rpath -Xlinker "\$ORIGIN/$way" -o "$bin/jitind"
fi

# A SQLite that the build fetched gets a folder of its own, where no other program will find it.
sqlite=-l:libsqlite3.so.0
rm -rf "$lib/jitind.libs"
if [ -d "$deps/lib" ]; then
    install -D -m 755 -t "$lib/jitind.libs" "$deps"/lib/*
    sqlite="-L\${libdir}/jitind.libs -Wl,-rpath,\${libdir}/jitind.libs $sqlite"
fi

# ---- pkg-config. Paths start from ${prefix}, so that --define-prefix serves a tree that has moved.

escaped() {
    printf '%s\n' "$1" | sed 's/[ "'\''#\\]/\\&/g'
}

from_prefix() {
    case $1 in
    "$PREFIX"/*) escaped "\${prefix}${1#"$PREFIX"}" ;;
    *) escaped "$1" ;;
    esac
}

# describe NAME DESCRIPTION LIBS PRIVATE_LIBS
describe() {
    cat > "$lib/pkgconfig/$1.pc" << END
prefix=$(escaped "$PREFIX")
libdir=$(from_prefix "$LIBDIR")
includedir=$(from_prefix "$INCLUDEDIR")

Name: $1
Description: $2
Version: $version
Cflags: -I\${includedir}
Libs: -L\${libdir} $3
Libs.private: $4
END
}

system='-pthread -ldl -lm'
describe jitind 'A tensor compiler' -ljitind "-lsqlite3 $system"
describe jitind_rt "The loader of jitind's packages" -ljitind_rt "$system"
describe jitind_rt-static "The loader of jitind's packages, linked statically" \
    "-l:libjitind_rt.a $system" ''

# A plug-in may call anything, so its host takes the whole archive and exports it.
describe jitind-static 'A tensor compiler, linked statically into a host of plug-ins' \
    "-rdynamic -Wl,--whole-archive,-l:libjitind.a,--no-whole-archive $sqlite $system" ''

# ---- CMake. Its paths are relative, so the tree may be moved.

includes=$(realpath -ms --relative-to="$LIBDIR" "$INCLUDEDIR" | sed 's/[&|\\]/\\&/g')
for name in jitind-config jitind-config-version; do
    sed -e "s|@VERSION@|$version|; s|@SOVERSION@|$soversion|; s|@INCLUDES@|$includes|" \
        "mk/$name.cmake.in" > "$lib/cmake/jitind/$name.cmake"
done

echo "Installed jitind $version in $DESTDIR$PREFIX"
[ -n "$DESTDIR" ] || echo "If programs do not find libjitind.so.$soversion, run ldconfig as root" \
    "or add $LIBDIR to LD_LIBRARY_PATH."
