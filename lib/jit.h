/* Programs that are made from a graph, for the tools that look inside them. */
#ifndef JI_JIT_H
#define JI_JIT_H

#include "compile.h"
#include "runtime/program.h"

ji_job ji_job_of(const ji_program *program, const ji_signature *signature);

/* The signature that serves a request, or that its variant would have: for ji_release, or NULL. */
ji_signature *ji_signature_for(const ji_request *request);

#endif
