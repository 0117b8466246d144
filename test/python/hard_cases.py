"""Small cases for the ways in which tensor compilers go wrong. Eager PyTorch has the answers.

Each gives a function and its calls, in order. For those in RAISES, eager raises on the last call.
"""

import torch
from torch.nn import functional

CASES, RAISES = {}, {}
RELATIVE_ONLY = {"denormals_survive", "std_extreme_scale"}
NAN, INF = float("nan"), float("inf")
I32_MIN, I32_MAX, I64_MIN = -(2**31), 2**31 - 1, -(2**63)


def case(f):
    CASES[f.__name__] = f
    return f


def raises(f):
    RAISES[f.__name__] = f
    return f


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def lanes(values, dtype=torch.float32, n=67):
    """Cycle values out to n elements so they meet both a vector body and its tail."""
    return torch.tensor([values[i % len(values)] for i in range(n)], dtype=dtype)


def ramp(*shape):
    return torch.arange(torch.Size(shape).numel(), dtype=torch.float32).reshape(shape)


@case
def argmax_nan_and_ties():
    """NaN in arg reductions: the first NaN wins, and so does the first of a tie."""
    x = noise(6, 35)
    x[0, 0] = x[1, 17] = x[2, 34] = x[3, 9] = x[3, 20] = NAN
    x[4], x[5] = -INF, 2.0
    return (lambda x: (x.argmax(1), x.argmin(1), x.amax(1), x.amin(1))), [(x,)]


@case
def minmax_clamp_nan():
    """NaN dropped by max/min/clamp/relu from either operand; crossed clamp bounds."""

    def fn(a, b):
        return (
            torch.maximum(a, b),
            torch.minimum(a, b),
            a.clamp(-1, 1),
            a.relu(),
            a.clamp(min=b),
            a.clamp(3, -3),
        )

    return fn, [(lanes([NAN, 2, -5, INF, NAN]), lanes([1, NAN, -INF, 0, NAN]))]


@case
def softmax_masked_rows():
    """Infinities in softmax: long -inf prefix, fully masked row, a +inf entry."""
    x = noise(4, 37)
    x[0, :33], x[1], x[2, 5] = -INF, -INF, INF
    return (lambda x: (x.softmax(-1), x.log_softmax(-1), x.logsumexp(-1))), [(x,)]


@case
def real_number_identities():
    """Rewrites true for reals but not floats: log(exp), sqrt(x*x), x*0, x-x, x/x."""

    def fn(x):
        return x.exp().log(), (x * x).sqrt(), x * 0, x - x, x / x, x == x

    return fn, [(lanes([95, -120, 1e25, INF, NAN, 0, 1.5]),)]


@case
def signed_zero():
    """Sign of zero lost by folding x+0, by 0-x for negation, or in a literal."""

    def fn(x):
        return (
            1 / (x + torch.zeros_like(x)),
            1 / -x,
            1 / (x - 0.25).ceil(),
            torch.copysign(x + 2, -0.0),
            x.signbit(),
        )

    return fn, [(lanes([-0.0, 0.0, 1.0], t),) for t in (torch.float32, torch.float64)]


@case
def denormals_survive():
    """Subnormals flushed to zero by fast-math flags."""
    return (lambda x: (x * 2.0**-10, x * 2.0**100, x > 0)), [(lanes([2.0**-120, 2.0**-135]),)]


@case
def activations_saturate():
    """Activations built from exp giving inf/inf far from the origin."""

    def fn(x):
        return (
            x.tanh(),
            x.sigmoid(),
            functional.silu(x),
            functional.gelu(x, approximate="tanh"),
            functional.softplus(x),
        )

    return fn, [(lanes([-1e4, -100, -12, 0, 12, 100, 1e4]),)]


@case
def narrow_int_wrap():
    """C integer promotion skips the 8- or 16-bit wrap between fused operations."""

    def fn(x):
        return (x + x).to(torch.int32), -x < 9, (x * x) // 3, (-x.abs()).sum(), ~x >> 1

    return fn, [
        (lanes([0, 3, 130, 201, 255], torch.uint8),),
        (lanes([-128, -3, 0, 77, 127], torch.int8),),
        (lanes([-32768, -3, 0, 300, 32767], torch.int16),),
    ]


@case
def int_min_floor_div():
    """The most negative integer divided by -1 raises a hardware trap."""
    return (lambda a, b: a // b), [
        (lanes([lo, lo, 9], t), lanes([-1, 2, -1], t))
        for lo, t in ((I32_MIN, torch.int32), (I64_MIN, torch.int64))
    ]


@case
def int_div_signs():
    """Floor and truncating division confused; int64 routed through double."""

    def fn(a, b):
        return a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a // 4, a % -4

    a = lanes([11, -11, 11, -11, -12, 0, 2**60 + 1], torch.int64)
    return fn, [(a, lanes([4, 4, -4, -4, 4, -5, 3], torch.int64))]


@case
def float_floor_div():
    """Float floor division computed as floor(a/b), which can be one too high."""
    return (lambda a, b: a // b), [
        (lanes([2, 4, -2, 7.5, -3], t), lanes([0.1, 0.2, 0.1, 2.5, INF], t))
        for t in (torch.float32, torch.float64)
    ]


@case
def cast_round_trips():
    """A narrowing cast written by the user is optimised away."""

    def fn(x):
        return x.half().float() - x, x.bfloat16().float() - x, x.int().float(), x.bool().float()

    return fn, [(lanes([2049, 257, 70000, -2.75, 0.3]),)]


@case
def long_float_sum():
    """A single running float32 total drifts or stalls on a long reduction."""
    return (lambda x: (x.sum(), x.mean())), [(torch.full((1 << 20,), 0.1),)]


@case
def std_extreme_scale():
    """Squared deviations overflow or underflow float32 though the result fits."""
    return (lambda x: x.std()), [(noise(40) * s,) for s in (1e25, 1e-25)]


@case
def half_accumulation():
    """Sums and dot products accumulated in 16 bits stall or overflow."""

    def fn(ones, big):
        return ones.sum(), ones.cumsum(0)[-1], big.abs().mean(), big @ ones[:512]

    big = torch.tensor([8192.0] * 256 + [-8192.0] * 256)
    return fn, [(torch.ones(4096, dtype=t), big.to(t)) for t in (torch.float16, torch.bfloat16)]


@case
def float_remainder_body_vs_tail():
    """Vector and scalar code use different remainder formulas."""
    return (lambda a, b: a % b), [
        (lanes([4.25, 2.0**70, -4.25], n=n), lanes([INF, 7, 3], n=n)) for n in (3, 67)
    ]


@case
def tail_length_sweep():
    """Leftover elements skipped, or padded with the wrong neutral value."""

    def fn(x):
        return x * 3, x.exp().sum(), (x / 8 + 1).prod(), x.amax(), (x < 0).all(), x @ x

    return fn, [(-noise(n, seed=n).abs() - 0.1,) for n in (7, 8, 9, 17, 25, 31, 33, 63)]


@case
def overlapping_self_copy():
    """A needed temporary is removed, so a shift, flip or transpose reads its own writes."""

    def fn(a, b, c):
        a[1:] = a[:-1].clone()
        b.copy_(b.flip(0))
        c.copy_(c.t().clone())
        return a + 0, b + 0, c + 0

    return fn, [(ramp(5, 19), ramp(67), ramp(9, 9))]


@case
def arguments_start_to_alias():
    """Code built for disjoint arguments is reused when they share memory."""

    def fn(a, b):
        a.mul_(2)
        return a + b

    same, base = ramp(20), ramp(25)
    return fn, [(ramp(20), ramp(20)), (same, same), (base[:20], base[5:])]


@case
def outputs_outlive_next_call():
    """The output buffer is reused, so a later call changes an earlier result."""
    return (lambda x: (x + 1, x.sum())), [(torch.full((6,), float(v)),) for v in range(4)]


@case
def same_shape_new_strides():
    """No guard on layout: transposed, stepped, broadcast and offset inputs."""
    views = [
        ramp(6, 10),
        ramp(10, 6).t(),
        ramp(6, 20)[:, ::2],
        ramp(1, 10).expand(6, 10),
        ramp(61)[1:].view(6, 10),
    ]
    return (lambda x: (x * 2, x.sum(0), x.reshape(-1)[3:] + 1)), [(v,) for v in views]


@case
def offset_beyond_int32():
    """32-bit offsets chosen from element count; reserves 2 GiB, touches 3 pages."""
    step = 2**30 + 64
    big = torch.empty(2 * step + 8, dtype=torch.uint8).as_strided((3, 8), (step, 1))
    big.copy_(ramp(3, 8))

    def fn(x, i):
        return x.sum(1), x[i] + 1

    return fn, [(ramp(3, 8).byte(), torch.tensor([2, 0])), (big, torch.tensor([2, 0]))]


@case
def negative_and_repeated_indices():
    """Negative indices not counted from the end; repeated ones not accumulated."""

    def fn(x, i):
        return x[i], x[-100:2] * 1, x[-2:] * 1, x.index_put((i,), x[i], accumulate=True)

    return fn, [(ramp(n) + 1, torch.tensor([-1, -n, 2, -1, n - 1])) for n in (6, 9)]


@case
def negative_pad_crops():
    """Negative padding, which crops, is handled as if it grew the tensor."""

    def fn(x, w):
        y = x * 2 + 1
        return (
            functional.pad(y, (0, -13)) @ w,
            functional.pad(y, (-2, 3), value=7.0),
            functional.pad(y, (-1, 2), mode="reflect"),
        )

    return fn, [(noise(3, 20), noise(7, 4, seed=1))]


@case
def avg_pool_ceil_divisor():
    """With ceil_mode the overhanging window is divided by the full kernel size."""

    def fn(x):
        return (
            functional.avg_pool2d(x, 3, 2, ceil_mode=True),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        )

    return fn, [(torch.ones(1, 1, 6, 6),), (noise(1, 1, 7, 8),)]


@case
def sizes_zero_and_one():
    """Code built for sizes of 2 or more meets 1 and 0; empty reductions."""

    def fn(x):
        return x.sum(0), x.prod(0), x.mean(0), x.argmin(1).view(-1, 1), x.t() @ x, x[1:] * 2

    return fn, [(noise(n, 3, seed=n),) for n in (4, 6, 1, 0, 5)]


@case
def float_math_on_sizes():
    """A size computed in floating point is rewritten and comes out one short."""

    def fn(x):
        return functional.interpolate(x, scale_factor=1 / 300, mode="nearest")

    return fn, [(ramp(1, 1, 300 * k),) for k in (3, 7, 396)]


@case
def chunk_many_lengths():
    """Recompile storm: chunk fixes the length; count compiles as well as values."""

    def fn(x):
        return tuple(p * 2 for p in x.chunk(3))

    return fn, [(ramp(n),) for n in (*range(6, 42, 3), 7, 4)]


@case
def python_scalar_changes():
    """A Python number is baked in, or guarded by == so 0.0/-0.0 and 2/2.0 collide."""
    x = torch.arange(1, 6)
    return (lambda x, s: (x * s, x / s)), [(x, s) for s in (0.5, 0.25, 0.0, -0.0, 2, 2.0, NAN)]


@raises
def index_past_end():
    """Bounds check on a run-time index left out."""
    return (lambda x, i: x[i] + 1), [(ramp(4), torch.tensor(i)) for i in ([0, 3], [0, 4])]


@raises
def int_remainder_by_zero():
    """A zero integer divisor kills the process."""
    return (lambda a, b: a % b), [
        (lanes([7], torch.int32), lanes(d, torch.int32)) for d in ([2, 3], [2, 0])
    ]


@raises
def shapes_stop_matching():
    """Inputs not checked against the compiled signature."""
    return (lambda a, b: a + b), [(ramp(m), ramp(n)) for m, n in ((4, 4), (6, 6), (6, 5))]
