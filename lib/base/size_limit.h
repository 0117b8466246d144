/* Meeting the host's limit on the size of files, which would otherwise end the process. */
#ifndef JI_SIZE_LIMIT_H
#define JI_SIZE_LIMIT_H

#include <stdbool.h>

/* Between these, this thread's writes past RLIMIT_FSIZE fail as on a full disk, and their SIGXFSZ
 * never reaches the host. They nest. Give the second what the first returned. */
bool ji_hold_size_signal(void);
void ji_drop_size_signal(bool is_held);

#endif
