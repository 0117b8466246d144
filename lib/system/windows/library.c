/* Loads DLLs. Windows takes them only from files, so generated code gets a temporary one. */
#include "system/library.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <wchar.h>

#include "system/windows/win32.h"

#define FILE_PREFIX L"jitind-code-"

struct ji_library {
    HMODULE module;
    HANDLE file; /* closing it deletes the temporary file; or NULL */
};

/* A driver lasts as long as the process, so this is not the host's allocator's to give. */
static ji_library *new_library(void) {
    ji_library *library = calloc(1, sizeof *library);
    if (!library)
        ji_fail(JI_ERROR_MEMORY, "out of memory: could not keep track of a library");
    return library;
}

/* No dialog appears, and neither the current folder nor the temporary one is searched. */
static ji_library *load(ji_library *library, const wchar_t *path, ji_status failure,
                        const char *name) {
    DWORD mode = 0;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
    library->module = LoadLibraryExW(path, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    if (!library->module)
        ji_fail_windows(failure, "load", name);
    SetThreadErrorMode(mode, NULL);
    if (library->module)
        return library;
    ji_library_close(library);
    return NULL;
}

ji_library *ji_library_open(const char *name) {
    wchar_t *wide = ji_widen_text(name);
    ji_library *library = wide ? new_library() : NULL;
    if (library)
        library = load(library, wide, JI_ERROR_IO, name);
    ji_release(wide);
    return library;
}

/* ---- Temporary files */

typedef struct temporary {
    wchar_t path[2 * MAX_PATH + 2];
    wchar_t *name; /* within it */
} temporary;

static uint64_t ticks_of(FILETIME time) {
    return (uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime;
}

/* A process that ends with code still loaded may leave its file. One in use cannot be deleted. */
static void delete_leftovers(temporary *t) {
    const uint64_t hour = (uint64_t)3600 * 10000000;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    WIN32_FIND_DATAW found;
    wcscpy_s(t->name, MAX_PATH, FILE_PREFIX L"*.dll");
    HANDLE search = FindFirstFileW(t->path, &found);
    if (search == INVALID_HANDLE_VALUE)
        return;
    do {
        wcscpy_s(t->name, MAX_PATH, found.cFileName);
        if (ticks_of(found.ftLastWriteTime) + hour < ticks_of(now))
            DeleteFileW(t->path);
    } while (FindNextFileW(search, &found));
    FindClose(search);
}

static HANDLE create(temporary *t) {
    static atomic_uint made;
    static atomic_bool has_swept;
    DWORD length = GetTempPathW(MAX_PATH + 1, t->path);
    if (length == 0 || length > MAX_PATH)
        return INVALID_HANDLE_VALUE;
    t->name = t->path + length;
    if (!atomic_exchange(&has_swept, true))
        delete_leftovers(t);
    HANDLE file = NULL;
    do {
        swprintf(t->name, MAX_PATH, FILE_PREFIX L"%lx-%llx-%x.dll", GetCurrentProcessId(),
                 (unsigned long long)ji_clock_ns(), made++);
        file = CreateFileW(t->path, GENERIC_WRITE, 0, NULL, CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY,
                           NULL);
    } while (file == INVALID_HANDLE_VALUE && GetLastError() == ERROR_FILE_EXISTS);
    return file;
}

/* A DLL cannot be loaded while it is open for writing, so it is opened again, to be deleted. */
static HANDLE write_temporary(temporary *t, const void *data, size_t bytes) {
    HANDLE file = create(t);
    if (file == INVALID_HANDLE_VALUE) {
        ji_fail_windows(JI_ERROR_IO, "create a file for code in", "%TMP%");
        return NULL;
    }
    DWORD written = 0;
    bool is_whole = WriteFile(file, data, (DWORD)bytes, &written, NULL) && written == bytes;
    CloseHandle(file);
    file = is_whole ? CreateFileW(t->path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                                  OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, NULL)
                    : INVALID_HANDLE_VALUE;
    if (file != INVALID_HANDLE_VALUE)
        return file;
    ji_fail_windows(JI_ERROR_IO, "write a file of code in", "%TMP%");
    DeleteFileW(t->path);
    return NULL;
}

ji_library *ji_library_from_memory(const void *data, size_t bytes) {
    temporary t;
    ji_library *library = new_library();
    if (!library)
        return NULL;
    library->file = write_temporary(&t, data, bytes);
    if (library->file)
        return load(library, t.path, JI_ERROR_COMPILE, "generated code");
    ji_library_close(library);
    return NULL;
}

void *ji_library_find(ji_library *library, const char *symbol) {
    return (void *)GetProcAddress(library->module, symbol);
}

void ji_library_close(ji_library *library) {
    if (!library)
        return;
    if (library->module)
        FreeLibrary(library->module);
    if (library->file)
        CloseHandle(library->file);
    free(library);
}
