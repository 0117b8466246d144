/* Reads the members of a JSON object, which is all that config.json and vocab.json need. */
#ifndef GPT2_JSON_H
#define GPT2_JSON_H

#include <stdbool.h>

/* `key` is unescaped, and lies in the object's text. `value` is as written, and ends where the
 * value does. Returning false stops the reading. */
typedef bool gpt2_member_function(void *context, char *key, const char *value);

/* Visits each member in order. `text` is overwritten, and `name` names it in errors. */
bool gpt2_read_object(char *text, const char *name, gpt2_member_function *visit, void *context);

#endif
