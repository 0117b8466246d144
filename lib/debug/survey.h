/* A variant's kernels in the user's terms: the recorded ops in each, and the data between them. */
#ifndef JI_SURVEY_H
#define JI_SURVEY_H

#include <jitind_insight.h>

#include "ir/loops.h"

typedef JI_ARRAY(int32_t) ji_number_list;

/* A buffer that a kernel needs: it reads it, or writes over part of it. */
typedef struct ji_flow {
    const ji_buffer *buffer;
    int32_t from; /* a kernel that wrote it, or -1 if it comes from outside */
} ji_flow;

typedef struct ji_surveyed_kernel {
    const ji_kernel *kernel;
    const char *title;  /* "#2 kernel_1" */
    ji_number_list ops; /* ids in the recorded graph, rising */
    JI_ARRAY(ji_flow) flows;
} ji_surveyed_kernel;

typedef struct ji_survey {
    ji_loops *l;
    const ji_graph *recorded;
    bool fuses; /* the setting */
    int32_t count;
    ji_surveyed_kernel *kernels;
    ji_number_list *writers; /* by buffer id: the kernels that its last contents come from */
    ji_text text;
    const void *question;
} ji_survey;

/* What `describe` prints, for ji_text_free; or NULL. It may throw in the loops' arena. */
char *ji_describe_variant(ji_program *program, int32_t variant, void (*describe)(ji_survey *s),
                          const void *question);

const char *ji_op_title(const ji_survey *s, int32_t id); /* "%5 softmax" */
bool ji_has_number(ji_number_list list, int32_t number);

#endif
