"""PyTorch's process group, each of whose calls is one call of a communicator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from . import _job
from ._reductions import operation
from ._tensors import blocks, joined, readable, row_counts, uneven_counts
from ._work import Work

Tensors = Sequence[Tensor]

# Above those of PyTorch, which fit an int.
_OWN_TAG = 1 << 31


@dataclass(frozen=True)
class Options:
    """What `init_process_group` and `new_group` take as `pg_options`.

    A group that is given none has those of the default group.
    """

    reproducible: bool = False
    """Whether a reduction's bits depend on nothing but the number of ranks."""


class ProcessGroup(dist.ProcessGroup):  # type: ignore[misc, unused-ignore]
    """The methods' names and arguments are PyTorch's, which has two names for some."""

    def __init__(self, description: dist._DistributedBackendOptions, options: Options | None) -> None:
        super().__init__(description.group_rank, description.group_size)
        if not isinstance(options, (Options, type(None))):
            raise TypeError(f"pg_options must be a ripstop.torch.Options, not {options!r}")
        members, default, job_ranks = description.global_ranks_in_group, dist.group.WORLD, None
        if members and isinstance(default, ProcessGroup):
            job_ranks = [default._job_ranks[member] for member in members]
            options = options or default.options
        self.options: Options = options or Options()
        self._store, self._name, self._description = description.store, description.group_id, ""
        self._seconds: float = description.timeout.total_seconds()
        self._on, found = _job.connect(description, job_ranks)
        self._job_ranks: list[int] = found
        self._on.set_name(self._name if members else "default")
        self._on.set_reproducible(self.options.reproducible)

    # Reductions

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None, op: Any = None) -> Work:
        if not hasattr(opts, "reduceOp"):
            op, opts = op if opts is None else opts, dist.AllreduceOptions()
            opts.reduceOp = dist.ReduceOp.SUM if op is None else op
        tensor = _only(tensors)
        if tensor.is_sparse:
            self._sum_sparse(tensor, opts.reduceOp)
            return self._work("all_reduce", opts, [tensor]).start(False)
        return self.allreduce_coalesced([tensor], opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        work = self._work("all_reduce", opts, tensors)
        for tensor in tensors:
            data = work.writable(tensor)
            reduction, factor = operation(_op(opts), data.dtype, data.shape)
            if factor is not None:
                _scale(data, factor)
            work.requests.append(self._on.allreduce(data, reduction))
        return work.start(_is_async(opts))

    def reduce(self, tensors: Tensors, opts: Any) -> Work:
        tensor, is_root = _only(tensors), opts.rootRank == self._on.rank
        work = self._work("reduce", opts, [tensor])
        data = work.writable(tensor) if is_root else readable(tensor)
        reduction, factor = operation(opts.reduceOp, data.dtype, data.shape)
        if factor is not None:
            data = _scale(data if is_root else data.clone(), factor)
        work.requests.append(self._on.reduce(data, reduction, opts.rootRank))
        return work.start(opts.asyncOp)

    def reduce_scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any = None) -> Work:
        work, output = self._work("reduce_scatter", opts, outputs), _only(outputs)
        parts = blocks(_only(inputs), self._on.size, output)
        self._reduce_scatter(work, output, joined(parts), opts, uneven_counts(parts))
        return work.start(_is_async(opts))

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        work = self._work("reduce_scatter", opts, outputs)
        for output, input in zip(outputs, inputs, strict=True):
            self._reduce_scatter(work, output, readable(input), opts, None)
        return work.start(_is_async(opts))

    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    def _reduce_scatter(self, work: Work, output: Tensor, input: Tensor, opts: Any, counts: list[int] | None) -> None:
        reduction, factor = operation(_op(opts), input.dtype)
        if factor is not None:
            input = _scale(input.clone(), factor)
        work.requests.append(self._on.reduce_scatter(work.writable(output), input, reduction, counts))

    def _sum_sparse(self, tensor: Tensor, op: dist.ReduceOp) -> None:
        """Gives every rank all entries, and has PyTorch add up those with one index."""
        if op != dist.ReduceOp.SUM:
            raise ValueError("sparse tensors can be reduced only with ReduceOp.SUM")
        mine = tensor.detach().coalesce()
        length = torch.tensor([mine._nnz()], device=mine.device)
        lengths = length.new_empty(self._on.size)
        self.all_gather_single(lengths, length).wait()

        def everyones(rows: Tensor) -> Tensor:
            every = rows.new_empty(int(lengths.sum()), *rows.shape[1:])
            self.allgather([every.split(lengths.tolist())], [rows]).wait()
            return every

        indices, values = everyones(mine.indices().T).T, everyones(mine.values())
        total = torch.sparse_coo_tensor(indices, values, mine.shape, check_invariants=True)
        with torch.no_grad():
            tensor.copy_(total.coalesce())

    # Moving data

    def barrier(self, opts: Any = None) -> Work:
        work = self._work("barrier", opts, [])
        work.requests.append(self._on.barrier())
        return work.start(_is_async(opts))

    def broadcast(self, tensors: Tensors | Tensor, opts: Any = None, root: int = 0) -> Work:
        if isinstance(opts, int):
            root, opts = opts, None
        tensor, root = _only(tensors), opts.rootRank if opts else root
        work = self._work("broadcast", opts, [tensor])
        data = readable(tensor) if root == self._on.rank else work.writable(tensor)
        work.requests.append(self._on.bcast(data, root))
        return work.start(_is_async(opts))

    def allgather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        return self.allgather_coalesced([[output] for output in _only(outputs)], inputs, opts)

    def allgather_coalesced(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None) -> Work:
        """`outputs` has a list like `inputs` for each rank."""
        work = self._work("all_gather", opts, [tensor for ones in outputs for tensor in ones])
        for input, parts in zip(inputs, zip(*outputs, strict=True), strict=True):
            every = blocks(parts, self._on.size, input)
            work.requests.append(self._on.allgather(work.room_for(every), readable(input), uneven_counts(every)))
        return work.start(_is_async(opts))

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        work = self._work("all_gather", opts, outputs)
        for output, input in zip(outputs, inputs, strict=True):
            work.requests.append(self._on.allgather(work.writable(output), readable(input), None))
        return work.start(_is_async(opts))

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced

    def gather(self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any) -> Work:
        input, is_root = readable(_only(inputs)), opts.rootRank == self._on.rank
        work = self._work("gather", opts, _only(outputs) if is_root else [])
        every = work.room_for(self._even_blocks(outputs, input)) if is_root else None
        work.requests.append(self._on.gather(every, input, opts.rootRank))
        return work.start(opts.asyncOp)

    def gather_single(self, output: Tensor, input: Tensor, opts: Any) -> Work:
        work = self._work("gather", opts, [output])
        every = work.writable(output) if opts.rootRank == self._on.rank else None
        work.requests.append(self._on.gather(every, readable(input), opts.rootRank))
        return work.start(opts.asyncOp)

    def scatter(self, outputs: Tensors, inputs: Sequence[Tensors], opts: Any) -> Work:
        work = self._work("scatter", opts, outputs)
        output, is_root = work.writable(_only(outputs)), opts.rootRank == self._on.rank
        every = joined(self._even_blocks(inputs, output)) if is_root else None
        work.requests.append(self._on.scatter(output, every, opts.rootRank))
        return work.start(opts.asyncOp)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        work = self._work("all_to_all", opts, outputs)
        outputs, inputs = (blocks(side, self._on.size, inputs[0]) for side in (outputs, inputs))
        received, sent = ([tensor.nbytes for tensor in side] for side in (outputs, inputs))
        work.requests.append(self._on.alltoall(work.room_for(outputs), joined(inputs), received, sent))
        return work.start(_is_async(opts))

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_rows: Sequence[int], input_rows: Sequence[int], opts: Any = None
    ) -> Work:
        work, size = self._work("all_to_all", opts, [output]), self._on.size
        received, sent = row_counts(output, output_rows, size), row_counts(input, input_rows, size)
        work.requests.append(self._on.alltoall(work.writable(output), readable(input), received, sent))
        return work.start(_is_async(opts))

    alltoall_base = all_to_all_single

    def _even_blocks(self, lists: Sequence[Tensors], like: Tensor) -> list[Tensor]:
        parts = blocks(_only(lists), self._on.size, like)
        if any(part.numel() != like.numel() for part in parts):
            raise ValueError(f"each tensor of the list must have {like.numel()} items")
        return parts

    # Messages

    def send(self, tensors: Tensors, dstRank: int, tag: int) -> Work:
        work = self._work("send", None, tensors)
        work.requests.append(self._on.send(readable(_only(tensors)), dstRank, tag))
        return work.start(True)

    def recv(self, tensors: Tensors, srcRank: int | None, tag: int) -> Work:
        work = self._work("recv", None, tensors)
        work.requests.append(self._on.receive(work.writable(_only(tensors)), srcRank, tag))
        return work.start(True)

    def recv_anysource(self, tensors: Tensors, tag: int) -> Work:
        return self.recv(tensors, None, tag)

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        """A barrier whose rank 0 names all ranks that have not come within `timeout`."""
        nothing, deadline = [torch.empty(0, device="cpu")], monotonic() + timeout.total_seconds()
        if self._on.rank > 0:
            self.send(nothing, 0, _OWN_TAG).wait()
        elif missing := [
            rank for rank in range(1, self._on.size) if not self.recv(nothing, rank, _OWN_TAG).ends_by(deadline)
        ]:
            self.abort()
            raise dist.DistBackendError(f"ranks {missing} have not reached monitored_barrier within {timeout}")
        self.barrier().wait()

    # The group itself. The base class would ask a C++ backend for these.

    def abort(self) -> None:
        self._on.revoke()

    def set_timeout(self, timeout: timedelta) -> None:
        self._seconds = timeout.total_seconds()

    def get_group_store(self) -> dist.Store:
        return self._store

    def getBackendName(self) -> str:
        return "ripstop"

    def getGroupName(self) -> str:
        return str(self._name)

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> ProcessGroup:
        if device.type != "cpu":
            raise RuntimeError(f"ripstop takes only CPU tensors, and has no backend for {device}")
        return self

    def _work(self, name: str, opts: Any, result: Tensors) -> Work:
        # PyTorch leaves a call's own time limit negative, unless the program sets it.
        seconds = opts.timeout.total_seconds() if opts else 0
        return Work(self._on, name, seconds if seconds > 0 else self._seconds, result)


def _only(items: Any) -> Any:
    """PyTorch passes lists that once had an entry for each GPU."""
    if isinstance(items, Tensor):
        return items
    if len(items) != 1:
        raise ValueError(f"this call takes a list of one, not of {len(items)}")
    return items[0]


def _op(opts: Any) -> dist.ReduceOp:
    return (opts or dist.AllreduceOptions()).reduceOp


def _is_async(opts: Any) -> bool:
    return opts is None or bool(opts.asyncOp)


def _scale(tensor: Tensor, factor: float | Tensor) -> Tensor:
    with torch.inference_mode():
        return tensor.mul_(factor.reshape(()) if isinstance(factor, Tensor) else factor)
