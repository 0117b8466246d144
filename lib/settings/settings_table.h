/* The table of settings by index, for what prints or reads all of them. */
#ifndef JI_SETTINGS_TABLE_H
#define JI_SETTINGS_TABLE_H

#include "settings/settings.h"

enum {
    JI_MOST_SETTINGS = 64 /* so that a set of them fits in a word */
};

/* The setting's place in the table, or -1 and an error that suggests the nearest. */
int32_t ji_setting_index(const char *name);

/* Writes a setting as ji_settings_get gives it, in at most JI_LIST_CAPACITY bytes. */
void ji_setting_write(const ji_settings *settings, int32_t index, char *text);

/* Prints how the setting's line in docs/settings.md must start. */
void ji_setting_print_row(ji_text *text, int32_t index);

/* Copies, in one step, the settings whose bits are set. `to` may be NULL, for the process's. */
void ji_settings_adopt(ji_settings *to, const ji_settings *from, uint64_t chosen);

#endif
