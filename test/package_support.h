/* What the tests of packages share. */
#ifndef TEST_PACKAGE_SUPPORT_H
#define TEST_PACKAGE_SUPPORT_H

#include <jitind_package.h>

#include "files.h"
#include "support.h"

/* Unless a test asks for more, one instruction set: each costs a run of the C compiler. */
#define TEST_SPEC(...) ((ji_package_spec){.struct_size = sizeof(ji_package_spec), __VA_ARGS__})
ji_status test_try_to_save(const ji_graph *g, const char *path, ji_package_spec spec);

/* Saves as model.jip in a new folder, and returns the path. */
const char *test_save(const ji_graph *g, ji_package_spec spec);
const char *test_beside(const char *path, const char *name);

/* y = x * -w + b, for x of [batch, 4] with a batch of 1 to 8. `w` is a weight and `b` a parameter.
 */
ji_graph *test_small_graph(uint64_t seed);
void test_check_small_program(ji_program *program, const ji_graph *g);

/* Copies a package with the first `from` in a member changed to `to`, or with NULL for `from`, the
 * whole of it. The archive's checksums are made right, and the manifest's too if `is_listed`. */
typedef struct test_edit {
    const char *member;
    const char *from;
    const char *to; /* NULL leaves the member out */
    bool is_listed;
    bool is_wide; /* write zip64 records */
} test_edit;

const char *test_edit_package(const char *path, test_edit edit);

#endif
