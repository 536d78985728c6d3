"""Getting tensors into the contiguous form that the native calls take."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor


def checked(tensor: Tensor) -> Tensor:
    """The tensor, if ripstop can reach its items."""
    if not tensor.is_cpu:
        raise ValueError(f"ripstop takes only CPU tensors, and this one is on {tensor.device}")
    if tensor.layout is not torch.strided:
        raise ValueError(f"this call takes only dense tensors, and this one is {tensor.layout}")
    # The result of a functional collective stands for a tensor that may still be on its way.
    if type(tensor) is not Tensor and hasattr(tensor, "trigger_wait"):
        return tensor.trigger_wait()
    return tensor


def contiguous(tensor: Tensor) -> Tensor:
    """A checked tensor itself, or else a copy, with its items in order in memory."""
    if tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg()):
        return tensor
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def readable(tensor: Tensor) -> Tensor:
    return contiguous(checked(tensor))


def blocks(tensors: Sequence[Tensor], ranks: int, like: Tensor) -> list[Tensor]:
    """The tensors, checked to be one for each rank, and of one dtype with `like`."""
    if len(tensors) != ranks:
        raise ValueError(f"the list has {len(tensors)} tensors, but the group has {ranks} ranks")
    for tensor in tensors:
        if tensor.dtype != like.dtype:
            raise TypeError(f"a call cannot mix {like.dtype} and {tensor.dtype}")
    return [checked(tensor) for tensor in tensors]


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """Their items, end to end."""
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


def uneven_counts(tensors: Sequence[Tensor]) -> list[int] | None:
    """The bytes of each, unless all have the same."""
    counts = [tensor.nbytes for tensor in tensors]
    return counts if len(set(counts)) > 1 else None


def row_counts(tensor: Tensor, rows: Sequence[int], ranks: int) -> list[int]:
    """The bytes of blocks with so many rows each. With no `rows`, the blocks are even."""
    total = tensor.size(0) if tensor.dim() else 1
    rows = rows or [total // ranks] * ranks
    if len(rows) != ranks or sum(rows) != total or min(rows) < 0:
        raise ValueError(f"{total} rows cannot be split as {list(rows)} among {ranks} ranks")
    return [count * (tensor.nbytes // max(total, 1)) for count in rows]


def from_bytes(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
