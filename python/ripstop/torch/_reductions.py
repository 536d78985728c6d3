"""`ReduceOp` as a native operation."""

from __future__ import annotations

from functools import lru_cache

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from .. import _native


def operation(op: ReduceOp, dtype: torch.dtype, shape: tuple[int, ...] = ()) -> tuple[_native.Operation, float | Tensor | None]:
    """The operation, which compares `shape` between ranks, and any factor to apply before it."""
    kind, factor = op.__getstate__()
    return _operation(int(kind), dtype, shape), factor


@lru_cache(maxsize=1024)
def _operation(kind: int, dtype: torch.dtype, shape: tuple[int, ...]) -> _native.Operation:
    name = ReduceOp.RedOpType(kind).name
    if name == "PREMUL_SUM" and (dtype.is_floating_point or dtype.is_complex):
        name = "SUM"
    # Sides of 1 change nothing, and the length of a vector is compared anyway.
    sides = [side for side in shape if side != 1]
    return _native.Operation(name, dtype, f"of shape {sides}" if len(sides) > 1 else "")
