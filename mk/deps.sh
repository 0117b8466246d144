#!/bin/sh
# Fills a folder with what the build needs of its dependencies:
#   include/    the headers that the system lacks, and xxhash.h, which cross compilers need too
#   libtcc.a, libprotobuf-nanopb.a    the system's, or those fetched
#   lib/        libsqlite3.so.0, only if the system lacks it
#   licences/   what notices.sh gathers
#   library-link-flags, link-flags    how libjitind.so, and a program, link SQLite; the second is
#               written last, so it marks success
# On Debian and Ubuntu, missing packages are downloaded and unpacked there, without root.
set -eu

folder=$(cd "$1" && pwd)
unpacked=$folder/packages
rm -rf "$folder/include" "$folder/lib" "$folder/link-flags" "$unpacked"
mkdir "$folder/include"

has_header() {
    echo "#include <$1>" | $CC -E -x c - > /dev/null 2>&1
}

# Prints where the compiler finds a header.
header() {
    echo "#include <$1>" | $CC -E -x c - | sed -n "s|^# 1 \"\(.*/$1\)\".*|\1|p" | head -n 1
}

# Prints where the linker would find a library, or fails. clang's answer leaves out LIBRARY_PATH.
library() {
    for place in $(echo "${LIBRARY_PATH:-}" | tr : ' '); do
        [ -f "$place/$1" ] && echo "$place/$1" && return
    done
    path=$($CC -print-file-name="$1")
    [ "$path" != "$1" ] && echo "$path"
}

# Copies the fetched file of that name, if there is one, into a folder.
take() {
    [ -d "$unpacked" ] || return 0
    find "$unpacked" -name "$1" -exec cp -L {} "$2" \;
}

give_up() {
    cat >&2 << END
jitind needs packages that are missing here, and $1.
  Debian, Ubuntu:  sudo apt-get install$missing
  elsewhere:       the headers and libraries of TinyCC (with libtcc.a), xxHash, SQLite and nanopb
END
    exit 1
}

download() {
    # shellcheck disable=SC2086 # a list of packages
    (cd "$unpacked" && apt-get -q "$@" download $missing)
}

# The system's package lists may be absent or stale, and only root can refresh those.
download_with_own_lists() {
    mkdir -p "$unpacked/lists/partial" "$unpacked/cache/archives/partial"
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success \
        > "$unpacked/apt.conf"
    set -- -c "$unpacked/apt.conf" -o "Dir::State::Lists=$unpacked/lists" \
        -o "Dir::Cache=$unpacked/cache"
    apt-get -q "$@" update || true # one unreachable source need not matter
    download "$@"
}

fetch() {
    [ "$FETCH" != 0 ] || give_up "FETCH=0 forbids getting them"
    command -v apt-get > /dev/null || give_up "there is no apt-get to fetch them with"
    echo "Fetching$missing into $1"
    mkdir "$unpacked"
    { download || download_with_own_lists; } > "$folder/fetch.log" 2>&1 ||
        give_up "fetching them failed (see $1/fetch.log)"
    for package in "$unpacked"/*.deb; do
        dpkg -x "$package" "$unpacked"
    done
}

if ! has_header stdio.h; then
    echo "jitind needs a working C compiler, and '${CC% }' is not one." >&2
    echo "  Debian, Ubuntu:  sudo apt-get install gcc libc6-dev" >&2
    exit 1
fi

missing=
has_header libtcc.h && tcc=$(library libtcc.a) || missing="$missing libtcc-dev"
has_header xxhash.h && xxhash=$(header xxhash.h) || missing="$missing libxxhash-dev"
has_header sqlite3.h || missing="$missing libsqlite3-dev"
sqlite=$(library libsqlite3.so.0) || missing="$missing libsqlite3-0"
has_header pb_decode.h && nanopb=$(library libprotobuf-nanopb.a) || missing="$missing libnanopb-dev"
[ -z "$missing" ] || fetch "$1"

[ -z "${tcc:-}" ] || cp "$tcc" "$folder/libtcc.a"
[ -z "${nanopb:-}" ] || cp "$nanopb" "$folder/libprotobuf-nanopb.a"
[ -z "${xxhash:-}" ] || cp "$xxhash" "$folder/include"
for name in libtcc.a libprotobuf-nanopb.a; do
    take $name "$folder"
done
for name in libtcc.h xxhash.h sqlite3.h pb.h pb_decode.h; do
    take $name "$folder/include"
done
[ -n "$sqlite" ] || { mkdir "$folder/lib" && take libsqlite3.so.0 "$folder/lib"; }
sh mk/notices.sh "$folder" "${tcc:-}" "${nanopb:-}" "$sqlite"
rm -rf "$unpacked"

# link_sqlite PLACE: the flags for a file that will find a fetched SQLite there.
link_sqlite() {
    if [ -n "$sqlite" ]; then
        echo -l:libsqlite3.so.0
    else
        printf '%s\n' "$folder/lib/libsqlite3.so.0" -Xlinker -rpath -Xlinker "$1" |
            sed 's/[ "'\''\\]/\\&/g'
    fi
}

# The library is installed and outlives this folder, so it must not name it.
# shellcheck disable=SC2016 # for the dynamic linker
link_sqlite '$ORIGIN/jitind.libs' > "$folder/library-link-flags"
link_sqlite "$folder/lib" > "$folder/link-flags"
