#!/bin/sh
# Prints the C definition of something that lib/embedded.h declares.
#   text NAME FILE      the file as a string
#   table NAME FILE...  the files under lib/, each with the name by which it is included
#   hash NAME           a digest of the standard input
set -eu

bytes() {
    od -An -v -to1 "$1" | sed 's/ /\\/g; s/.*/    "&"/'
}

kind=$1
name=$2
shift 2
echo '#include "embedded.h"'
case $kind in
text)
    echo "const char ${name}[] ="
    bytes "$1"
    echo ';'
    ;;
table)
    echo "const ji_embedded_file ${name}[] = {"
    for file; do
        echo "{\"${file#lib/}\", \"\""
        bytes "$file"
        echo '},'
    done
    echo '{0, 0}};'
    ;;
hash)
    digest=$(sha256sum)
    printf 'const char %s[] = "%.32s";\n' "$name" "$digest"
    ;;
esac
