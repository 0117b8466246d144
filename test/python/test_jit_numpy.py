"""What `jit` traces gives NumPy's values, shapes and dtypes, and writes what NumPy would."""

import copy
import itertools
import math

import jitind
import numpy as np
import pytest
from jitind.tracing.ufuncs import _BUILDERS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [np.dtype(code) for code in "?bhilBHILefd"]


def sample(shape, dtype=np.float32, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * 3).astype(dtype)


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, tuple | list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif want is not None:
        tolerance = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-11}
        bound = tolerance.get(np.asarray(want).dtype.name)
        if bound:
            np.testing.assert_allclose(got, want, rtol=bound, atol=bound, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)


def check(function, *calls):
    """Compares results, and the arguments afterwards. Returns the jitted function."""
    jitted = jitind.jit(function)
    for arguments in calls:
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        assert_same(jitted(*ours), function(*theirs))
        assert_same(ours, theirs)
    return jitted


# ---- Promotion


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_promotion_is_numpys(first):
    def mix(a, others, i, f):
        numbers = [True, 3, 2.5, i, f, np.float32(2), np.int8(2)]
        return [[a + b, a / b, a < b, np.where(a, a, b)] for b in [*others, *numbers]]

    others = [np.array([1, 5, 2]).astype(dtype) for dtype in DTYPES]
    others.append(np.array(2.0))
    check(mix, (np.array([3, 0, 2]).astype(first), others, 7, 0.5))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_reductions_have_numpys_dtypes(dtype):
    def reduce(x):
        return x.sum(), x.prod(), x.mean(), x.max(), x.any(), x.cumsum(), x.std(), np.exp(x), abs(x)

    check(reduce, (np.array([3, 0, 2]).astype(dtype),))


def test_integers_compare_by_worth():
    def compare(small, signed, unsigned, n):
        return small < 300, small == -1, small > n, signed < unsigned, unsigned >= n, unsigned == -1

    signed, unsigned = np.array([-1, 2**62, 5]), np.array([2**64 - 1, 2**62 + 1, 5], np.uint64)
    check(compare, *[(np.array([255, 44, 0], np.uint8), signed, unsigned, n) for n in (300, -1)])


def test_a_literal_that_does_not_fit_is_refused_as_by_numpy():
    with pytest.raises(OverflowError):
        jitind.jit(lambda x: x + 300)(np.zeros(2, np.uint8))


def test_python_numbers_keep_pythons_arithmetic():
    def arithmetic(x, i, f):
        n = x.shape[0]
        whole = (
            i // 2,
            i % -4,
            i**2,
            -i,
            abs(i),
            n * i,
            n // 2,
            math.floor(f),
            round(f),
            (i > 0) + 1,
        )
        return *whole, i / 2, i**-1, f * n, n**0.5, f // 2, i < f, n == i, np.sqrt(i), x * (1 - f)

    jitted = check(arithmetic, (sample(3), -7, 2.5), (sample(4), 4, -0.1))
    assert len(jitted.programs) == 1


# ---- Ufuncs

SPECIAL = [0.0, -0.0, 0.5, -0.75, 1.0, 2.5, -3.0, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize(
    "ufunc", [u for u in _BUILDERS if not u.signature], ids=lambda u: u.__name__
)
def test_ufunc(ufunc):
    def call(*operands):
        return ufunc(*operands)

    if any(types.startswith("d") for types in ufunc.types):
        check(call, list(np.array(list(itertools.product(SPECIAL, repeat=ufunc.nin))).T))
    check(call, [np.array([-7, 1, 3, 12], np.int32), np.array([2, 1, 5, 3], np.int32)][: ufunc.nin])


# ---- Functions and methods, on x of shape (rows, columns) and v of shape (columns,)

EXPRESSIONS = """
x @ v, v @ x.T, x @ x.mT, x.dot(v), np.dot(2, x), np.outer(v, x), np.subtract.outer(v, v)
x**2, 2**x, abs(x) ** 0.5, x // v, divmod(x, 2), -x, +x, ~(x > 0), (x > 0) & (v < 1)
np.add(x, v, dtype=np.float64), x.astype(np.int16), x.astype(bool), x.copy(), x + [1.5]
x.sum(0), x.sum(axis=(0, 1), keepdims=True), x.sum(axis=()), x.mean(-1), np.prod(x, 1)
x.max(1), np.min(x), x.var(0), x.std(ddof=1), (x > 0).all(0), np.count_nonzero(x > 0, axis=1)
x.argmax(), x.argmin(1), np.argmax(x, keepdims=True), np.sort(x, 0), x.argsort(), np.sort(x, None)
x.cumsum(), np.cumprod(x, 1), np.maximum.accumulate(x), np.logaddexp.reduce(x, 1), np.diff(x, 2)
np.linalg.norm(x), np.linalg.norm(x, 1, axis=0), np.linalg.norm(v, np.inf), x.sum(dtype=float)
np.where(x > 0, x, 0), np.where(v > 0, 1, 2.5), x.clip(-1, v), np.clip(x, None, 1), x.clip(min=0)
np.round(x), x.round(1), np.tril(x), np.triu(x, 1), np.nonzero(x > 0), np.where(v > 0)
x.reshape(-1), x.reshape(x.shape[1], -1), x.ravel(), x.flatten(), x.transpose(1, 0)
np.moveaxis(x[None], 0, -1), x.swapaxes(0, 1), x[np.int8(1)]
np.expand_dims(x, (0, -1)), x[None].squeeze(0), np.flip(x), np.flip(x, 1)
np.broadcast_to(v, x.shape), np.roll(x, 2, 1), np.roll(x, -1), np.tile(v, (2, 2)), x.repeat(2, 0)
np.pad(x, 1), np.pad(x, ((0, 1), (2, 0)), constant_values=7), np.pad(x, 1, "reflect")
np.pad(v, 2, "edge"), np.pad(v, (1, 2), "wrap"), np.split(x, [1, 3], 1), np.split(np.tile(v, 2), 2)
np.concatenate([x, v[None]]), np.concatenate([x, v], None), np.stack([v, v * 2], -1)
np.vstack([x, v]), np.hstack([x, x]), np.hstack([v, 1]), np.stack([x.sum(), v.max()])
x.take([0, -1], 1), np.take(x, [[1, 2]]), np.take_along_axis(x, x.argsort(1), 1)
np.zeros_like(v, shape=x.shape), np.ones_like(x, int), np.full_like(v, 2.5)
np.full((2, x.shape[0]), 3, like=x), np.zeros_like(x), np.empty_like(x).shape
np.zeros(2, like=x), np.ones(3, bool, like=x), np.arange(x.shape[1], 0, -2, like=x)
np.shape(x), np.ndim(x), x.size, x / x.shape[0], np.arange(3, like=x), np.asarray([1.5], like=x)
x[0], x[-1, 2], x[:, 1], x[1:], x[:, :-1], x[::2, 1::2], x[..., 0], x[None, :, None], x[9:]
x[::-1], x[:, -2::-2], x[:, 3:0:-1], x[:, 99:-99:-1], x[: x.shape[0] // 2], x[0, 0, ...]
x[[0, -1]], x[:, [2, 0]], x[[0, 1], [1, 2]], x[[[0], [1]], [1, 2]], x[None][0, :, [1, 2]], x[[]]
x[x > 0], x[:, v > 0], x[x[:, 0] > 0, 1:], v[v.argmax()], x[:, v.argsort()], x[1, [0, 1]]
""".strip().splitlines()

STATEMENTS = """
x += v
x[0] = v; x[-1, 1] = 5
x[1:, ::2] *= 2
x[:, ::-1] = x
x[:, 1:] = x[:, :-1]
x[:, 3:0:-2] = 7; x[9:] = 1; x[-99:1] -= 1
x[x < 0] = 0
x[x[:, 0] > 0] = -1
x[x > 0] *= v[0]
x[[0, 1], [2, 1]] = [8, 9]; x[:, [0, 2]] = v[:2]
x[0] = v[None]; v[...] = 2
row = x[0]; x += 1; v += row
column = x.T[1]; column[1:] = 3; np.flip(v)[0] = 4
first = v[0]; v[0] = 9; v[1] = first
total = v.sum(); alias = total; total += 1; v[0] = alias
y = x.copy(); y[0] = 0; x += y
y = (x + 1).reshape(-1); y[0] = 5; v += y.sum()
np.exp(v, out=v); x.fill(3)
v.sort()
np.add.at(v, [0, 0, 2], 1.5); np.maximum.at(x, ([0, 0], [1, 1]), v[:2])
y = np.zeros_like(v, int); y[:] = v; x[...] = y
""".strip().splitlines()


def define(body):
    scope = {"np": np, "math": math}
    exec(f"def function(x, v):\n    {body}", scope)
    return scope["function"]


@pytest.mark.parametrize("body", [f"return {line}" for line in EXPRESSIONS] + STATEMENTS)
def test_one_trace_gives_numpys_answers_at_two_shapes(body):
    calls = [(sample(shape), sample(shape[1], seed=1)) for shape in [(3, 4), (2, 5)]]
    assert len(check(define(body), *calls).programs) == 1


@pytest.mark.parametrize(
    "body",
    [
        "return [row @ v for row in x]",
        "return x / math.sqrt(len(x))",
        "return x if x.shape[0] > 2 else -x",
        "return x + np.arange(x.shape[1])",
        "return x + np.zeros(x.shape)",
        "return x[:1].squeeze()",
        "assert x.shape[1:] == v.shape; return x + v",
    ],
)
def test_python_may_depend_on_shapes(body):
    check(define(body), *[(sample(shape), sample(shape[1])) for shape in [(3, 4), (2, 4), (3, 5)]])


def test_sizes_zero_and_one():
    def function(x, y):
        return x + y, x.sum(0), x[1:], x[::-1]

    shapes = [((4, 3), (4, 3)), ((1, 3), (4, 1)), ((0, 3), (1, 3)), ((1, 1), (1, 1))]
    check(function, *[(sample(a), sample(b)) for a, b in shapes])


def test_an_integer_argument_indexes_and_slices():
    def append(cache, row, at):
        cache[at] = row
        return cache[: at + 1].sum(0), cache[-at:], np.roll(row, at)

    jitted = check(append, *[(sample((6, 4)), sample(4), at) for at in (0, 3, 5, -2)])
    assert len(jitted.programs) == 1


def random_key(random, shape):
    def bound():
        return None if random.random() < 0.3 else int(random.integers(-7, 8))

    def item(size):
        span = slice(bound(), bound(), int(random.choice([1, 2, 3, -1, -2])))
        places = random.permutation(size)[:2] - size * random.integers(2)
        return [span, span, int(random.integers(-size, size)), places][random.integers(4)]

    key = [item(size) for size in shape[: random.integers(1, 4)]]
    if random.random() < 0.3:
        key.insert(random.integers(len(key) + 1), None)
    return tuple(key)


@pytest.mark.parametrize("seed", range(20))
def test_random_keys(seed):
    random, shape = np.random.default_rng(seed), (3, 5, 4)
    keys = [random_key(random, shape) for _ in range(4)]

    def function(x, y):
        before = [x[key] * 1 for key in keys]
        for key in keys:
            x[key] -= y[key]
        return before

    check(function, (sample(shape), sample(shape, seed=1)))
