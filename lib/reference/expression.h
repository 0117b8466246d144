/* The reference value of an op that the user wrote in C. */
#ifndef JI_REFERENCE_EXPRESSION_H
#define JI_REFERENCE_EXPRESSION_H

#include "reference/reference.h"

void ji_evaluate_expression(ji_array *y);

#endif
