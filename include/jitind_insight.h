/* Looking inside a program. See docs/profiling.md. */
#ifndef JITIND_INSIGHT_H
#define JITIND_INSIGHT_H

#include <jitind.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Settings as lines of `name = value`. Reading changes those that the text names, or, if any line
 * is bad, none. After a failed save, a file that was there is whole. */
JI_API char *ji_settings_to_text(const ji_settings *settings); /* ji_text_free it */
JI_API ji_status ji_settings_from_text(ji_settings *settings, const char *text);
JI_API ji_status ji_settings_save(const ji_settings *settings, const char *path);
JI_API ji_status ji_settings_load(ji_settings *settings, const char *path);

#ifdef __cplusplus
}
#endif
#endif
