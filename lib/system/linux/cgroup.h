/* The CPU quota that Linux control groups put on this process. */
#ifndef JI_CGROUP_H
#define JI_CGROUP_H

#include <stdint.h>

/* The tightest quota of the process's groups and their ancestors, in CPUs and rounded up, or
 * INT32_MAX if there is none. `root` goes before every path, so "" reads the real files. */
int32_t ji_cgroup_cpus(const char *root);

#endif
