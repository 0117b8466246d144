/* A plug-in for a later jitind, which has a function that this one lacks. */
#include <jitind_backend.h>

ji_status ji_yet_to_come(void);

ji_status ji_plugin_init(void) {
    return ji_yet_to_come();
}
