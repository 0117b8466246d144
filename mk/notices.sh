#!/bin/sh
# Gathers the notices that go with a binary of jitind, from the dependencies that the build uses.
# usage: notices.sh FOLDER LIBTCC NANOPB SQLITE
# FOLDER is the one that deps.sh fills. The rest are libraries' paths, each empty if it was fetched.
set -eu

folder=$1
licences=$folder/licences
rm -rf "$licences"
mkdir "$licences"

# keep NAME PATH...: copies the first that exists, or records that there is none.
keep() {
    name=$1
    shift
    for text; do
        [ -s "$text" ] && cat "$text" > "$licences/$name.txt" && return
    done
    echo "  $name.txt is missing: add it before you distribute jitind." >> "$licences/NOTICE.txt"
}

# credit NAME LICENCE PACKAGE LIBRARY: names a library's origin, and keeps its notice.
credit() {
    if [ -z "$4" ]; then
        origin="package $3 $(dpkg -f "$folder/packages/$3"_*.deb Version)"
        notice=$folder/packages/usr/share/doc/$3/copyright
    elif owner=$(dpkg -S "$(realpath "$4")" 2> /dev/null); then
        origin="package ${owner%%:*} $(dpkg-query -W -f '${Version}' "${owner%: *}")"
        notice=/usr/share/doc/${owner%%:*}/copyright
    else
        origin="builder's own copy"
        notice=${4%/*}/../share/licenses/$1/COPYING
    fi
    echo "$1: $2, from the $origin." >> "$licences/NOTICE.txt"
    keep "$1" "$notice" ${4:+"${4%/*}"/COPYING* "${4%/*}"/LICENSE*}
}

cat > "$licences/NOTICE.txt" << 'END'
libjitind uses libtcc, the library of the Tiny C Compiler. libtcc and its use are covered by the GNU
Lesser General Public License, version 2.1 or later. libjitind_rt does not contain it.

These libraries come with this build. Each one's notice is in the file of its name.

END

credit libtcc LGPL-2.1-or-later libtcc-dev "$2"
keep LGPL-2.1 /usr/share/common-licenses/LGPL-2.1 ${2:+"${2%/*}/COPYING"}
credit nanopb Zlib libnanopb-dev "$3"
[ -n "$4" ] || credit sqlite 'public domain' libsqlite3-0 ''

# All that is used of xxHash is its header, which opens with its notice.
echo "xxhash: BSD-2-Clause. It is in libjitind_rt too." >> "$licences/NOTICE.txt"
sed '/\*\//q' "$folder/include/xxhash.h" > "$licences/xxhash.txt"
