"""Compiles an exported graph as it stands, which is many times sooner than tracing it again.

AOTAutograd makes a graph functional, takes its composite ops apart, and works out which outputs
share memory. Most graphs for inference need none of that, and export has left a fake value in each
node. What is not plainly such a graph raises UnsupportedError here, and is then traced.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NoReturn

import torch
from torch._C import DispatchKey
from torch._subclasses import FakeTensor
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Node

import jitind
from jitind.torch.executable import Runner, assemble
from jitind.torch.lowerings import composites, find, scalars
from jitind.torch.lowerings.registry import replaces_aten
from jitind.torch.options import Options
from jitind.torch.outputs import Outputs
from jitind.torch.symbols import device_of_fake, is_dense, tensors_in

aten = torch.ops.aten

# They see where a tensor lies in memory, or share it without saying so in their schemas.
_UNTRUSTED_NAMES = """
    as_strided as_strided_copy as_strided_scatter resize resize_as lift _reshape_alias
    _unsafe_view unsafe_split unsafe_split_with_sizes
"""
_UNTRUSTED = frozenset(_UNTRUSTED_NAMES.split())

# Each does what the overload without the underscore does, and stores that in its first operand.
_IN_PLACE_NAMES = """
    add_ sub_ mul_ div_ neg_ clamp_ clamp_min_ clamp_max_ masked_fill_ detach_ exp_ sqrt_ rsqrt_
    relu_ relu6_ leaky_relu_ hardtanh_ elu_ gelu_ silu_ sigmoid_ tanh_
"""
_IN_PLACE = frozenset(_IN_PLACE_NAMES.split())


def build_exported(
    program: ExportedProgram,
    state: Sequence[Any],
    inputs: Sequence[Any],
    options: Options,
    frozen: Collection[int],
    reuse_outputs: bool,
) -> Runner:
    """For calls without gradients or autocast, and with inputs that fit the program's signature."""
    check_exported(program, state, inputs)
    outputs = Outputs(program.graph.output_node().args[0], {}, are_apart=True)
    module, options = program.graph_module, dataclasses.replace(options, implicit_fallbacks=False)
    return assemble(module, outputs, [], options, state, frozen, reuse_outputs, functional)


def check_exported(program: ExportedProgram, state: Sequence[Any], inputs: Sequence[Any]) -> None:
    """Raises unless `convert` may take the graph, given `functional`. It may yet refuse an op."""
    if replaces_aten():
        _refuse("an ATen op has a registered lowering, and may be part of another op")
    if any(spec.kind != OutputKind.USER_OUTPUT for spec in program.graph_signature.output_specs):
        _refuse("the graph writes to an argument")
    placeholders = program.graph.find_nodes(op="placeholder")
    for place, (node, given) in enumerate(zip(placeholders, [*state, *inputs], strict=True)):
        _check_argument(node, given, is_state=place < len(state))
    memory = _Memory()
    for node in program.graph.nodes:
        if node.op not in ("placeholder", "output"):
            _check_op(node)
            memory.note(node)
    memory.check_outputs(program.graph.output_node().args[0])


def _refuse(reason: str) -> NoReturn:
    raise jitind.UnsupportedError(reason)


# ---- The fake values must be those that tracing would give now


def _check_argument(node: Node, given: Any, *, is_state: bool) -> None:
    fake = node.meta.get("val")
    if not isinstance(given, torch.Tensor):
        if isinstance(fake, torch.SymInt):
            _refuse(f"{node.name} is a dynamic integer")
        return
    if type(fake) is not FakeTensor or device_of_fake(fake) != given.device:
        _refuse(f"{node.name} was exported as another kind of tensor, or on another device")
    if fake.layout != torch.strided or given.layout != torch.strided:
        _refuse(f"{node.name} is not strided")
    if is_state and _form(fake) != _form(given):
        _refuse(f"{node.name} has changed its dtype, shape or strides since export")
    if fake._has_symbolic_sizes_strides:
        hints = (size.node.hint for size in fake.shape if isinstance(size, torch.SymInt))
        if any(hint is None or hint < 2 for hint in hints):
            _refuse(f"a dynamic size of {node.name} was exported as less than 2")


def _form(x: torch.Tensor) -> Hashable:
    return x.dtype, x.shape, x.stride()


def _check_op(node: Node) -> None:
    op = node.target
    if op is operator.getitem or scalars.is_scalar_function(op):
        return
    if not _is_trusted(op) or not find(functional(op)):
        _refuse(f"the graph has {op}")
    if node.meta.get("unbacked_bindings"):
        _refuse(f"a size that {op} gives depends on data")
    results = tensors_in(node.meta.get("val"))
    if "val" not in node.meta and op._schema.returns:
        _refuse(f"{node.name} has no fake value")
    named = [x for x in (*node.args, *node.kwargs.values()) if isinstance(x, torch.dtype)]
    if named and results and results[0].dtype != named[0]:
        _refuse(f"the fake value of {node.name} is out of date")
    # A graph that was exported under autocast shows it only in the dtypes of its fake values.
    operands = tensors_in([x.meta.get("val") for x in node.all_input_nodes])
    floats = {x.dtype for x in operands + results if x.dtype.is_floating_point}
    if len(floats) > 1 and not named and op is not aten.type_as.default:
        _refuse(f"{op} mixes floats of different widths")


def functional(op: Any) -> Any:
    """An in-place op as the overload that leaves its operand alone, and any other as it is."""
    return _without_underscore(op) if isinstance(op, torch._ops.OpOverload) else op


@functools.cache
def _without_underscore(op: Any) -> Any:
    name, _, overload = op.__name__.partition(".")
    if op.namespace == "aten" and name in _IN_PLACE:
        return getattr(getattr(aten, name.removesuffix("_")), overload, op)
    return op


@functools.cache
def _is_trusted(target: Any) -> bool:
    """Whether tracing would leave the op as it is, or it is a composite that is known here."""
    op = functional(target)
    if not isinstance(op, torch._ops.OpOverload) or op.namespace != "aten":
        return False
    if op.__name__ in composites.COMPOSITES:
        return True
    is_composite = op._can_decompose() or DispatchKey.Autograd in op.py_kernels
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    is_untrusted = op.overloadpacket.__name__ in _UNTRUSTED
    return not (is_composite or is_random or is_untrusted or op._schema.is_mutable)


# ---- No write, and no sharing of memory, may be seen


class _Memory:
    """Follows, node by node, which of the graph's tensors may share memory."""

    def __init__(self) -> None:
        self._owners: dict[Node, Hashable] = {}  # what made the memory; arguments' have none
        self._unshared: set[Node] = set()  # of which no view has been taken
        self._seen: set[Node] = set()

    def note(self, node: Node) -> None:
        self._seen.add(node)
        first: Any = node.args[0] if node.args else next(iter(node.all_input_nodes), None)
        if node.target is operator.getitem:
            is_new = self._owners.get(first) is first
            self._owners[node] = node.args if is_new else self._owners.get(first)
        elif functional(node.target) is not node.target:
            if first not in self._unshared or not self._seen.issuperset(first.users):
                _refuse(f"{node.target} writes to memory that is seen elsewhere")
            self._owners[node] = self._owners[first]
            self._unshared.add(node)
        elif _may_alias(node):
            self._owners[node] = self._owners.get(first)
            self._unshared.difference_update(node.all_input_nodes)
        else:
            self._owners[node] = node
            self._unshared.add(node)

    def check_outputs(self, returned: Sequence[Any]) -> None:
        fakes = [x.meta.get("val") if isinstance(x, Node) else x for x in returned]
        are_strided = all(torch.is_tensor(x) and x.layout == torch.strided for x in fakes)
        if not fakes or not are_strided or not all(map(is_dense, fakes)):
            _refuse("an output is not a dense tensor")
        owners = {self._owners.get(node) for node in returned}
        if None in owners or len(owners) < len(returned):
            _refuse("an output may share memory with an argument or another output")


def _may_alias(node: Node) -> bool:
    op: Any = node.target
    if not isinstance(op, torch._ops.OpOverload):
        return False
    if not op.is_view and op.__name__ not in composites.MAY_ALIAS:
        return False
    is_conversion = op.overloadpacket in (aten.to, aten.type_as) and bool(node.args)
    return not is_conversion or node.meta["val"].dtype == node.all_input_nodes[0].meta["val"].dtype
