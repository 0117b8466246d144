/* Writing a file so that a reader, or a crash, sees the old one or the whole new one. */
#ifndef JI_DRAFT_H
#define JI_DRAFT_H

#include <jitind.h>
#include <limits.h>

/* A temporary file beside the one that it will replace. All zeros is one that is not open. */
typedef struct ji_draft {
    const char *path;      /* as it was given, for messages */
    char target[PATH_MAX]; /* with links followed, so that a link stays a link */
    char name[PATH_MAX];   /* empty unless the draft is open */
    bool has_name; /* where it can, it takes its name last, so that a crash leaves nothing behind */
    int file;
} ji_draft;

/* The new file gets the permissions of the old one. */
ji_status ji_draft_open(ji_draft *draft, const char *path);
ji_status ji_draft_write(const ji_draft *draft, const void *data, size_t bytes);
ji_status ji_draft_patch(const ji_draft *draft, int64_t offset, const void *data, size_t bytes);

ji_status ji_draft_commit(ji_draft *draft);

/* Commits both, or neither. Even a crash never leaves the new first with a different old second:
 * that one is moved to a temporary name beforehand, and so may be left there. */
ji_status ji_draft_commit_both(ji_draft *first, ji_draft *second);

/* Ends any draft, and removes it unless it was committed. */
void ji_draft_close(ji_draft *draft);

#endif
