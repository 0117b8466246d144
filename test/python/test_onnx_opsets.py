"""What the node tests leave out: older opsets, and combinations of attributes."""

import numpy as np
import pytest
from onnx_support import assert_agrees, model_of, normal

IMAGE = normal(2, 4, 7, 6)
POOL = "kernel_shape = [3, 2], strides = [2, 2]"


def ints(*items):
    return np.array(items, np.int64)


def floats(*items):
    return np.array(items, np.float32)


# An opset, nodes that make y from the image x, and initializers.
CASES = [
    (7, "y = Softmax <axis = 2> (x)", {}),
    (11, "y = LogSoftmax (x)", {}),
    (11, "y = Hardmax <axis = -3> (x)", {}),
    (13, "y = Softmax <axis = 1> (x)", {}),
    (7, "y = Clip <min = -0.5> (x)", {}),
    (11, 'y = Clip (x, "", high)', {"high": np.float32(0.3)}),
    (7, "y = Pad <pads = [0, 1, 2, -1, 0, 0, 1, 3], value = 2.5> (x)", {}),
    (7, 'y = Pad <pads = [0, 0, 2, 1, 0, 0, 1, 3], mode = "reflect"> (x)', {}),
    (9, "y = Slice <starts = [1, -4], ends = [9223372036854775807, -1], axes = [1, 3]> (x)", {}),
    *(
        (13, "y = Slice (x, s, e, a, t)", {"s": ints(s), "e": ints(e), "a": ints(2), "t": ints(-2)})
        for s, e in [(-1, -(2**63)), (2**63 - 1, 1), (-100, -100), (5, -6), (2, 4), (7, -8)]
    ),
    (7, "a, y = Split <axis = 2, split = [3, 4]> (x)", {}),
    (11, "a, y = Split <axis = -1> (x)", {}),
    (18, "a, b, y = Split <axis = 2, num_outputs = 3> (x)", {}),
    (11, "u = Unsqueeze <axes = [-1, 0]> (x) y = Squeeze <axes = [5]> (u)", {}),
    (11, "y = ReduceSum <axes = [1, -1], keepdims = 0> (x)", {}),
    (13, "y = ReduceMax <axes = [2]> (x)", {}),
    (7, "y = ReduceL2 (x)", {}),
    (9, "y, i = TopK <k = 2, axis = 1> (x)", {}),
    (7, "y = Dropout <ratio = 0.9> (x)", {}),
    (7, "y = Upsample <scales = [1.0, 1.0, 2.0, 1.5]> (x)", {}),
    (9, 'y = Upsample <mode = "linear"> (x, s)', {"s": floats(1, 1, 1.5, 2)}),
    (10, "y = Resize (x, s)", {"s": floats(1, 1, 0.6, 2.5)}),
    (10, 'y = Resize <mode = "linear"> (x, s)', {"s": floats(1, 1, 0.6, 2.5)}),
    (11, "y = Resize (x, e, e, s)", {"e": floats(), "s": ints(2, 4, 5, 9)}),
    (13, 'y = Resize <mode = "cubic"> (x, "", s)', {"s": floats(1, 1, 10 / 7, 5 / 6)}),
    (7, "y = BatchNormalization <spatial = 0> (x, p, p, p, p)", {"p": abs(normal(4, 7, 6))}),
    (18, "y = GroupNormalization <num_groups = 2> (x, p, p)", {"p": normal(2)}),
    (7, "y = LRN <size = 3, alpha = 0.5> (x)", {}),
    (7, "y = GlobalLpPool <p = 3> (x)", {}),
    (7, f"y = MaxPool <{POOL}, pads = [2, 0, 1, 1]> (x)", {}),
    (12, f"y = MaxPool <{POOL}, pads = [1, 1, 1, 1], ceil_mode = 1> (x)", {}),
    (12, f"m, i = MaxPool <{POOL}, storage_order = 1> (x) y = Cast <to = 1> (i)", {}),
    (12, f"m, i = MaxPool <{POOL}> (x) s = Shape (x) y = MaxUnpool <{POOL}> (m, i, s)", {}),
    (7, f'y = AveragePool <{POOL}, auto_pad = "SAME_LOWER", count_include_pad = 1> (x)', {}),
    (19, f"y = AveragePool <{POOL}, pads = [1, 0, 0, 1], ceil_mode = 1> (x)", {}),
    (7, 'y = Conv <auto_pad = "SAME_UPPER", strides = [2, 3]> (x, w)', {"w": normal(3, 4, 4, 2)}),
    (7, "y = Conv <group = 2, pads = [0, 1, 2, 0]> (x, w)", {"w": normal(6, 2, 3, 3)}),
    (
        11,
        "y = ConvTranspose <strides = [2, 3], pads = [0, 2, 1, 0], group = 2> (x, w, b)",
        {"w": normal(4, 3, 3, 3), "b": normal(6)},
    ),
    (
        11,
        'y = ConvTranspose <strides = [2, 2], auto_pad = "SAME_LOWER"> (x, w)',
        {"w": normal(4, 1, 3, 4)},
    ),
    (12, 'y = Einsum <equation = "b...hw, bchv, wk -> b...kv"> (x, x, w)', {"w": normal(6, 3)}),
    (12, 'y = Einsum <equation = "abcd,ede"> (x, w)', {"w": normal(3, 6, 3)}),
    (11, "y = Det (w)", {"w": normal(3, 5, 5)}),
    (
        10,
        "y = RoiAlign <output_height = 2, output_width = 3, spatial_scale = 0.5> (x, r, b)",
        {"r": floats(0, 1, 11, 13, -4, 2, 3, 20).reshape(2, 4), "b": ints(1, 0)},
    ),
    (
        13,
        "s = SplitToSequence <axis = 1> (x, n) e = SequenceErase (s, i) a = SequenceAt (s, i) "
        "t = SequenceInsert (e, a) y = ConcatFromSequence <axis = 1> (t)",
        {"n": np.int64(3), "i": np.int64(0)},
    ),
]


@pytest.mark.parametrize("shape", ["2, 4, 7, 6", "n, 4, h, w"])
@pytest.mark.parametrize(("opset", "nodes", "initializers"), CASES, ids=[case[1] for case in CASES])
def test_op(opset, nodes, initializers, shape):
    model = model_of(f"(float[{shape}] x) => (float[] y) {{ {nodes} }}", opset, **initializers)
    assert_agrees(model, IMAGE)


@pytest.mark.parametrize("direction", ["reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("RNN", 1, "clip = 0.7"),
        ("GRU", 3, "linear_before_reset = 0"),
        ("GRU", 3, "linear_before_reset = 1"),
        ("LSTM", 4, "input_forget = 0"),
        ("LSTM", 4, "input_forget = 1"),
    ],
)
def test_recurrent_layers_over_sequences_of_different_lengths(op, gates, attributes, direction):
    ways = 1 + (direction == "bidirectional")
    model = model_of(
        f"""(float[5, batch, 2] x, int32[batch] lengths) => (float[] y, float[] h) {{
            y, h = {op} <hidden_size = 4, direction = "{direction}", {attributes}>
                (x, w, r, b, lengths, first)
        }}""",
        14,
        w=normal(ways, 4 * gates, 2),
        r=normal(ways, 4 * gates, 4),
        b=normal(ways, 8 * gates),
        first=normal(ways, 3, 4),
    )
    assert_agrees(model, normal(5, 3, 2), np.array([5, 2, 4], np.int32))
