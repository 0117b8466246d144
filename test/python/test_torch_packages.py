"""compile_and_package and load_package: what of a PyTorch model reaches its package."""

import collections
import dataclasses
import io
import os
import subprocess
import sys

import jitind
import numpy as np
import pytest
import torch
from jitind import calling
from jitind.torch.packaging import record
from torch import nn
from torch.export import Dim
from torch_support import assert_same

BATCH = Dim("batch", min=1, max=16)
Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Result:
    scores: torch.Tensor
    extra: dict
    absent: torch.Tensor | None = None


torch.export.register_dataclass(Result, serialized_type_name="test.Result")


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("offset", torch.arange(4.0), persistent=False)

    def forward(self, x, others, *, mask, mode="sum"):
        y = self.second(self.first(x) + others["a"][0] * others[7].low + self.offset) * mask
        extra = {"rows": x.shape[0], "pair": Pair(y.min(), y.t()), "same": [x, None, mode]}
        return Result(y, extra), y.max(1)


def nested_arguments(batch):
    x, a, low, high, mask = torch.randn(5, batch, 4)
    return (x, {"a": [a], 7: Pair(low, high)}), {"mask": mask > 0, "mode": "max"}


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    model, path = Nested().eval(), tmp_path_factory.mktemp("nested") / "nested.jip"
    args, kwargs = nested_arguments(3)
    rows = {0: BATCH}
    shapes = {"x": rows, "others": {"a": [rows], 7: Pair(rows, rows)}, "mask": rows, "mode": None}
    blob = path.with_suffix(".safetensors")
    jitind.compile_and_package(
        model, path, args, shapes, example_kwargs=kwargs, weights=blob, targets="cpu:baseline"
    )
    return model, path


def recorded(model, *args, shapes=None):
    """All of a package but the C compiler's part, which takes most of the time."""
    g, call, _ = record(model, args, {}, shapes)
    return jitind.Package(g.compile(), None, call)


def command(*words):
    line = [sys.executable, "-m", "jitind", *words]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


# ---- Whole packages


@pytest.mark.parametrize("batch", [1, 5, 16])
def test_nesting_and_keywords_are_kept(nested, batch):
    model, path = nested
    package = jitind.load_package(path)
    args, kwargs = nested_arguments(batch)
    result, (values, indices) = model(*args, **kwargs)
    for got in (package(*args, **kwargs), package(**kwargs, others=args[1], x=args[0])):
        assert_same(got[0], result)
        assert_same((got[1].values, got[1].indices), (values, indices))
    assert package.program.metrics()["compiles"] == 0


def test_wrong_arguments_are_refused_by_name(nested):
    package = jitind.load_package(nested[1])
    (x, others), kwargs = nested_arguments(17)
    with pytest.raises(jitind.ShapeError, match='"batch" is 17, outside its range 1 to 16'):
        package(x, others, **kwargs)
    with pytest.raises(jitind.ArgumentError, match="mode is 'sum', but was fixed at 'max'"):
        package(x, others, mask=x, mode="sum")
    with pytest.raises(jitind.ArgumentError, match=r"takes \(x, others, mask, mode\)"):
        package(x, others)
    with pytest.raises(jitind.ArgumentError, match=r"others\['a'\] has 2 items, not 1"):
        package(x, {**others, "a": [x, x]}, **kwargs)
    with pytest.raises(jitind.ArgumentError, match="others has the keys"):
        package(x, {**others, "b": x}, **kwargs)


def test_a_package_runs_on_numpy_without_torch(nested):
    model, path = nested
    ones = torch.ones(2, 4)
    due = model(ones, {"a": [ones], 7: Pair(ones, ones)}, mask=ones > 0, mode="max")[0].scores
    script = f"""if True:
        import sys
        sys.modules["torch"] = None
        import jitind, numpy as np
        x = np.ones((2, 4), np.float32)
        others = {{"a": [x], 7: {{"low": x, "high": x}}}}
        result, best = jitind.load_package(sys.argv[1])(x, others, mask=x > 0, mode="max")
        assert result.scores is result["scores"] is result[0] and result.extra["rows"] == 2
        assert result.extra["pair"].high.shape == (4, 2) and best.indices.dtype == np.int64
        np.testing.assert_allclose(result.scores, {due.tolist()}, atol=1e-5)
    """
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_any_state_dict_serves_as_the_weights(nested, tmp_path):
    save_file = pytest.importorskip("safetensors.torch").save_file
    other = Nested().eval()
    save_file({name: x.clone() for name, x in other.state_dict().items()}, tmp_path / "other")
    args, kwargs = nested_arguments(2)
    package = jitind.load_package(nested[1], weights=tmp_path / "other")
    assert_same(package(*args, **kwargs)[0], other(*args, **kwargs)[0])


def test_a_graph_is_packaged_and_a_raising_callback_leaves_the_old_file(tmp_path):
    g = jitind.Graph()
    g.output("y", g.input("x", jitind.f32, "?") * g.weight("w", np.float32([2])))
    x, path, steps = np.float32([1, 2]), tmp_path / "graph.jip", []
    jitind.compile_and_package(
        g, path, x, progress=lambda *s: steps.append(s), targets="cpu:baseline"
    )
    assert [done for _, done, _ in steps] == list(range(steps[0][2]))
    with pytest.raises(ZeroDivisionError):
        jitind.compile_and_package(g, path, x, progress=lambda *_: 1 / 0)
    assert jitind.load_package(path)(x=x)[0].tolist() == [2, 4]
    assert [file.name for file in tmp_path.iterdir()] == ["graph.jip"]


@pytest.mark.parametrize("traced_on", ["cpu", "cuda"])
def test_a_cuda_package_takes_arrays_from_either_side(tmp_path, traced_on):
    if not torch.cuda.is_available() and not os.environ.get("TEST_NEEDS_GPU"):
        pytest.skip("PyTorch has no GPU")

    class Counting(nn.Linear):
        def forward(self, x, calls):
            calls += 1
            return super().forward(x).relu(), x.shape[0]

    model, x, calls, path = Counting(4, 3), torch.randn(5, 4), torch.zeros(1), tmp_path / "gpu.jip"
    due = model(x, calls.clone())
    examples, targets = (x.to(traced_on), calls.to(traced_on, copy=True)), {"cpu": "cuda"}
    jitind.compile_and_package(
        model.to(traced_on), path, examples, ({0: BATCH}, None), targets=targets.get(traced_on)
    )
    package = jitind.load_package(path, nvrtc="/absent")
    assert_same(package(x, calls), due)
    y, rows = package(x.numpy(), calls.numpy())
    assert_same((torch.from_numpy(y), rows), due)
    y, rows = package(x.cuda(), calls.cuda())
    assert y.is_cuda and calls.item() == 2
    assert_same((y.cpu(), rows), due)

    np.save(tmp_path / "x.npy", x.numpy())
    words = path, tmp_path / "x.npy", "calls=7"
    command("run", *words, "-o", tmp_path)
    assert_same(torch.from_numpy(np.load(tmp_path / "output.0.npy")), due[0])
    assert np.load(tmp_path / "calls.npy").tolist() == [8]
    for options in ([], ["--jit", "--set", "device=cuda"]):
        report = command("bench", *words, "-n", "3", "-p", *options)
        assert "device     cuda" in report and "relu" in report


# ---- What a trace assumes


def test_a_guard_that_only_picks_a_kernel_refuses_nothing():
    model = nn.Conv2d(3, 4, 3).eval()
    package = recorded(model, torch.randn(2, 3, 8, 8), shapes=({0: BATCH},))
    for x in (torch.randn(batch, 3, 8, 8) for batch in (1, 15, 16)):
        assert_same(package(x), model(x))


def test_a_branch_on_a_size_is_checked():
    package = recorded(
        lambda x: x + 1 if len(x.shape) and x.shape[0] > 4 else x,
        torch.ones(6),
        shapes=({0: Dim.AUTO},),
    )
    assert_same(package(torch.ones(9)), torch.full((9,), 2.0))
    with pytest.raises(jitind.ShapeError, match="x_0"):
        package(torch.ones(3))


def test_a_size_of_one_is_refused_where_it_would_be_squeezed():
    package = recorded(lambda x: x.squeeze(), torch.ones(3, 1), shapes=({0: BATCH},))
    assert package(torch.ones(2, 1)).shape == (2,)
    with pytest.raises(jitind.ShapeError, match=r"traced for .*batch"):
        package(torch.ones(1, 1))


def test_an_example_with_a_batch_of_one_still_gives_a_dynamic_batch():
    model = nn.Linear(4, 2)
    x = torch.randn(7, 4)
    assert_same(recorded(model, x[:1], shapes=({0: BATCH},))(x), model(x))


def test_an_exported_program_keeps_its_derived_dimensions():
    class Halves(nn.Module):
        def forward(self, x):
            return x[1:].reshape(-1, 2).sum(1) + torch.arange(x.shape[0] // 2)

    shapes = ({0: 2 * Dim("half", min=2, max=8) + 1},)
    exported = torch.export.export(Halves(), (torch.ones(7),), dynamic_shapes=shapes)
    package, x = recorded(exported), torch.randn(11)
    assert_same(package(x=x), Halves()(x))
    with pytest.raises(jitind.ShapeError, match='"half" is 9'):
        package(torch.ones(19))
    with pytest.raises(jitind.ShapeError):
        package(torch.ones(10))
    torch.export.save(exported, saved := io.BytesIO())
    saved.seek(0)
    assert_same(recorded(torch.export.load(saved))(x), Halves()(x))


def test_a_dynamic_integer_and_an_updated_argument():
    def step(cache, x, n):
        cache.add_(x)
        return x.repeat(n)

    package = recorded(step, torch.ones(2), torch.ones(2), 3, shapes=(None, None, Dim.DYNAMIC))
    cache = torch.zeros(2)
    assert package(cache, torch.tensor([1.0, 2.0]), 2).tolist() == [1, 2, 1, 2]
    assert cache.tolist() == [1, 2]


def test_random_ops_follow_torchs_generator():
    package, x = recorded(lambda x: torch.rand_like(x), torch.ones(8)), torch.ones(8)
    torch.manual_seed(1)
    first, second = package(x), package(x)
    torch.manual_seed(1)
    assert torch.equal(package(x), first) and not torch.equal(first, second)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.BatchNorm1d(2).train(), "writes to .*call eval"),
        (lambda x: torch.linalg.inv(x), "linalg_inv"),
        (lambda x: x.t_(), "change an argument's shape"),
    ],
)
def test_what_a_package_cannot_do_is_refused(model, message):
    with pytest.raises(jitind.UnsupportedError, match=message):
        recorded(model, torch.eye(2))


def test_a_note_never_makes_a_module_load_or_a_function_run():
    for name in ("this:Anything", "os:system"):
        node = {"record": name, "fields": [["command", {"constant": "exit 1"}]]}
        assert type(calling.make_result(node, ())) is calling.Record
    assert "this" not in sys.modules
