/* The pointwise routines. */
#include "pointwise.h"
#include "math_scalar.h"

JI_POINTWISE_ROWS(JI_DEFINE)
JI_ROUTINE_TABLE(pointwise, JI_POINTWISE_ROWS(JI_LIST))
