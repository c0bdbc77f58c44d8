"""Collective operations. Each is an op with an effect, so compiled code calls back to it, in program order."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jitgraph._core.storage import set_data
from jitgraph._core.tensor import Tensor, value_of, wrap
from jitgraph._ranks.world import Connection, ParallelEnv, get_world_size, meet, require_world
from jitgraph.ir import ops
from jitgraph.ir.builder import grad_mode
from jitgraph.ir.graph import Value
from jitgraph.ir.op import MultiOp
from jitgraph.ir.types import BOOL, FLOAT16, FLOAT32, INT32, Array, TensorType

_PIECE_BYTES = 1 << 30  # MPI counts in a C int, unless it has the large counts of MPI 4, which Open MPI 5 lacks


class ReduceOp(enum.IntEnum):
    """How `all_reduce` combines the ranks' tensors."""

    SUM, MAX, MIN, PROD, AVG = range(5)


class _Collective(MultiOp):
    differentiable = False
    has_effect = True
    is_host = True

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return types

    def _meet(self, arrays: Sequence[Array]) -> Connection:
        parts = [*(f"{x.dtype.type.__name__}{list(x.shape)}" for x in arrays), *map(str, self.attributes.values())]
        return meet(f"{self.name}({', '.join(parts)})")


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _pieces(flat: Array, copies: int = 1) -> list[slice]:
    length = max(1, _PIECE_BYTES // flat.itemsize // copies)
    return [slice(start, start + length) for start in range(0, len(flat), length)]


@dataclass(frozen=True)
class AllReduce(_Collective):
    kind: str  # MPI's name
    name = "all_reduce"

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        link, own = self._meet(arrays), np.asarray(arrays[0], order="C")
        total = np.empty_like(own)
        for piece in _pieces(flat := own.reshape(-1)):
            link.world.Allreduce(flat[piece], total.reshape(-1)[piece], getattr(link.mpi, self.kind))
        return (total,)


@dataclass(frozen=True)
class AllGather(_Collective):
    ranks: int
    name = "all_gather"

    def result_types(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        return (types[0].with_shape((self.ranks, *types[0].shape)),)

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        own = np.asarray(arrays[0], order="C")
        stacked = np.empty((self.ranks, *own.shape), own.dtype)
        world, rows = self._meet(arrays).world, _bytes(stacked).reshape(self.ranks, own.nbytes)
        for piece in _pieces(_bytes(own), self.ranks):
            target = rows[:, piece]
            dense = target if target.flags.c_contiguous else np.empty_like(target)
            world.Allgather(_bytes(own)[piece], dense)
            target[...] = dense
        return (stacked,)


@dataclass(frozen=True)
class BroadcastFrom(_Collective):
    source: int
    name = "broadcast_from"

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        shared = np.array(arrays[0], order="C")
        world = self._meet(arrays).world
        for piece in _pieces(_bytes(shared)):
            world.Bcast(_bytes(shared)[piece], self.source)
        return (shared,)


@dataclass(frozen=True)
class Barrier(_Collective):
    name = "barrier"

    def evaluate_all(self, arrays: Sequence[Array]) -> Sequence[Array]:
        self._meet(arrays)
        return ()


class Task:
    """What a collective returns. It is already complete, whatever `sync_op` was."""

    def wait(self) -> None:
        """Does nothing."""

    def is_completed(self) -> bool:
        """True."""
        return True


_DONE = Task()


def _operand(tensor: Tensor, group: ParallelEnv | None) -> Value:
    require_world(group)
    if not isinstance(tensor, Tensor):
        raise TypeError(f"a collective takes a tensor, but got {type(tensor).__name__}")
    return value_of(tensor)


def all_reduce(tensor: Tensor, op: int = ReduceOp.SUM, group: ParallelEnv | None = None, sync_op: bool = True) -> Task:
    """Overwrite `tensor` with its combination over all ranks, unseen by gradients.

    `op` is a `ReduceOp`. `group` must be None, for the whole job. It is complete on return, whatever `sync_op` says.
    """
    value, op, ranks = _operand(tensor, group), ReduceOp(op), get_world_size()
    if op is ReduceOp.AVG and value.dtype.kind != "f":
        raise TypeError(f"all_reduce can average only floats, but got {value.type}")
    if ranks > 1:
        with grad_mode(False):
            wide = ops.cast(value, {BOOL: INT32, FLOAT16: FLOAT32}.get(value.dtype, value.dtype))
            (total,) = AllReduce("SUM" if op is ReduceOp.AVG else op.name).apply(wide)
            set_data(tensor, ops.cast(total / ranks if op is ReduceOp.AVG else total, value.dtype))
    return _DONE


def broadcast(tensor: Tensor, src: int, group: ParallelEnv | None = None, sync_op: bool = True) -> Task:
    """Overwrite `tensor` with that of rank `src`, unseen by gradients.

    `group` must be None, for the whole job. It is complete on return, whatever `sync_op` says.
    """
    value, ranks = _operand(tensor, group), get_world_size()
    if src not in range(ranks):
        raise ValueError(f"src must be a rank from 0 to {ranks - 1}, but got {src!r}")
    if ranks > 1:
        set_data(tensor, BroadcastFrom(int(src)).apply(value)[0])
    return _DONE


def gathered(tensor: Tensor, group: ParallelEnv | None) -> list[Tensor]:
    value, ranks = _operand(tensor, group), get_world_size()
    if ranks == 1:
        return [wrap(ops.stop_gradient(value))]
    (stacked,) = AllGather(ranks).apply(value)
    return [wrap(ops.row(stacked, rank)) for rank in range(ranks)]


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: ParallelEnv | None = None, sync_op: bool = True
) -> Task:
    """Make `tensor_list` hold each rank's `tensor`, in the order of the ranks. No gradient flows through it.

    `group` must be None, for the whole job. It is complete on return, whatever `sync_op` says.
    """
    tensor_list[:] = gathered(tensor, group)
    return _DONE


def barrier(group: ParallelEnv | None = None) -> None:
    """Wait until every rank has come here.

    `group` must be None, for the whole job.
    """
    if get_world_size(group) > 1:
        Barrier().apply()
