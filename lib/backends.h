/* Devices and plug-ins, as the library itself finds them. */
#ifndef JI_BACKENDS_H
#define JI_BACKENDS_H

#include <jitind_backend.h>

/* ---- backends.c */

/* A device's table at its present size, with the CPU's functions where it gave none; or NULL. */
const ji_backend *ji_backend_named(const char *name);

/* The same for the device that the settings name, after ji_load_plugins. */
const ji_backend *ji_backend_for(ji_settings *settings);

/* Passes on what a backend's function returned, and records an error if the backend forgot to. */
ji_status ji_backend_status(const ji_backend *backend, ji_status status);
void *ji_backend_allocate(const ji_backend *backend, int32_t device_index, size_t bytes);

/* ---- plugins.c */

/* Loads what the "plugins" setting lists: the process's, if `settings` is NULL. Other settings
 * then list every plug-in in the process, by absolute path, so that they can be replayed. */
ji_status ji_load_plugins(ji_settings *settings);

/* A hash of the contents of every plug-in, for the cache key. */
uint64_t ji_plugins_identity(void);

#endif
