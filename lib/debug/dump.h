/* Writing the stages of a compile to files. */
#ifndef JI_DUMP_H
#define JI_DUMP_H

#include "base/arena.h"
#include "base/hash.h"

/* Writes the text to FOLDER/KEY/NAME, making the folders. Throws in the text's arena. */
void ji_dump(const char *folder, ji_digest key, const char *name, const ji_text *text);

#endif
