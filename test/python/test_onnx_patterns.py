"""Ops that were exported in pieces reach the kernels of the whole ops, with the same answers."""

import re

import numpy as np
import pytest
from jitind.onnx import load
from onnx_support import assert_agrees, model_of, normal

LOWEST = np.finfo(np.float32).min
NUMBERS = {
    **{"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "epsilon": 1e-5, "root2": 2**0.5},
    **{"cubic": 0.044715, "slope": (2 / np.pi) ** 0.5, "factor": 0.6, "lowest": LOWEST},
    **{"never": -np.inf, "mild": -100},
}
NUMBERS = {name: np.float32(number) for name, number in NUMBERS.items()}


def kernels(program):
    return program.metrics()["kernels"]


def ops_in(program):
    heads = re.findall(r"/\* kernel_\d+: (.*)", program.sources[0])
    return {op for head in heads for op in head.split(", ")}


# ---- Norms and activations


def on_rows(nodes, opset=17, outputs="float[] y"):
    model = model_of(f"(float[n, 3, 8] x) => ({outputs}) {{ {nodes} }}", opset, **NUMBERS)
    return assert_agrees(model, 3 * normal(5, 3, 8) + 1)


def norm(axes="-1", centres=True, square="Pow (d, two)", last="y = Div (d, r)"):
    centre = (
        f"m = ReduceMean <axes = [{axes}]> (x) d = Sub (x, m)" if centres else "d = Identity (x)"
    )
    return f"""{centre} s = {square} v = ReduceMean <axes = [{axes}]> (s) e = Add (v, epsilon)
        r = Sqrt (e) {last}"""


ERF = "d = Div (x, root2) e = Erf (d) g = Add (e, one)"
TANH = "c = Mul (p, cubic) s = Add (x, c) t = Mul (slope, s) e = Tanh (t) g = Add (one, e)"


@pytest.mark.parametrize(
    ("op", "nodes"),
    [
        ("layer_norm", norm()),
        ("layer_norm", norm("1, 2", square="Mul (d, d)")),
        ("rms_norm", norm(centres=False, last="i = Div (one, r) y = Mul (d, i)")),
        ("rms_norm", norm(centres=False, last="i = Reciprocal (r) y = Mul (i, d)")),
        ("gelu", f"{ERF} m = Mul (x, g) y = Mul (m, half)"),
        ("gelu", f"{ERF} m = Mul (x, half) y = Mul (m, g)"),
        ("gelu", f"{ERF} m = Mul (half, g) y = Mul (x, m)"),
        ("gelu_tanh", f"p = Pow (x, three) {TANH} m = Mul (x, half) y = Mul (m, g)"),
        ("gelu_tanh", f"q = Mul (x, x) p = Mul (x, q) {TANH} m = Mul (half, g) y = Mul (x, m)"),
        ("silu", "s = Sigmoid (x) y = Mul (x, s)"),
    ],
)
def test_pieces_become_the_whole_op(op, nodes):
    program = on_rows(nodes)
    assert op in ops_in(program)
    assert not ops_in(program) & {"sqrt", "erf", "tanh", "sigmoid"}
    assert kernels(program) == 1


@pytest.mark.parametrize(
    "nodes",
    [
        norm("1"),
        norm(square="Pow (d, three)").replace("e = Add (v,", "a = Abs (v) e = Add (a,"),
        f"{ERF} m = Mul (x, g) y = Mul (m, factor)",
        f"{ERF.replace('root2', 'two')} m = Mul (x, g) y = Mul (m, half)",
        f"{ERF} m = Mul (d, g) y = Mul (m, half)",
        f"p = Pow (x, two) {TANH} m = Mul (x, half) y = Mul (m, g)",
    ],
)
def test_lookalikes_are_left_alone(nodes):
    assert not ops_in(on_rows(nodes)) & {"layer_norm", "rms_norm", "gelu", "gelu_tanh"}


def test_pieces_with_other_users_keep_their_values():
    assert "layer_norm" in ops_in(on_rows(norm(), outputs="float[] y, float[] d, float[] r"))


# ---- Attention

SEEN = np.ones((3, 1, 1, 7), bool)
SEEN[1, ..., 4:] = False
SEEN[2] = False  # every key is hidden
GUARD = "nan = IsNaN (p) w = Where (nan, zero, p)"


def attention(masking, guard="w = Identity (p)", outputs="float[] y", key_heads=2, key=None):
    model = model_of(
        f"""(float[b, 2, n, 8] q, float[b, {key_heads}, m, 8] k, float[b, {key_heads}, m, 4] v,
             bool[b, 1, 1, m] seen) => ({outputs}) {{
            t = Transpose <perm = [0, 1, 3, 2]> (k)
            scaled = Mul (q, factor)
            product = MatMul (scaled, t)
            s = Div (product, root2)
            {masking}
            p = Softmax <axis = 3> (masked)
            {guard}
            y = MatMul (w, v)
        }}""",
        **NUMBERS,
    )
    keys, values = normal(3, key_heads, 7, 8), normal(3, key_heads, 7, 4)
    if key is not None:
        keys[1, :, -1] = key
    return assert_agrees(model, normal(3, 2, 5, 8), keys, values, SEEN)


@pytest.mark.parametrize("guard", ["w = Identity (p)", GUARD])
@pytest.mark.parametrize(
    "masking",
    [
        "masked = Identity (s)",
        "bias = Where (seen, zero, never) masked = Add (s, bias)",
        "bias = Where (seen, zero, mild) masked = Add (bias, s)",
        "f = Cast <to = 1> (seen) h = Sub (one, f) bias = Mul (h, lowest) masked = Add (s, bias)",
        "bias = Where (seen, zero, lowest) a = Add (s, bias) masked = Add (a, bias)",
    ],
)
def test_attention_is_one_kernel_and_treats_a_hidden_row_as_the_pieces_do(masking, guard):
    program = attention(masking, guard)
    assert "attention" in ops_in(program)
    assert not ops_in(program) & {"matmul", "softmax"}
    assert kernels(program) <= 2  # the other makes the mask


def test_attention_with_one_head_of_keys():
    assert kernels(attention("masked = Identity (s)", key_heads=1)) == 1


@pytest.mark.parametrize("key", [None, np.nan, np.inf])
@pytest.mark.parametrize("fill", ["mild", "lowest", "never"])
def test_a_where_on_the_scores_hides_any_key(fill, key):
    attention(f"masked = Where (seen, s, {fill})", key=key)


def test_attention_weights_can_be_an_output_too():
    masking = "bias = Where (seen, zero, lowest) masked = Add (s, bias)"
    attention(masking, outputs="float[] y, float[] p")


def test_the_attention_op_and_its_pieces_have_one_kernel():
    model = model_of(
        """(float[b, 2, n, 8] q, float[b, 2, n, 8] k, float[b, 2, n, 8] v) => (float[] y) {
            y = Attention <is_causal = 1> (q, k, v)
        }""",
        23,
    )
    program = assert_agrees(model, *normal(3, 1, 2, 6, 8))
    assert (kernels(program), ops_in(program)) == (1, {"attention"})


# ---- Shapes and weights


@pytest.mark.parametrize("numbers", [(0.1, 1.1, 0.1), (-1, 0.2, 0.2)])
def test_a_range_of_floats_is_as_long_as_onnx_runtimes(numbers):
    a, b, step = (np.array(number, np.float32) for number in numbers)
    body = "=> (float[] y) { y = Range (a, b, step) }"
    assert_agrees(model_of(f"(float a, float b, float step) {body}"), a, b, step)
    assert_agrees(model_of(f"(float a) {body}", b=b, step=step), a)
    assert_agrees(model_of(f"() {body}", a=a, b=b, step=step))


def test_shape_arithmetic_leaves_no_nodes():
    model = model_of(
        """(float[batch, length, 12] x) => (float[] y) {
            shape = Shape (x)
            first = Gather (shape, zero)
            rows = Unsqueeze (first, axes)
            rest = Slice (shape, ones, twos)
            doubled = Mul (rest, twos)
            is_unknown = Equal (doubled, unknown)
            chosen = Where (is_unknown, ones, doubled)
            target = Concat <axis = 0> (rows, chosen, unknown)
            y = Reshape (x, target)
        }""",
        **{"zero": 0, "axes": [0], "ones": [1], "twos": [2], "unknown": [-1]},
    )
    text = load(model).to_text()
    assert len(re.findall(r"^\S+ = ", text, re.MULTILINE)) <= 4, text  # two dims, x and y
    program = assert_agrees(model, normal(2, 5, 12))
    assert_agrees(model, normal(1, 3, 12), program=program)
    assert (kernels(program), len(program.sources)) == (1, 1)


def test_a_transposed_and_cast_weight_is_prepared_once():
    model = model_of(
        """(float[n, 24] x) => (float[] y) {
            wide = Cast <to = 1> (w)
            turned = Transpose (wide)
            y = MatMul (x, turned)
        }""",
        w=normal(40, 24, dtype=np.float16),
    )
    program = assert_agrees(model, normal(9, 24))
    assert kernels(program) == 1
    assert "when weights are bound" in program.sources[0]
