"""Writing small ONNX models as text, and holding them to ONNX Runtime."""

import jitind
import numpy as np
import onnx
import onnxruntime
from jitind.onnx import load
from onnx import numpy_helper

onnxruntime.set_default_logger_severity(4)


def model_of(text, opset=18, **initializers):
    """`text` is a graph in ONNX's syntax, less its name, and then any functions of domain "my"."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "my" : 1]> model '
    model = onnx.parser.parse_model(header + text)
    for name, array in initializers.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(dtype)


def onnx_runtime(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_agrees(model, *inputs, program=None, tolerance=1e-5):
    """Returns the program, which it makes if need be."""
    program = program or load(model).compile()
    results = program(*(jitind.to_device(x, jitind.get_setting("device")) for x in inputs))
    for result, expected in zip(results, onnx_runtime(model, *inputs), strict=True):
        actual = jitind.to_device(result, "cpu")
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)
    return program
