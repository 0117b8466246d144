/* Windows' own calls, with its paths and its errors put in jitind's terms. */
#ifndef JI_WIN32_H
#define JI_WIN32_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/host.h"

/* Records GetLastError() as "could not ACTION 'NAME': ...". */
ji_status ji_fail_windows(ji_status status, const char *action, const char *name);

/* UTF-8 as UTF-16, for ji_release, or NULL. A path also becomes absolute, and may be long. */
wchar_t *ji_widen_text(const char *text);
wchar_t *ji_widen_path(const char *path);

#endif
