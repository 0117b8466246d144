/* Finding the word that a user meant. Case never counts, and neither does the locale. */
#ifndef JI_SPELLING_H
#define JI_SPELLING_H

#include <stddef.h>
#include <stdint.h>

/* The letters to add, drop or replace to turn one word into the other. */
size_t ji_edit_distance(const char *given, const char *known);

/* Whichever is nearer to `given`: `best`, which may be NULL and wins a tie, or `candidate`. */
const char *ji_nearer(const char *given, const char *best, const char *candidate);

/* The place of the nearest in a list that has at least one word, and ends with NULL. */
int32_t ji_nearest(const char *given, const char *const *words);

#endif
