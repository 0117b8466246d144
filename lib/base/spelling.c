/* Finding the word that a user meant. */
#include "base/spelling.h"

#include <string.h>

#include "base/host.h"

enum {
    LONGEST = 255 /* letters past this many are taken to differ */
};

static int small_letter(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

size_t ji_edit_distance(const char *given, const char *known) {
    size_t length = strnlen(known, LONGEST);
    size_t costs[LONGEST + 1];
    for (size_t j = 0; j <= length; j++)
        costs[j] = j;
    for (const char *end = given + strnlen(given, LONGEST); given < end; given++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (small_letter(*given) != small_letter(known[j - 1]));
            diagonal = costs[j];
            costs[j] = JI_MIN(replaced, JI_MIN(costs[j], costs[j - 1]) + 1);
        }
    }
    return costs[length] + strlen(known + length) + strlen(given);
}

const char *ji_nearer(const char *given, const char *best, const char *candidate) {
    if (best && ji_edit_distance(given, best) <= ji_edit_distance(given, candidate))
        return best;
    return candidate;
}

int32_t ji_nearest(const char *given, const char *const *words) {
    int32_t best = 0;
    for (int32_t i = 1; words[i]; i++) {
        if (ji_nearer(given, words[best], words[i]) != words[best])
            best = i;
    }
    return best;
}
