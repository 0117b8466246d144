/* Translates text and errors between Windows and jitind. */
#include "system/windows/win32.h"

#include <wchar.h>

#include "base/descriptor.h"
#include "settings/settings.h"
#include "system/windows/posix.h"

static bool narrow(const wchar_t *wide, char *text, int capacity) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, capacity, NULL, NULL) > 0;
}

ji_status ji_fail_windows(ji_status status, const char *action, const char *name) {
    DWORD error = GetLastError();
    wchar_t wide[256];
    char reason[3 * JI_COUNT(wide)];
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL,
                                  error, 0, wide, JI_COUNT(wide), NULL);
    while (length > 0 && wcschr(L" .\r\n", wide[length - 1]))
        length--;
    wide[length] = L'\0';
    return ji_fail(status, "could not %s '%s': %s (Windows error %lu)", action, name,
                   narrow(wide, reason, sizeof reason) ? reason : "", error);
}

wchar_t *ji_widen_text(const char *text) {
    int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    if (count <= 0) {
        ji_fail(JI_ERROR_ARGUMENT, "the name '%s' is not UTF-8", text);
        return NULL;
    }
    wchar_t *wide = ji_allocate((size_t)count * sizeof *wide);
    if (wide)
        MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

/* A path beyond MAX_PATH needs a prefix, after which Windows no longer resolves dots or slashes. */
static void add_prefix(wchar_t *to, const wchar_t *absolute) {
    bool is_remote = absolute[0] == L'\\';
    bool has_prefix = is_remote && (absolute[2] == L'?' || absolute[2] == L'.');
    const wchar_t *prefix = has_prefix ? L"" : is_remote ? L"\\\\?\\UNC" : L"\\\\?\\";
    absolute += is_remote && !has_prefix;
    wmemmove(to + wcslen(prefix), absolute, wcslen(absolute) + 1);
    wmemcpy(to, prefix, wcslen(prefix));
}

wchar_t *ji_widen_path(const char *path) {
    enum {
        PREFIX_ROOM = 8,
        LONGEST_PATH = 32768
    };
    wchar_t *given = ji_widen_text(path);
    wchar_t *whole = given ? ji_allocate((PREFIX_ROOM + LONGEST_PATH) * sizeof *whole) : NULL;
    DWORD length = whole ? GetFullPathNameW(given, LONGEST_PATH, whole + PREFIX_ROOM, NULL) : 0;
    if (length > 0 && length < LONGEST_PATH) {
        add_prefix(whole, whole + PREFIX_ROOM);
    } else if (whole) {
        ji_fail_windows(JI_ERROR_IO, "open", path);
        ji_release(whole);
        whole = NULL;
    }
    ji_release(given);
    return whole;
}

const char *ji_absolute_path(ji_arena *arena, const char *path) {
    enum {
        ROOM = 3 * 32768
    };
    char *text = JI_NEW(arena, char, ROOM);
    wchar_t *whole = ji_widen_path(path);
    if (!whole)
        ji_rethrow(arena);
    bool fits = narrow(whole, text, ROOM);
    ji_release(whole);
    return fits ? text : path;
}

/* A value too long for any setting is replaced by one that is still too long, and is refused. */
char *ji_environment_variable(const char *name) {
    static _Thread_local char text[JI_LIST_CAPACITY + 1];
    wchar_t wide_name[2 * JI_NAME_CAPACITY];
    wchar_t value[JI_LIST_CAPACITY];
    if (!MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, JI_COUNT(wide_name)))
        return NULL;
    DWORD length = GetEnvironmentVariableW(wide_name, value, JI_COUNT(value));
    if (length == 0)
        return NULL;
    if (length >= JI_LIST_CAPACITY || !narrow(value, text, sizeof text))
        memset(text, '?', JI_LIST_CAPACITY);
    return text;
}
