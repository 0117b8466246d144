/* A plan as text, for dumps. */
#include <inttypes.h>

#include "sched/sched.h"

static void print_step(ji_text *text, const ji_plan *plan, const ji_step *step) {
    static const char *const kinds[] = {"check", "output", "reserve", "launch", "bind", "extern"};
    const int32_t *lists = plan->lists.items;
    bool has_registers = step->kind == JI_STEP_OUTPUT || step->kind == JI_STEP_LAUNCH;
    ji_print(text, "%s", kinds[step->kind]);
    if (has_registers || step->kind == JI_STEP_EXTERN) {
        ji_print(text, " ");
        ji_print_quoted(text, plan->strings.items + step->text);
    } else {
        ji_print(text, " r%d", step->value);
    }
    for (int32_t i = 0; i < step->buffers.count; i++)
        ji_print(text, " b%d", lists[step->buffers.first + i]);
    for (int32_t i = 0; has_registers && i < step->sizes.count; i++)
        ji_print(text, " r%d", lists[step->sizes.first + i]);
    ji_print(text, "\n");
}

void ji_print_plan(ji_text *text, const ji_plan *plan) {
    for (int32_t i = 0; i < plan->buffers.count; i++) {
        ji_plan_buffer b = plan->buffers.items[i];
        ji_print(text, "b%d: %s, %s %d\n", i, ji_dtype_name((ji_dtype)b.dtype),
                 ji_storage_name((ji_storage)b.storage), b.slot);
    }
    for (int32_t i = 0; i < plan->registers.count; i++) {
        if (plan->registers.items[i])
            ji_print(text, "r%d = %" PRId64 "\n", i, plan->registers.items[i]);
    }
    for (int32_t i = 0; i < plan->sources.count; i++) {
        ji_source s = plan->sources.items[i];
        const char *what = s.kind == JI_SYMBOL_AXIS ? "size" : "stride";
        ji_print(text, "r%d = %s %d of input %d\n", s.target,
                 s.kind == JI_SYMBOL_NUMBER ? "element" : what, s.axis, s.input);
    }
    for (int32_t i = 0; i < plan->preparation.count; i++) {
        ji_print(text, "prepare: ");
        print_step(text, plan, &plan->preparation.items[i]);
    }
    for (int32_t i = 0, done = 0; i < plan->steps.count; i++) {
        for (; done < plan->steps.items[i].operations; done++) {
            ji_operation o = plan->operations.items[done];
            ji_print(text, "r%d = %s r%d r%d r%d\n", o.target,
                     ji_expr_kind_name((ji_expr_kind)o.kind), o.operands[0], o.operands[1],
                     o.operands[2]);
        }
        print_step(text, plan, &plan->steps.items[i]);
    }
}
