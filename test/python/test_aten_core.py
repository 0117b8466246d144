"""Every overload that PyTorch tags as core ATen, called by its own name and held to eager."""

import functools
from pathlib import Path

import pytest
import torch
from aten_support import check, ints, reals, run, trace

aten = torch.ops.aten

X, Y, CUBE = reals(3, 5), reals(3, 5), reals(2, 3, 5)
IMAGE, VOLUME = reals(2, 4, 7, 6), reals(2, 2, 5, 4, 6)
WHOLE, PLACES, MASK = ints(-9, 9, 3, 5), ints(0, 3, 3, 5), X > 0
CHANNEL, KERNEL = reals(4), reals(6, 2, 3, 2)
POOL = [3, 2], [2, 1], [1, 0]
CONV = [2, 1], [1, 2], [1, 2], False, [0, 0], 2
POOLED, POOLED_PLACES = aten.max_pool2d_with_indices(IMAGE, *POOL)

# Overloads, and the arguments that they share. A last dict holds keywords.
ROWS = [
    (
        """abs acos alias amax amin any argmax argmin asin asinh atan atanh ceil clone cos cosh
        diagonal elu erf exp expm1 floor gelu hardtanh leaky_relu mean neg prod reciprocal relu
        round sigmoid sign sin sinh sort sym_numel tan tanh trunc var.correction _pdist_forward""",
        (X,),
    ),
    ("acosh log log10 log1p log2 rsqrt sqrt", (X.abs() + 1,)),
    ("isinf isnan", (X.log() / MASK,)),
    ("logical_not nonzero", (MASK,)),
    ("bitwise_not", (WHOLE,)),
    ("_local_scalar_dense", (torch.tensor(7),)),
    ("sym_is_contiguous sym_storage_offset", (X.t(),)),
    (
        """add.Tensor sub.Tensor mul.Tensor div.Tensor fmod.Tensor remainder.Tensor atan2 maximum
        minimum clamp.Tensor copy""",
        (X, Y),
    ),
    (
        """add.Scalar sub.Scalar mul.Scalar div.Scalar fmod.Scalar remainder.Scalar clamp
        fill.Scalar full_like pow.Tensor_Scalar""",
        (X.abs(), 0.7),
    ),
    (
        """eq.Tensor ne.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor logical_and logical_or
        logical_xor bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor""",
        (WHOLE % 3, PLACES),
    ),
    (
        """eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar bitwise_and.Scalar
        bitwise_or.Scalar bitwise_xor.Scalar""",
        (PLACES, 1),
    ),
    ("div.Scalar_mode", (WHOLE, 4, {"rounding_mode": "floor"})),
    ("div.Tensor_mode", (WHOLE, PLACES + 1, {"rounding_mode": "trunc"})),
    ("pow.Tensor_Tensor", (X.abs(), Y)),
    ("pow.Scalar", (1.5, X)),
    ("atan2.out", (X, Y, {"out": reals(3, 5)})),
    ("where.self", (MASK, X, WHOLE)),
    ("_to_copy", (X * 9, {"dtype": torch.int16})),
    ("scalar_tensor", (2.5,)),
    ("full", ([2, 3], 1.5)),
    ("arange.start_step", (1, 9.5, 0.5)),
    (
        """cumsum max.dim min.dim prod.dim_int topk unsqueeze sym_size.int sym_stride.int""",
        (CUBE, 1),
    ),
    ("flip mean.dim sum.dim_IntList var.dim", (CUBE, [0, 2])),
    ("any.dim squeeze.dim", (MASK[:, :1], 1)),
    ("any.dims squeeze.dims", (MASK[:, :1], [1])),
    ("_softmax _log_softmax", (CUBE, 1, False)),
    ("view", (X, [5, 3])),
    ("expand repeat", (X, [2, 3, 5])),
    ("permute", (CUBE, [2, 0, 1])),
    ("as_strided", (X.t(), [2, 3], [4, 2], 1)),
    ("cat", ([X, WHOLE], 1)),
    ("select.int", (CUBE, 1, -1)),
    ("slice.Tensor", (CUBE, 2, -4, 9, 2)),
    ("select_scatter", (CUBE, X, 0, -1)),
    ("slice_scatter", (X, Y[:, :2], 1, -4, 9, 2)),
    ("split_with_sizes", (X, [2, 3], 1)),
    ("constant_pad_nd", (X, [2, -1], 3.0)),
    ("reflection_pad1d", (CUBE, [2, 1])),
    ("reflection_pad2d replication_pad2d", (IMAGE, [2, 1, 0, 3])),
    ("reflection_pad3d replication_pad3d", (VOLUME, [2, 1, 0, 3, 1, 1])),
    ("index.Tensor", (CUBE, [None, PLACES - 2])),
    ("index_put", (X, [PLACES[0]], Y[0], True)),
    ("index_select", (X, 1, PLACES[0])),
    ("gather", (X, 0, PLACES)),
    ("scatter.src scatter_add", (X, 0, PLACES, Y)),
    ("scatter.value", (X, 1, PLACES, 2.0)),
    ("scatter_reduce.two", (X, 1, PLACES, Y, "mean", {"include_self": False})),
    ("masked_scatter", (X, MASK, CUBE)),
    ("embedding", (X, PLACES)),
    ("embedding_dense_backward", (reals(3, 5, 2), PLACES, 4, 1, True)),
    ("_embedding_bag", (X, PLACES[0], torch.tensor([0, 2, 2]), False, 1)),
    ("mm", (X, Y.t())),
    ("bmm", (CUBE, CUBE.mT)),
    ("addmm", (reals(3), X, Y.t(), {"beta": 0.5, "alpha": 2})),
    ("_cdist_forward", (X, Y, 3.0, None)),
    ("native_layer_norm", (CUBE, [3, 5], X, Y, 1e-5)),
    (
        "native_layer_norm_backward",
        (Y, X, [5], reals(3, 1), reals(3, 1), reals(5), reals(5), [True] * 3),
    ),
    ("native_group_norm", (IMAGE, CHANNEL, -CHANNEL, 2, 4, 42, 2, 1e-5)),
    (
        "native_group_norm_backward",
        (IMAGE.cos(), IMAGE, reals(2, 2), reals(2, 2), CHANNEL, 2, 4, 42, 2, [True] * 3),
    ),
    ("_native_batch_norm_legit", (IMAGE, CHANNEL, None, reals(4), CHANNEL.exp(), True, 0.1, 1e-5)),
    ("_native_batch_norm_legit.no_stats", (IMAGE, CHANNEL, -CHANNEL, True, 0.1, 1e-5)),
    (
        "_native_batch_norm_legit_no_training",
        (IMAGE, CHANNEL, None, reals(4), CHANNEL.exp(), 0.1, 1e-5),
    ),
    ("convolution", (IMAGE, KERNEL, reals(6), *CONV)),
    ("convolution_backward", (reals(2, 6, 4, 8), IMAGE, KERNEL, [6], *CONV, [True] * 3)),
    ("col2im", (reals(2, 8, 6), [3, 4], [2, 2], [1, 1], [0, 0], [1, 1])),
    ("avg_pool1d adaptive_avg_pool1d", (CUBE, [2])),
    ("avg_pool2d max_pool2d_with_indices", (IMAGE, *POOL)),
    ("avg_pool3d max_pool3d_with_indices _adaptive_avg_pool3d", (VOLUME, [2, 3, 4])),
    ("_adaptive_avg_pool2d", (IMAGE, [3, 4])),
    ("avg_pool2d_backward", (POOLED, IMAGE, *POOL, False, False, None)),
    ("max_pool2d_with_indices_backward", (POOLED, IMAGE, *POOL, [1, 1], False, POOLED_PLACES)),
    ("_adaptive_avg_pool2d_backward", (reals(2, 4, 3, 8), IMAGE)),
    ("upsample_nearest2d.vec", (IMAGE, None, [1.7, 0.5])),
    ("upsample_bilinear2d.vec", (IMAGE, [9, 4], True, None)),
    ("grid_sampler_2d", (IMAGE, reals(2, 3, 5, 2), 0, 2, False)),
    ("native_dropout", (X, 1.0, True)),
]
CASES = {name: arguments for names, arguments in ROWS for name in names.split()}

# Only shapes and dtypes can be compared. test_aten.py checks the distributions.
UNDEFINED = {
    "empty.memory_format": ([2, 3],),
    "empty_strided": ([2, 3], [1, 2]),
    "rand": ([2, 3],),
    "randn": ([2, 3],),
    "randperm": (5,),
}
PUBLIC_RESULTS = {"_embedding_bag": 1}


def overload(name):
    packet, _, variant = name.partition(".")
    return getattr(getattr(aten, packet), variant or "default")


@functools.cache
def core_names():
    names = [name.partition("::") for name in torch._C._dispatch_get_all_op_names()]
    names = [name for space, _, name in names if space == "aten"]
    return {name for name in names if torch.Tag.core in overload(name).tags}


def test_nearly_every_core_overload_has_a_case():
    missing = core_names() - CASES.keys() - UNDEFINED.keys() - {"resize_"}
    assert len(missing) <= 0.05 * len(core_names())
    manual = (Path(__file__).parents[2] / "docs/aten.md").read_text()
    assert [name for name in missing if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_matches_eager(name, dynamic):
    def call(*arguments):
        keywords = arguments[-1] if isinstance(arguments[-1], dict) else {}
        results = overload(name)(*arguments[: len(arguments) - bool(keywords)], **keywords)
        return results[: PUBLIC_RESULTS[name]] if name in PUBLIC_RESULTS else results

    check(call, *CASES[name], dynamic=dynamic, like_dynamo=False)


@pytest.mark.parametrize("name", UNDEFINED)
def test_has_eagers_form(name):
    call = functools.partial(overload(name), *UNDEFINED[name])
    (actual,), expected = run(trace(lambda: call(), []), []).outputs, call()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def test_resize_keeps_the_memory():
    """PyTorch traces it only with static shapes, and only on a tensor that the function made."""
    check(lambda x: (x.t() + 1).resize_(2, 4), X)
