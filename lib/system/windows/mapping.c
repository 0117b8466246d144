/* Maps files: the part of descriptor.h that Windows has. */
#include "base/descriptor.h"
#include "system/windows/win32.h"

static ji_status map(HANDLE file, const char *path, ji_mapping *mapping) {
    BY_HANDLE_FILE_INFORMATION about;
    if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &about) ||
        about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)
        return ji_fail(JI_ERROR_IO, "could not read '%s': it is not a regular file", path);
    size_t bytes = (size_t)about.nFileSizeHigh << 32 | about.nFileSizeLow;
    if (bytes == 0)
        return JI_OK;
    HANDLE section = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    const char *data = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, bytes) : NULL;
    ji_status status = data ? JI_OK : ji_fail_windows(JI_ERROR_IO, "map", path);
    if (section)
        CloseHandle(section);
    if (data)
        *mapping = (ji_mapping){data, bytes};
    return status;
}

/* Others may rename the file, which is how it is replaced. Backup semantics open a folder too. */
ji_status ji_mapping_open(const char *path, ji_mapping *mapping) {
    *mapping = (ji_mapping){0};
    wchar_t *wide = ji_widen_path(path);
    if (!wide)
        return ji_last_status();
    HANDLE file = CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    bool is_open = file != INVALID_HANDLE_VALUE;
    ji_status status =
        is_open ? map(file, path, mapping) : ji_fail_windows(JI_ERROR_IO, "open", path);
    if (is_open)
        CloseHandle(file);
    ji_release(wide);
    return status;
}

void ji_mapping_close(ji_mapping mapping) {
    if (mapping.data)
        UnmapViewOfFile(mapping.data);
}
