/* The reference interpreter's driver: it binds a run's inputs, then types each node afresh with
 * plain sizes, evaluates it, and hands the results back. */
#include "reference/reference.h"

#include "backends.h"
#include "ir/infer.h"
#include "runtime/custom_ops.h"
#include "tensor/tensor.h"

typedef struct interpreter {
    const ji_interpretation *job;
    const ji_graph *graph;
    ji_graph *concrete; /* lends its arena and expressions to the type rules, and gains no nodes */
    ji_arena scratch;
    ji_array *arrays;    /* by node id */
    ji_tensor **tensors; /* by node id: the data of inputs, weights, constants and results */
    int64_t *sizes;      /* by node id: what a DIM or an ITEM stands for, or JI_NO_EXPR */
    int32_t *last_users; /* by node id */
    ji_rewriter rewriter;
    JI_ARRAY(ji_tensor *) arguments; /* of custom ops, which it owns */
} interpreter;

#define THROW(in, ...) ji_throw(&(in)->concrete->arena, __VA_ARGS__)

/* ---- Sizes */

static ji_expr value_of_symbol(void *context, ji_expr e) {
    interpreter *in = context;
    const ji_symbol *symbol = ji_expr_as_symbol(&in->graph->exprs, e);
    ji_value owner = symbol->owner;
    if (owner->op == JI_OP_DIM || owner->op == JI_OP_ITEM) {
        if (in->sizes[owner->id] == JI_NO_EXPR)
            THROW(in, JI_ERROR_SHAPE, "no input gives the size of dimension '%s'", symbol->name);
        return in->sizes[owner->id];
    }
    const ji_node *node = &in->arrays[owner->id].node;
    if (symbol->axis < -node->rank || symbol->axis >= node->rank)
        THROW(in, JI_ERROR_SHAPE, "size_of: axis %d is out of range for rank %d", symbol->axis,
              node->rank);
    return node->shape[symbol->axis < 0 ? symbol->axis + node->rank : symbol->axis];
}

static void bind_size(interpreter *in, ji_value node, int64_t size) {
    int64_t low = ji_expr_rewrite(&in->rewriter, node->attrs[0]);
    int64_t high = ji_expr_rewrite(&in->rewriter, node->attrs[1]);
    if (size < JI_MAX(low, JI_EXPR_LOWEST) || size > high)
        THROW(in, JI_ERROR_SHAPE, "%s '%s' is %lld, outside its range [%lld, %lld]",
              node->op == JI_OP_DIM ? "dimension" : "size", node->name ? node->name : "item",
              (long long)size, (long long)low, (long long)high);
    in->sizes[node->id] = size;
}

/* Solves a * n + b = actual, if the declared size has that form and n has no value yet. */
static void solve_dimension(interpreter *in, ji_expr declared, int64_t actual) {
    const ji_expr_node *sum = ji_expr_node_of(&in->graph->exprs, declared);
    if (sum && sum->kind == JI_EXPR_SUM && sum->count == 3) {
        actual = (actual - sum->operands[0]) / sum->operands[1];
        declared = sum->operands[2];
    }
    const ji_symbol *symbol = ji_expr_as_symbol(&in->graph->exprs, declared);
    ji_value owner = symbol ? symbol->owner : NULL;
    if (owner && owner->op == JI_OP_DIM && in->sizes[owner->id] == JI_NO_EXPR)
        bind_size(in, owner, actual);
}

static void bind_input(interpreter *in, ji_value input, ji_tensor *tensor) {
    if (!tensor)
        THROW(in, JI_ERROR_ARGUMENT, "input '%s' is NULL", input->name);
    ji_dtype dtype = (ji_dtype)input->attrs[JI_INPUT_DTYPE];
    if (dtype != JI_ANY_DTYPE && dtype != tensor->dtype)
        THROW(in, JI_ERROR_TYPE, "input '%s' is %s, not %s", input->name,
              ji_dtype_name(tensor->dtype), ji_dtype_name(dtype));
    int32_t rank = (int32_t)input->attrs[JI_INPUT_RANK];
    if (rank >= 0 && rank != tensor->rank)
        THROW(in, JI_ERROR_SHAPE, "input '%s' has rank %d, not %d", input->name, tensor->rank,
              rank);
    for (int32_t axis = 0; axis < rank; axis++)
        solve_dimension(in, input->attrs[JI_INPUT_SIZES + axis], tensor->shape[axis]);
    in->tensors[input->id] = tensor;
}

/* Checks a tensor against an input's declared sizes, then declares exactly that tensor. */
static void declare_input(interpreter *in, ji_node *input, const ji_tensor *tensor) {
    for (int32_t axis = 0; axis < input->attrs[JI_INPUT_RANK]; axis++) {
        int64_t declared = input->attrs[JI_INPUT_SIZES + axis];
        int64_t actual = tensor->shape[axis];
        bool traced = declared == JI_TRACE_FROM_0 || (declared == JI_TRACE_FROM_2 && actual >= 2);
        if (!traced && declared != actual)
            THROW(in, JI_ERROR_SHAPE, "axis %d of input '%s' is %lld, not %lld", axis, input->name,
                  (long long)actual, (long long)declared);
    }
    input->attr_count = JI_INPUT_SIZES + tensor->rank;
    ji_expr *attrs = JI_NEW(&in->concrete->arena, ji_expr, (size_t)input->attr_count);
    attrs[JI_INPUT_DTYPE] = tensor->dtype;
    attrs[JI_INPUT_IS_SCALAR] = input->attrs[JI_INPUT_IS_SCALAR];
    attrs[JI_INPUT_RANK] = tensor->rank;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        attrs[JI_INPUT_SIZES + axis] = tensor->shape[axis];
    input->attrs = attrs;
}

/* ---- Tensors */

static void *address_of(const ji_tensor *tensor, const ji_place *place) {
    int64_t offset = 0;
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        offset += place->at[axis] * tensor->strides[axis];
    return (char *)tensor->data + offset * ji_dtype_bytes(tensor->dtype);
}

/* Values come and go one by one, since all of a real model's would not fit in memory. */
static void allocate(interpreter *in, ji_array *y) {
    if (y->count > INT64_MAX / (2 * (int64_t)sizeof *y->data))
        THROW(in, JI_ERROR_MEMORY, "out of memory: %lld elements", (long long)y->count);
    y->data = ji_allocate_zeroed((size_t)JI_MAX(y->count, 1) * sizeof *y->data);
    if (!y->data)
        ji_rethrow(&in->concrete->arena);
}

static void release(ji_array *x) {
    ji_release(x->data);
    x->data = NULL;
}

static void check_data(interpreter *in, const ji_array *y, const ji_tensor *tensor) {
    const char *name = y->node.name ? y->node.name : "constant";
    if (!tensor || (!tensor->data && y->count > 0))
        THROW(in, JI_ERROR_ARGUMENT, "'%s' has no data", name);
    if (tensor->backend)
        THROW(in, JI_ERROR_UNSUPPORTED, "the reference needs '%s' on the CPU", name);
}

static void load(interpreter *in, ji_array *y) {
    const ji_tensor *tensor = in->tensors[y->node.id];
    int64_t length = ji_array_row_length(y);
    int64_t step = tensor->rank ? tensor->strides[tensor->rank - 1] : 0;
    int64_t width = ji_dtype_bytes(tensor->dtype);
    allocate(in, y);
    JI_EACH_ROW(place, y) {
        const void *row = address_of(tensor, &place);
        ji_element *out = y->data + place.flat;
        if (tensor->dtype == JI_F32) {
            for (int64_t i = 0; i < length; i++)
                out[i].real = ((const float *)row)[i * step];
        } else if (ji_dtype_is_half(tensor->dtype)) {
            for (int64_t i = 0; i < length; i++)
                out[i].real = ji_half_to_float(tensor->dtype, ((const uint16_t *)row)[i * step]);
        } else {
            for (int64_t i = 0; i < length; i++)
                out[i] = ji_element_load((const char *)row + i * step * width, tensor->dtype);
        }
    }
}

/* Broadcasts and casts x into a tensor that has the shape of `like`. */
static void store(ji_tensor *tensor, const ji_array *like, const ji_array *x) {
    JI_EACH_PLACE(place, like) {
        ji_element value = *ji_array_at(x, tensor->rank, place.at);
        ji_element_store(address_of(tensor, &place), tensor->dtype,
                         ji_element_cast(value, x->node.dtype, tensor->dtype));
    }
}

static ji_tensor *to_tensor(interpreter *in, const ji_array *x, ji_dtype dtype) {
    ji_tensor *tensor = ji_tensor_allocate(dtype, x->node.rank, x->node.shape);
    if (!tensor)
        ji_rethrow(&in->concrete->arena);
    int64_t width = ji_dtype_bytes(dtype);
    for (int64_t i = 0; i < x->count; i++) {
        ji_element value = x->data[i];
        if (dtype != x->node.dtype)
            value = ji_element_cast(value, x->node.dtype, dtype);
        ji_element_store((char *)tensor->data + i * width, dtype, value);
    }
    return tensor;
}

/* ---- Nodes */

static void raise_fault(interpreter *in, const ji_array *y) {
    if (y->fault != JI_OK)
        THROW(in, y->fault, "%s", y->fault_text);
}

/* Copies a call, with arrays for inputs and numbers for sizes, and applies its type rule. */
static ji_array *instantiate(interpreter *in, ji_value node) {
    ji_arena *arena = &in->concrete->arena;
    ji_array *y = &in->arrays[node->id];
    ji_value *inputs = JI_NEW(arena, ji_value, (size_t)node->input_count);
    for (int32_t i = 0; i < node->input_count; i++) {
        ji_array *x = node->inputs[i] ? &in->arrays[node->inputs[i]->id] : NULL;
        inputs[i] = x ? &x->node : NULL;
        if (x && !x->data && ji_ops[x->node.op].op_class == JI_CLASS_BUFFER)
            load(in, x);
        if (x && y->fault == JI_OK) {
            y->fault = x->fault;
            y->fault_text = x->fault_text;
        }
    }
    ji_expr *attrs = JI_NEW(arena, ji_expr, (size_t)node->attr_count);
    for (int32_t i = 0; i < node->attr_count; i++)
        attrs[i] = ji_expr_rewrite(&in->rewriter, node->attrs[i]);

    y->scratch = &in->scratch;
    y->node = *node;
    y->node.graph = in->concrete;
    y->node.inputs = inputs;
    y->node.attrs = attrs;
    if (node->op == JI_OP_INPUT)
        declare_input(in, &y->node, in->tensors[node->id]);
    ji_infer(in->concrete, &y->node);
    return y;
}

static void count_nonzero(ji_array *y) {
    const ji_array *x = ji_array_input_as(y, 0, JI_BOOL);
    int64_t shape[2] = {0, x->node.rank};
    for (int64_t i = 0; i < x->count; i++)
        shape[0] += x->data[i].integer;
    y->node.shape = ji_arena_copy(ji_array_arena(y), shape, 2, sizeof shape[0]);
}

/* Later sizes were recorded in terms of this shape, so they mean nothing unless it is right. */
static void check_recorded_shape(interpreter *in, ji_value recorded, const ji_node *node) {
    for (int32_t axis = 0; recorded->typed && axis < recorded->rank; axis++) {
        int64_t size = ji_expr_rewrite(&in->rewriter, recorded->shape[axis]);
        if (size != node->shape[axis])
            THROW(in, JI_ERROR_SHAPE, "%s: axis %d was recorded as %lld, but these sizes give %lld",
                  ji_ops[node->op].name, axis, (long long)size, (long long)node->shape[axis]);
    }
}

static void compute(ji_array *y, ji_noise noise) {
    ji_op op = y->node.op;
    static const ji_evaluators *const tables[] = {&ji_reference_pointwise, &ji_reference_moves,
                                                  &ji_reference_rows, &ji_reference_contractions,
                                                  &ji_reference_samples};
    void (*evaluator)(ji_array *) = NULL;
    for (int32_t i = 0; i < JI_COUNT(tables) && !evaluator; i++)
        evaluator = (*tables[i])[op];
    JI_ASSERT(ji_array_arena(y), evaluator);
    ji_disturb_operands(y, noise);
    evaluator(y);
    if (ji_reference_moves[op] && op != JI_OP_INDEX_PUT && op != JI_OP_SCATTER)
        return; /* it has only copied elements */
    ji_disturb_result(y, noise);
    for (int64_t i = 0; i < y->count; i++)
        y->data[i] = ji_element_fit(y->data[i], y->node.dtype);
}

/* ---- Custom ops */

bool ji_needs_host(ji_value node) {
    const ji_custom_op *op = node->op == JI_OP_EXTERN ? ji_custom_op_named(node->name) : NULL;
    return node->op == JI_OP_EXTERN && !(op && op->function);
}

static bool stands_in_for(const interpreter *in, ji_value node) {
    if (in->job->stand_ins == JI_STAND_IN_FOR_USERS_CODE)
        return node->op == JI_OP_EXTERN || node->op == JI_OP_EXPRESSION;
    return in->job->stand_ins == JI_STAND_IN_FOR_HOST && ji_needs_host(node);
}

static ji_tensor **add_argument(interpreter *in) {
    JI_PUSH(&in->concrete->arena, in->arguments, NULL);
    return &in->arguments.items[in->arguments.count - 1];
}

static void add_result(interpreter *in, ji_value result) {
    int64_t shape[JI_MAX_RANK];
    int32_t rank = JI_MIN(result->attr_count - 1, JI_MAX_RANK);
    for (int32_t axis = 0; axis < rank; axis++)
        shape[axis] = ji_expr_rewrite(&in->rewriter, result->attrs[1 + axis]);
    ji_tensor **tensor = add_argument(in);
    *tensor = in->tensors[result->id] = ji_tensor_new((ji_dtype)result->attrs[0], rank, shape);
    if (!*tensor)
        ji_rethrow(&in->concrete->arena);
}

/* Leaves a tensor for each of the call's RESULT nodes to load. */
static void call_custom_op(interpreter *in, ji_value call, const ji_array *y) {
    if (!ji_custom_op_named(call->name) && ji_load_plugins(NULL) != JI_OK)
        ji_rethrow(&in->concrete->arena);
    if (!ji_custom_op_named(call->name))
        THROW(in, JI_ERROR_UNSUPPORTED, "the reference cannot call the host's '%s'", call->name);
    if (y->fault != JI_OK)
        return;
    int32_t first = in->arguments.count;
    for (int32_t i = 0; i < call->input_count; i++) {
        ji_tensor **tensor = add_argument(in);
        *tensor = to_tensor(in, ji_array_input(y, i), y->node.inputs[i]->dtype);
    }
    for (int32_t id = call->id; id < in->graph->nodes.count; id++) {
        ji_value node = in->graph->nodes.items[id];
        if (node->op == JI_OP_RESULT && node->inputs[0] == call)
            add_result(in, node);
    }
    int32_t output_count = in->arguments.count - first - call->input_count;
    if (output_count == 0)
        return;
    const ji_extern_call made = {
        .struct_size = sizeof made,
        .name = call->name,
        .device = "cpu",
        .input_count = call->input_count,
        .output_count = output_count,
        .inputs = in->arguments.items + first,
        .outputs = in->arguments.items + first + call->input_count,
    };
    if (ji_call_custom_op(&made) != JI_OK)
        ji_rethrow(&in->concrete->arena);
}

/* ---- Any node */

static void evaluate_tensor(interpreter *in, ji_value node, ji_array *y) {
    if (node->op == JI_OP_NONZERO) {
        raise_fault(in, y);
        count_nonzero(y);
    }
    check_recorded_shape(in, node, &y->node);
    y->count = ji_array_span(y, 0, y->node.rank);
    if (ji_ops[node->op].op_class == JI_CLASS_BUFFER) {
        check_data(in, y, in->tensors[node->id]);
        return;
    }
    if (in->tensors[node->id]) {
        load(in, y);
        ji_disturb_result(y, in->job->noise);
    } else {
        allocate(in, y);
    }
    if (y->count > 0 && node->op != JI_OP_RESULT && !stands_in_for(in, node))
        compute(y, in->job->noise);
    if (in->job->revise)
        in->job->revise(in->job->context, y);
    if (in->job->values)
        in->job->values[node->id] = to_tensor(in, y, y->node.dtype);
}

static void evaluate(interpreter *in, ji_value node) {
    if (node->op == JI_OP_DIM)
        return;
    ji_array *y = instantiate(in, node);
    if (node->op == JI_OP_ITEM) {
        raise_fault(in, y);
        const ji_array *x = ji_array_input(y, 0);
        bool huge = x->node.dtype == JI_U64 && x->data[0].integer < 0;
        bind_size(in, node, huge ? INT64_MAX : x->data[0].integer);
    } else if (node->op == JI_OP_CHECK) {
        if (y->node.attrs[0] == 0)
            THROW(in, JI_ERROR_SHAPE, "%s", node->name);
    } else if (node->op == JI_OP_EXTERN && !stands_in_for(in, node)) {
        call_custom_op(in, node, y);
    } else if (ji_op_has_tensor(node->op)) {
        evaluate_tensor(in, node, y);
    }
}

/* What outputs and updates read is kept to the end. */
static void find_last_users(interpreter *in) {
    for (int32_t id = 0; id < in->graph->nodes.count; id++) {
        ji_value node = in->graph->nodes.items[id];
        int32_t user = ji_ops[node->op].op_class == JI_CLASS_SINK ? INT32_MAX : id;
        in->last_users[id] = id;
        for (int32_t i = 0; i < node->input_count; i++) {
            int32_t *last = node->inputs[i] ? &in->last_users[node->inputs[i]->id] : &user;
            *last = JI_MAX(*last, user);
        }
    }
}

static void release_after(interpreter *in, ji_value node) {
    ji_arena_free(&in->scratch);
    for (int32_t i = -1; i < node->input_count; i++) {
        ji_value value = i < 0 ? node : node->inputs[i];
        if (value && in->last_users[value->id] == node->id)
            release(&in->arrays[value->id]);
    }
}

/* ---- The run */

static void write_outputs(interpreter *in) {
    for (int32_t i = 0; i < in->graph->outputs.count; i++) {
        const ji_array *output = &in->arrays[in->graph->outputs.items[i]->id];
        const ji_array *x = ji_array_input(output, 0);
        raise_fault(in, output);
        in->job->outputs[i] = to_tensor(in, x, output->node.dtype);
    }
}

static void write_updates(interpreter *in) {
    for (int32_t i = 0; i < in->graph->updates.count; i++) {
        const ji_array *update = &in->arrays[in->graph->updates.items[i]->id];
        const ji_array *input = ji_array_input(update, 0);
        ji_tensor *tensor = in->tensors[input->node.id];
        raise_fault(in, update);
        if (tensor->read_only)
            THROW(in, JI_ERROR_ARGUMENT, "input '%s' is updated, but read-only", input->node.name);
        store(tensor, input, ji_array_input(update, 1));
    }
}

static void interpret(void *context) {
    interpreter *in = context;
    const ji_graph *graph = in->graph;
    size_t count = (size_t)graph->nodes.count;
    in->arrays = JI_NEW(&in->concrete->arena, ji_array, count);
    in->tensors = JI_NEW(&in->concrete->arena, ji_tensor *, count);
    in->sizes = in->job->sizes ? in->job->sizes : JI_NEW(&in->concrete->arena, int64_t, count);
    in->last_users = JI_NEW(&in->concrete->arena, int32_t, count);
    in->scratch.trap = in->concrete->arena.trap;
    in->rewriter = (ji_rewriter){.from = &graph->exprs,
                                 .to = &in->concrete->exprs,
                                 .replace = value_of_symbol,
                                 .context = in};
    for (int32_t id = 0; id < graph->nodes.count; id++) {
        in->sizes[id] = JI_NO_EXPR;
        in->tensors[id] = graph->nodes.items[id]->tensor;
    }
    for (int32_t i = 0; in->job->weights && i < graph->weights.count; i++)
        in->tensors[graph->weights.items[i]->id] = in->job->weights[i];
    for (int32_t i = 0; i < graph->inputs.count; i++)
        bind_input(in, graph->inputs.items[i], in->job->inputs[i]);
    find_last_users(in);
    for (int32_t id = 0; id < graph->nodes.count; id++) {
        evaluate(in, graph->nodes.items[id]);
        release_after(in, graph->nodes.items[id]);
    }
    if (in->job->outputs) {
        write_outputs(in);
        write_updates(in);
    }
}

ji_status ji_interpret(const ji_interpretation *job) {
    interpreter in = {.job = job, .graph = job->graph, .concrete = ji_graph_new()};
    if (!in.concrete)
        return ji_last_status();
    ji_status status = ji_try(&in.concrete->arena, interpret, &in);
    for (int32_t id = 0; in.arrays && id < in.graph->nodes.count; id++)
        release(&in.arrays[id]);
    for (int32_t i = 0; i < in.arguments.count; i++)
        ji_tensor_free(in.arguments.items[i]);
    ji_arena_free(&in.scratch);
    ji_graph_free(in.concrete);
    for (int32_t i = 0; status != JI_OK && job->outputs && i < in.graph->outputs.count; i++) {
        ji_tensor_free(job->outputs[i]);
        job->outputs[i] = NULL;
    }
    return status;
}

static ji_status check_arguments(const ji_graph *graph, int32_t input_count,
                                 ji_tensor *const *inputs, int32_t output_count,
                                 ji_tensor *const *outputs) {
    if (!graph || (input_count > 0 && !inputs) || (output_count > 0 && !outputs))
        return ji_fail(JI_ERROR_ARGUMENT, "ji_reference_run: the graph or a list is NULL");
    if (graph->status != JI_OK)
        return ji_graph_status(graph);
    if (input_count != graph->inputs.count || output_count != graph->outputs.count)
        return ji_fail(JI_ERROR_ARGUMENT, "the graph has %d inputs and %d outputs, not %d and %d",
                       graph->inputs.count, graph->outputs.count, input_count, output_count);
    for (int32_t i = 0; i < output_count; i++)
        if (outputs[i])
            return ji_fail(JI_ERROR_ARGUMENT, "ji_reference_run: output %d is not NULL", i);
    return JI_OK;
}

ji_status ji_reference_run(const ji_graph *graph, int32_t input_count, ji_tensor *const *inputs,
                           int32_t output_count, ji_tensor **outputs) {
    ji_status status = check_arguments(graph, input_count, inputs, output_count, outputs);
    if (status != JI_OK)
        return status;
    ji_tensor *none = NULL;
    return ji_interpret(&(ji_interpretation){
        .graph = graph, .inputs = inputs, .outputs = outputs ? outputs : &none});
}
