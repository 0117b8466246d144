/* Telling a whole ELF file from one that was cut short, which loaders would crash on. */
#ifndef JI_ELF_H
#define JI_ELF_H

#include <link.h>
#include <stdbool.h>
#include <string.h>

/* The table of sections comes last. A file too short to have a header counts as cut. */
static inline bool ji_elf_is_cut_short(const void *data, size_t bytes) {
    ElfW(Ehdr) header;
    if (bytes < sizeof header)
        return true;
    memcpy(&header, data, sizeof header);
    size_t sections = (size_t)header.e_shnum * header.e_shentsize;
    return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           (header.e_shoff > bytes || sections > bytes - header.e_shoff);
}

#endif
