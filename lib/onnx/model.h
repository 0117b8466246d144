/* An ONNX file as plain data: just the fields that the importer uses. No string is NULL. */
#ifndef JI_ONNX_MODEL_H
#define JI_ONNX_MODEL_H

#include "base/descriptor.h"
#include "onnx/wire.h"

enum {
    JI_ONNX_MAX_NESTING = 32,     /* of graphs in nodes, and of calls to functions */
    JI_ONNX_MAX_ENTRIES = 1 << 22 /* messages, strings and list items, apart from tensors' data */
};

typedef JI_ARRAY(const char *) ji_onnx_names;
typedef JI_ARRAY(int64_t) ji_onnx_integers;
typedef JI_ARRAY(double) ji_onnx_reals;

/* Its data is not touched until something uses it. */
typedef struct ji_onnx_tensor {
    const char *name;
    int64_t type; /* ONNX's number for it */
    ji_onnx_integers shape;
    ji_wire message;
    ji_wire raw; /* its data is NULL if the elements are in a list, or external */
    bool is_external;
    const char *location;
    const char *offset;
    const char *length;
    ji_tensor *loaded;
} ji_onnx_tensor;

typedef enum ji_onnx_attribute_kind {
    JI_ONNX_FLOAT = 1,
    JI_ONNX_INT = 2,
    JI_ONNX_STRING = 3,
    JI_ONNX_TENSOR = 4,
    JI_ONNX_GRAPH = 5,
    JI_ONNX_FLOATS = 6,
    JI_ONNX_INTS = 7,
    JI_ONNX_STRINGS = 8,
} ji_onnx_attribute_kind;

typedef struct ji_onnx_attribute {
    const char *name;
    const char *reference; /* to an attribute of the enclosing function, or "" */
    int64_t kind;
    ji_onnx_integers integers; /* a single value is a list of one */
    ji_onnx_reals reals;
    ji_onnx_names strings;
    ji_onnx_tensor *tensor;
    struct ji_onnx_graph *graph;
} ji_onnx_attribute;

typedef JI_ARRAY(ji_onnx_attribute *) ji_onnx_attributes;

typedef struct ji_onnx_node {
    const char *name;
    const char *domain; /* "" for the standard one */
    const char *op;
    const char *overload;
    ji_onnx_names inputs; /* "" for one that is left out */
    ji_onnx_names outputs;
    ji_onnx_attributes attributes;
    int32_t entries; /* a measure of the work that it takes to import it once */
} ji_onnx_node;

typedef struct ji_onnx_dim {
    int64_t size; /* negative if it is dynamic */
    const char *name;
} ji_onnx_dim;

/* An input or an output. */
typedef struct ji_onnx_port {
    const char *name;
    const char *container; /* such as "a sequence", or "" for a tensor */
    int64_t type;
    bool has_shape;
    JI_ARRAY(ji_onnx_dim) dims;
} ji_onnx_port;

typedef struct ji_onnx_graph {
    JI_ARRAY(ji_onnx_node *) nodes;
    JI_ARRAY(ji_onnx_tensor *) initializers;
    JI_ARRAY(ji_onnx_port *) inputs;
    JI_ARRAY(ji_onnx_port *) outputs;
} ji_onnx_graph;

typedef struct ji_onnx_function {
    ji_onnx_node signature; /* its attributes are the defaults */
    ji_onnx_graph body;
    int64_t opset; /* of the standard domain, or 0 for the model's */
    bool surveyed;
} ji_onnx_function;

typedef struct ji_onnx_model {
    ji_onnx_graph *graph;
    int64_t opset;
    ji_map functions;
} ji_onnx_model;

/* ---- model.c */

ji_onnx_model ji_onnx_parse(ji_arena *arena, ji_mapping file);
ji_onnx_function *ji_onnx_function_for(ji_arena *arena, const ji_onnx_model *model,
                                       const ji_onnx_node *node); /* or NULL */
bool ji_onnx_is_lfs_pointer(ji_mapping file);

/* ---- data.c */

/* Where tensors' data comes from. All zeros, with an arena, is a model in memory. */
typedef struct ji_onnx_store {
    ji_arena *arena;
    const char *model_path;
    const char *folder; /* of external data */
    struct ji_onnx_file *model_file;
    ji_map files_by_location;
    JI_ARRAY(struct ji_onnx_file *) files;
    JI_ARRAY(ji_tensor *) tensors;
    ji_tensor *newest; /* held here while room is made for it in the list */
} ji_onnx_store;

ji_mapping ji_onnx_map_model(ji_onnx_store *store, const char *path);
void ji_onnx_store_close(ji_onnx_store *store); /* tensors that graphs hold stay valid */

/* The store holds the reference to each of these. Keeping NULL throws the latest failure. */
ji_tensor *ji_onnx_keep(ji_onnx_store *store, ji_tensor *tensor);
ji_tensor *ji_onnx_new_tensor(ji_onnx_store *store, ji_dtype dtype, int32_t rank,
                              const int64_t *shape);
ji_tensor *ji_onnx_load_tensor(ji_onnx_store *store, ji_onnx_tensor *stored);

/* Refuses a type that jitind lacks, naming it as that of `what`. */
ji_dtype ji_onnx_dtype(ji_arena *arena, int64_t type, const char *what);
ji_dtype ji_onnx_port_dtype(ji_arena *arena, const ji_onnx_port *port, const char *role);

#endif
