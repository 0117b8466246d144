/* A plug-in that does what the environment says: AWKWARD_LOADS names another to load first, and
 * AWKWARD_FAILS has it fail, giving that reason unless it is empty. */
#include <jitind_backend.h>
#include <stdlib.h>

ji_status ji_plugin_init(void) {
    static const ji_backend table = {.struct_size = sizeof table, .name = "awkward"};
    const char *other = getenv("AWKWARD_LOADS");
    const char *reason = getenv("AWKWARD_FAILS");
    if (other && ji_plugin_load(other) != JI_OK)
        return ji_last_status();
    if (reason)
        return *reason ? ji_set_error(JI_ERROR_DEVICE, reason) : JI_ERROR_DEVICE;
    return ji_backend_register(&table);
}
