/* Testing a run's inputs against a variant's signature, and choosing the next variant's. */
#ifndef JI_GUARDS_H
#define JI_GUARDS_H

#include "ir/signature.h"
#include "runtime/interface.h"

bool ji_has_layout(const ji_tensor *tensor, const ji_layout *layout);

/* Whether the inputs pass. If they do not and `reason` is not NULL, prints why. */
bool ji_guards_hold(const ji_signature *signature, const ji_interface *ports,
                    ji_tensor *const *inputs, bool inputs_overlap, ji_text *reason);

/* Whether the signature is for inputs with these dtypes and ranks, and with this overlap. */
bool ji_guards_are_akin(const ji_signature *signature, ji_tensor *const *inputs,
                        bool inputs_overlap);

/* A signature that the inputs pass, for ji_release, or NULL. With no `earlier` one that is akin it
 * is as narrow as can be. After one, the sizes that differ become dynamic. After two or more, it
 * lets any sizes and strides through. */
ji_signature *ji_guards_for(const ji_interface *ports, ji_tensor *const *inputs,
                            bool inputs_overlap, int32_t earlier_count,
                            const ji_signature *earlier);

/* The same for contiguous inputs of the declared dtypes and ranks, and of any sizes. */
ji_signature *ji_guards_for_declared(const ji_interface *ports);

void ji_print_signature(ji_text *text, const ji_signature *signature);

/* The addresses from a tensor's first byte to just past its last. */
typedef struct ji_extent {
    uintptr_t begin;
    uintptr_t end;
} ji_extent;

ji_extent ji_extent_of(const ji_tensor *tensor);

static inline bool ji_extents_meet(ji_extent a, ji_extent b) {
    return a.begin < b.end && b.begin < a.end;
}

#endif
