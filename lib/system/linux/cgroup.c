/* Reads CPU quotas from version 1 and version 2 control groups. What can't be read is no limit. */
#include "system/linux/cgroup.h"

#include "base/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATH_CAPACITY = 4096,
    MOUNT_FIELDS = 5,  /* a line of mountinfo starts with two numbers, a device, and these: */
    MOUNTED_GROUP = 3, /* the part of the hierarchy that is visible, which in a container is less */
    MOUNT_POINT = 4
};

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_CAPACITY];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < PATH_CAPACITY ? fopen(path, "re") : NULL;
}

/* A word of the file's first line as a number, or 0 if it is none, as "max" isn't. */
static int64_t read_number(const char *folder, const char *name, int word) {
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char line[64];
    char *rest = fgets(line, sizeof line, file);
    (void)fclose(file);
    int64_t number = 0;
    for (int i = 0; rest && i <= word; i++)
        number = strtoll(rest, &rest, 10);
    return number;
}

static int32_t group_cpus(const char *folder, bool unified) {
    int64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0)
        return INT32_MAX;
    int64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return period > 0 ? (int32_t)JI_MIN((quota - 1) / period + 1, INT32_MAX) : INT32_MAX;
}

static bool lists_cpu(char *list) {
    for (char *item = strsep(&list, ",\n"); item; item = strsep(&list, ",\n"))
        if (strcmp(item, "cpu") == 0)
            return true;
    return false;
}

/* mountinfo writes a space, a tab, a newline or a backslash as three octal digits. */
static void unescape(char *text) {
    for (char *at = strchr(text, '\\'); at; at = strchr(at + 1, '\\')) {
        if (strspn(at + 1, "01234567") < 3)
            continue;
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

/* `tail` is what follows " - " in a line of mountinfo: a type, a source and options. */
static bool mounts_hierarchy(char *tail, bool unified) {
    const char *type = strsep(&tail, " ");
    if (unified)
        return strcmp(type, "cgroup2") == 0;
    return strcmp(type, "cgroup") == 0 && strsep(&tail, " ") && lists_cpu(tail);
}

/* The quota that one line of mountinfo shows for `group` and its ancestors. */
static int32_t mount_cpus(const char *root, char *line, const char *group, bool unified) {
    char *tail = strstr(line, " - ");
    if (!tail || !mounts_hierarchy(tail + 3, unified))
        return INT32_MAX;
    char *fields[MOUNT_FIELDS];
    for (int i = 0; i < MOUNT_FIELDS; i++) {
        fields[i] = strsep(&line, " ");
        if (!fields[i])
            return INT32_MAX;
        unescape(fields[i]);
    }
    const char *mounted = fields[MOUNTED_GROUP];
    size_t hidden = strcmp(mounted, "/") == 0 ? 0 : strlen(mounted);
    if (strncmp(group, mounted, hidden) != 0 || (group[hidden] && group[hidden] != '/'))
        return INT32_MAX;

    char folder[PATH_CAPACITY];
    int length =
        snprintf(folder, sizeof folder, "%s%s%s/", root, fields[MOUNT_POINT], group + hidden);
    if (length >= PATH_CAPACITY)
        return INT32_MAX;
    char *top = folder + strlen(root) + strlen(fields[MOUNT_POINT]);
    int32_t cpus = INT32_MAX;
    for (char *slash = strrchr(top, '/'); slash; slash = strrchr(top, '/')) {
        *slash = '\0';
        int32_t own = group_cpus(folder, unified);
        cpus = JI_MIN(cpus, own);
    }
    return cpus;
}

static int32_t hierarchy_cpus(const char *root, const char *group, bool unified) {
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return INT32_MAX;
    int32_t cpus = INT32_MAX;
    char line[PATH_CAPACITY];
    while (fgets(line, sizeof line, mounts)) {
        int32_t own = mount_cpus(root, line, group, unified);
        cpus = JI_MIN(cpus, own);
    }
    (void)fclose(mounts);
    return cpus;
}

int32_t ji_cgroup_cpus(const char *root) {
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return INT32_MAX;
    int32_t cpus = INT32_MAX;
    char line[PATH_CAPACITY];
    while (fgets(line, sizeof line, groups)) { /* number:controllers:group */
        char *rest = line;
        (void)strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (!group)
            continue;
        bool unified = !*controllers;
        int32_t own =
            unified || lists_cpu(controllers) ? hierarchy_cpus(root, group, unified) : INT32_MAX;
        cpus = JI_MIN(cpus, own);
    }
    (void)fclose(groups);
    return cpus;
}
