"""Files as exporters write them, the options of an import, its errors, and the backend."""

import json
import re
import subprocess
import sys

import jitind
import numpy as np
import onnx
import pytest
from jitind import onnx_backend
from jitind.onnx import load
from onnx import helper
from onnx_support import assert_agrees, model_of, normal, onnx_runtime
from plugins import load_examples  # noqa: F401 (a fixture)

WEIGHT = normal(12, 10)


def linear():
    return model_of("(float[n, 12] x) => (float[n, 10] y) { y = MatMul (x, w) }", w=WEIGHT)


def assert_is_linear(graph, weight=WEIGHT):
    x = normal(3, 12)
    np.testing.assert_allclose(graph.compile()(x)[0], x @ weight, atol=1e-5)


# ---- Sources


def test_a_model_loads_from_a_path_bytes_or_a_message(tmp_path):
    path = tmp_path / "é 'a' \"b\".onnx"
    onnx.save(linear(), path)
    for source in path, str(path), path.read_bytes(), memoryview(path.read_bytes()), linear():
        assert_is_linear(load(source))


def test_the_loader_needs_no_onnx_package(tmp_path):
    onnx.save(linear(), tmp_path / "m.onnx")
    code = "import sys; sys.modules['onnx'] = None; import jitind.onnx; jitind.onnx.load('m.onnx')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_weights_keep_their_names():
    program = load(linear()).compile()
    program.bind("w", 2 * WEIGHT)
    np.testing.assert_allclose(program(np.eye(12, dtype=np.float32))[0], 2 * WEIGHT)


@pytest.mark.usefixtures("load_examples")
def test_weights_follow_the_program_to_a_device():
    x = jitind.to_device(np.eye(12, dtype=np.float32), "extension")
    program = load(linear()).compile(device="extension")
    np.testing.assert_allclose(jitind.to_device(program(x)[0], "cpu"), WEIGHT)
    program.bind("w", 2 * WEIGHT)
    np.testing.assert_allclose(jitind.to_device(program(x)[0], "cpu"), 2 * WEIGHT)
    (y,) = onnx_backend.run_model(linear(), np.eye(12, dtype=np.float32), "EXTENSION")
    np.testing.assert_allclose(y, WEIGHT)
    live = jitind.Graph()
    live.output("y", live.neg(live.parameter("p", WEIGHT)))
    with pytest.raises(jitind.ArgumentError, match='"p" is on "cpu"'):
        live.compile(device="extension")


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("count", [3, 100])
def test_elements_in_typed_lists(dtype, count):
    array = (np.arange(count) * 37 - 50).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    model = model_of("() => (float[] y) { y = Identity (w) }")
    model.graph.output[0].type.tensor_type.elem_type = kind
    model.graph.initializer.append(helper.make_tensor("w", kind, [count], array))
    np.testing.assert_array_equal(load(model).compile()()[0], array, strict=True)


# ---- External data


def save_with_external_data(folder, location="w.bin"):
    folder.mkdir(exist_ok=True)
    model = linear()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, offset=6)
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    (folder / "w.bin").write_bytes(bytes(6) + WEIGHT.tobytes())
    return folder / "m.onnx"


def test_external_data(tmp_path):
    path = save_with_external_data(tmp_path)
    assert_is_linear(load(path))
    assert_is_linear(load(path.read_bytes(), data_folder=tmp_path))
    with pytest.raises(jitind.ArgumentError, match="needs a data_folder"):
        load(path.read_bytes())


def test_a_model_and_its_data_may_both_be_links_as_in_a_hubs_cache(tmp_path):
    save_with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in "m.onnx", "w.bin":
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert_is_linear(load(tmp_path / "snapshot" / "m.onnx"))


@pytest.mark.parametrize("location", ["../other/w.bin", "a/../../other/w.bin", "{}", "link"])
def test_a_data_path_may_not_leave_the_folder(tmp_path, location):
    outside = save_with_external_data(tmp_path / "other").with_name("w.bin")
    path = save_with_external_data(tmp_path / "model", location.format(outside))
    path.with_name("link").symlink_to(outside)
    with pytest.raises(jitind.FormatError, match="leaves the model's folder"):
        load(path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, r"w\.bin', which is missing"),
        (bytes(100), "truncated: it has 100 bytes, and needs 486"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
)
def test_bad_external_data(tmp_path, contents, cause):
    path = save_with_external_data(tmp_path)
    (tmp_path / "w.bin").unlink()
    if contents:
        (tmp_path / "w.bin").write_bytes(contents)
    with pytest.raises(jitind.Error, match=f'tensor "w" .*{cause}'):
        load(path)


# ---- Inputs and dimensions


def test_named_dimensions_are_tied_and_unnamed_ones_are_not():
    model = model_of("(float[n, ?] a, float[n, ?] b) => (float[] y) { y = Concat <axis=1> (a, b) }")
    program = assert_agrees(model, normal(2, 3), normal(2, 0))
    assert_agrees(model, normal(1, 4), normal(1, 5), program=program)
    assert len(program.sources) == 1
    with pytest.raises(jitind.ShapeError):
        program(normal(2, 3), normal(3, 3))


def test_dimensions_can_be_fixed_or_ranged():
    with pytest.raises(jitind.ShapeError, match="outside its range 1 to 2"):
        assert_is_linear(load(linear(), dims={"n": (1, 2)}))
    assert_is_linear(load(linear(), dims={"n": 3}))
    with pytest.raises(jitind.ShapeError):
        assert_is_linear(load(linear(), dims={"n": 4}))
    with pytest.raises(jitind.ArgumentError, match='no dimension named "batch"'):
        load(linear(), dims={"batch": 3})
    with pytest.raises(jitind.ArgumentError, match="cannot range from 3 to 2"):
        load(linear(), dims={"n": (3, 2)})


def test_an_initializer_that_is_listed_as_an_input_is_a_default():
    model = linear()
    model.graph.input.insert(0, helper.make_tensor_value_info("w", 1, WEIGHT.shape))
    assert load(model).compile().input_names == ("x",)
    assert_is_linear(load(model, values={"w": -WEIGHT}), -WEIGHT)
    x = np.eye(12, dtype=np.float32)
    np.testing.assert_allclose(onnx_backend.run_model(model, {"x": x, "w": -WEIGHT})["y"], -WEIGHT)


def test_a_shape_may_come_from_an_input():
    model = model_of("(float[2, 6] x, int64[3] shape) => (float[] y) { y = Reshape (x, shape) }")
    program = load(model).compile()
    for shape in [0, -1, 2], [4, 3, 1]:
        assert_agrees(model, normal(2, 6), np.array(shape), program=program)


SUM = "(float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum <keepdims = 0> (x, axes) }"


def test_axes_from_an_input_must_be_given():
    with pytest.raises(jitind.UnsupportedError, match='depends on the value of input "axes"'):
        load(model_of(SUM))
    x = normal(2, 3)
    program = load(model_of(SUM), values={"axes": np.array([1])}).compile()
    np.testing.assert_allclose(program(x)[0], x.sum(1), rtol=1e-6)
    with pytest.raises(jitind.DTypeError, match='input "axes" is i64, but its value is f64'):
        load(model_of(SUM), values={"axes": np.array([1.0])})


def test_a_value_that_was_asked_for_is_checked_by_each_run():
    program = load(model_of(SUM), ask_value={"axes": np.array([1])}.get).compile()
    assert_agrees(model_of(SUM), normal(2, 3), np.array([1]), program=program)
    with pytest.raises(jitind.ShapeError, match='"axes" does not have the value'):
        program(normal(2, 3), np.array([0]))
    with pytest.raises(KeyError):
        load(model_of(SUM), ask_value={}.__getitem__)


def test_odd_names_stay_text(tmp_path):
    names = ['*/ #error "\n', "a\\", "é\t%s%n", 'x"];}<b>', "??/"]
    x, y, w, node, dim = names
    model = linear()
    graph = model.graph
    graph.input[0].name, graph.output[0].name, graph.initializer[0].name = x, y, w
    graph.node[0].CopyFrom(helper.make_node("MatMul", [x, w], [y], node))
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = dim
    imported = load(model, dims={dim: (1, 9)})
    assert jitind.Graph.from_text(imported.to_text()).to_text() == imported.to_text()
    program = assert_agrees(model, normal(3, 12), program=imported.compile(dump=str(tmp_path)))
    assert (program.input_names, program.output_names) == ((x,), (y,))
    assert x not in program.sources[0]
    outside_strings = re.sub(r'"(\\.|[^"\\])*"', "", program.to_dot())
    assert not re.search('"|#error|é', outside_strings)
    with jitind.profile() as profile:
        program(normal(3, 12))
    profile.save_trace(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    dumps = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert dumps
    assert not any(x in text for text in dumps)


def test_dimensions_whose_names_clash_as_identifiers_stay_apart():
    model = model_of("(float[a, b, c, d] x) => (float[] y) { y = Neg (x) }")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    for dim, name in zip(dims, ["n+1", "n 1", "max", "2"], strict=True):
        dim.dim_param = name
    assert_agrees(model, normal(2, 3, 4, 5))


# ---- Structure


def test_nodes_out_of_order():
    model = model_of("(float[3] x) => (float[] y) { y = Add (a, b) b = Neg (a) a = Exp (x) }")
    assert_agrees(model, normal(3))


def test_local_functions():
    model = model_of(
        """(float[n, 3] x) => (float[] y) {
            a = my.Outer <slope = 0.3> (x)
            y = my.Inner (a, top)
        }
        <domain: "my", opset_import: ["" : 18, "my" : 1]>
        Outer <slope> (x) => (y) { y = my.Inner <alpha: float = @slope> (x) }
        <domain: "my", opset_import: ["" : 18]>
        Inner <alpha: float = 2.0> (x, high) => (y) {
            a = LeakyRelu <alpha: float = @alpha> (x)
            y = Clip (a, "", high)
        }""",
        top=np.float32(0.5),
    )
    x = normal(4, 3)
    expected = np.minimum(np.where(x < 0, 0.6 * x, x), 0.5)
    np.testing.assert_allclose(load(model).compile()(x)[0], expected, rtol=1e-6)


def squeezing(shape, otherwise="Identity"):
    """What PyTorch's old exporter writes for a squeeze."""
    return model_of(
        f"""(float[{shape}] x) => (float[] y) {{
            size = Shape <start = 1> (x)
            is_one = Equal (size, ones)
            y = If (is_one) <
                then_branch = yes () => (float[] a) {{ a = Squeeze (x, ones) }},
                else_branch = no () => (float[] b) {{ b = {otherwise} (x) }}>
        }}""",
        ones=[1],
    )


def test_an_if_that_shapes_decide():
    assert_agrees(squeezing("n, 1"), normal(3, 1))
    model = squeezing("n, m")
    assert_agrees(model, normal(3, 2), program=load(squeezing("n, 2")).compile())
    with pytest.raises(jitind.UnsupportedError, match=r"If node .* fix the dimension"):
        load(model)
    assert_agrees(model, normal(3, 4), program=load(model, dims={"m": (2, 99)}).compile())


def test_a_branch_that_is_not_taken_may_hold_a_missing_op():
    assert load(squeezing("n, 1", "my.Absent")).compile()(normal(3, 1))[0].shape == (3,)
    with pytest.raises(jitind.UnsupportedError, match=r"lacks: my\.Absent"):
        load(squeezing("n, 2", "my.Absent"))


def test_an_if_on_data_computes_both_branches():
    model = model_of(
        """(float[n] x, bool c) => (float[] y) {
            y = If (c) <then_branch = yes () => (float[] a) { a = Exp (x) },
                        else_branch = no () => (float[] b) { b = Neg (x) }>
        }"""
    )
    program = assert_agrees(model, normal(3), np.array(True))
    assert_agrees(model, normal(3), np.array(False), program=program)


def test_a_position_table_that_is_too_short_fails_the_run():
    model = model_of(
        """(float[n] x) => (float[] y) {
            s = Shape (x) p = Slice (table, zeros, s) y = Add (x, p)
        }""",
        table=normal(70),
        zeros=[0],
    )
    program = assert_agrees(model, normal(70))
    assert_agrees(model, normal(1), program=program)
    with pytest.raises(jitind.ShapeError):
        program(normal(71))


# ---- Errors


def test_one_error_lists_every_missing_op():
    model = model_of(
        """(float[3] x, bool c) => (float[] y) {
            a = Bernoulli (x)
            b = my.Helper (a)
            d = Bernoulli (b)
            e = Gelu (d)
            y = If (c) <then_branch = yes () => (float[] t) { t = my.Absent (e) },
                        else_branch = no () => (float[] f) { f = Neg (e) }>
        }
        <domain: "my", opset_import: ["" : 18]> Helper (x) => (y) { y = Multinomial (x) }"""
    )
    with pytest.raises(jitind.UnsupportedError) as caught:
        load(model)
    assert str(caught.value).endswith("lacks: Bernoulli, Gelu at opset 18, Multinomial, my.Absent")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(string[3] x) => (float[] y) { y = Cast <to = 1> (x) }", 'input "x" has type string'),
        ("(float[] x) => (float[] y) { y = Neg (x) }", 'input "x" has no declared rank'),
        ("(float[3] x) => (float[] y) { y = Neg (z) }", 'nothing is named "z"'),
        ("(float[3] x) => (float[] y) { y = Neg (a) a = Neg (y) }", "before it is computed"),
        ("(float[3] x) => (float[] y) { y = Neg (x) y = Exp (x) }", 'two values are named "y"'),
        ("(float[3] x) => (float[] y) { y = Add (x) }", "Add node .* lacks input 1"),
        ("(float[3] x) => (int64[] y) { y = Neg (x) }", "declared as i64"),
        ("(float[3] x, float[4] z) => (float[] y) { y = Add (x, z) }", '"y": add.* broadcast'),
        ("(float[3] x) => (float[] y) { y = Softmax <axis = 1> (x) }", "axis 1 is out of range"),
        ("(float[3] x) => (float[] y) { y = ReduceMax <keepdims = 2> (x) }", "must be 0 or 1"),
        ("(float[3] x) => (float[] y) { y = Softmax <axis = 0.0> (x) }", "axis has the wrong type"),
        (
            """(float[3] x) => (float[] y) { y = my.Self (x) }
            <domain: "my", opset_import: ["my" : 1]> Self (x) => (y) { y = my.Self (x) }""",
            "nest more than 32 deep",
        ),
        (
            """(float[3] x) => (float[] y) {
                y = Loop ("", "", x)
                    <body = forever (int64 i, bool c, float[] a) => (bool c, float[] a) {}>
            }""",
            "more than 1048576 nodes",
        ),
    ],
)
def test_a_bad_model_gets_its_cause(text, cause):
    with pytest.raises(jitind.Error, match=cause):
        load(model_of(text))


def test_an_opset_from_the_future():
    with pytest.raises(jitind.UnsupportedError, match="opset 99, and the newest"):
        load(model_of("(float[3] x) => (float[] y) { y = Neg (x) }", 99))


# ---- The backend


def test_the_backend_imports_again_for_new_axes_or_lengths():
    prepared = onnx_backend.prepare(model_of(SUM))
    x = normal(2, 3)
    before = jitind.metrics()
    for axis in 0, 1, 0, 1:
        np.testing.assert_allclose(prepared.run([x, np.array([axis])]).y, x.sum(axis), rtol=1e-6)
    made = [jitind.metrics()[key] - before[key] for key in ("compiles", "cache_hits")]
    assert sum(made) == 2
    model = squeezing("n, m")
    prepared = onnx_backend.prepare(model)
    for x in normal(3, 1), normal(3, 2):
        np.testing.assert_array_equal(prepared.run(x)[0], onnx_runtime(model, x)[0], strict=True)


def test_the_rest_of_the_backend():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    (y,) = onnx_backend.run_node(node, [np.arange(3.0), np.float64(1)], opset_version=13)
    np.testing.assert_array_equal(y, [0, 1, 1])
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("ABACUS")
    assert onnx_backend.is_compatible(linear())
    assert not onnx_backend.is_compatible(model_of("(float x) => (float y) { y = Bernoulli (x) }"))
    with pytest.raises(jitind.ArgumentError, match="missing or unknown: x, z"):
        onnx_backend.run_model(linear(), {"z": WEIGHT})
