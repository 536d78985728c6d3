"""Every call, on 2 or more ranks under any launcher. It never imports ripstop before joining."""

import ctypes
import functools
import gc
import os
import time
import warnings
import weakref
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from common import raises, same, say
from torch.distributed import ReduceOp

warnings.simplefilter("ignore", FutureWarning)
dist.init_process_group("ripstop")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
RANKS, LAST, NEXT, PREVIOUS = range(SIZE), SIZE - 1, (RANK + 1) % SIZE, (RANK - 1) % SIZE
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]


def of(rank, *shape, dtype=torch.float32):
    """Rank's data: numbers so small that any order of reducing them is exact."""
    shape = shape or (2, 3)
    return torch.randint(0, 4, shape, generator=torch.Generator().manual_seed(rank)).to(dtype)


def strided(tensor):
    """The same values, with gaps and in another order."""
    room = tensor.new_zeros(*reversed(tensor.shape), 2)[..., 0]
    return room.permute(*reversed(range(tensor.dim()))).copy_(tensor)


def each_way(check):
    """Runs `check(call, form)` with each way to wait, and each layout in memory."""

    def blocking(function, *arguments, **named):
        assert function(*arguments, **named) is None

    def waiting(function, *arguments, **named):
        work = function(*arguments, **named, async_op=True)
        assert work.wait() and work.is_completed()

    def by_future(function, *arguments, **named):
        function(*arguments, **named, async_op=True).get_future().wait()

    @functools.wraps(check)
    def run():
        for call in blocking, waiting, by_future:
            for form in torch.clone, strided:
                check(call, form)

    return run


def check_every_operation_on_every_dtype():
    arithmetic = {ReduceOp.SUM: torch.add, ReduceOp.PRODUCT: torch.mul}
    ordered = {**arithmetic, ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
    bitwise = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or, ReduceOp.BXOR: torch.bitwise_xor}
    cases = [(FLOATS, ordered), ([*INTEGERS, torch.bool], ordered | bitwise), ([torch.complex64], {ReduceOp.SUM: torch.add})]
    for dtypes, operations in cases:
        for dtype in dtypes:
            for op, combine in operations.items():
                data = of(RANK, 67, dtype=dtype)
                dist.all_reduce(data, op)
                same(data, functools.reduce(combine, [of(rank, 67, dtype=dtype) for rank in RANKS]))
    for dtype in FLOATS:
        total = sum(of(rank, dtype=dtype) for rank in RANKS)
        halved = [dist._make_nccl_premul_sum(half) for half in (0.5, torch.tensor([0.5], dtype=dtype))]
        for op, expected in (ReduceOp.AVG, total / SIZE), *((op, total / 2) for op in halved):
            data, at_root, every = of(RANK, dtype=dtype), of(RANK, dtype=dtype), of(RANK, dtype=dtype).repeat(SIZE, 1)
            dist.all_reduce(data, op)
            same(data, expected)
            dist.reduce(at_root, LAST, op)
            same(at_root, expected if RANK == LAST else of(RANK, dtype=dtype))
            dist.reduce_scatter_tensor(data.zero_(), every, op)
            same([data, every], [expected, of(RANK, dtype=dtype).repeat(SIZE, 1)])


@each_way
def check_reductions(call, form):
    for shape in (2, 3), (0,), (300, 500):
        data, total = form(of(RANK, *shape)), sum(of(rank, *shape) for rank in RANKS)
        call(dist.all_reduce, data)
        same(data, total)
        data = form(of(RANK, *shape))
        call(dist.reduce, data, LAST)
        same(data, total if RANK == LAST else of(RANK, *shape))
    mine = form(torch.zeros(2, 3))
    call(dist.reduce_scatter_tensor, mine, form(of(RANK, 2 * SIZE, 3)))
    same(mine, sum(of(rank, 2 * SIZE, 3) for rank in RANKS).chunk(SIZE)[RANK])
    for rows in [2] * SIZE, list(RANKS):
        mine = form(torch.zeros(rows[RANK], 3))
        call(dist.reduce_scatter, mine, [form(of(RANK + to, rows[to], 3)) for to in RANKS])
        same(mine, sum(of(rank + RANK, rows[RANK], 3) for rank in RANKS))


@each_way
def check_moving_data(call, form):
    call(dist.barrier)
    for dtype in torch.bool, torch.bfloat16, torch.int64:
        everyones = [of(rank, dtype=dtype) for rank in RANKS]
        data = form(everyones[RANK])
        call(dist.broadcast, data, LAST)
        same(data, everyones[LAST])
        every = form(torch.zeros(2 * SIZE, 3, dtype=dtype))
        call(dist.all_gather_into_tensor, every, form(everyones[RANK]))
        same(every, torch.cat(everyones))
        parts = [form(torch.zeros_like(data)) for _ in RANKS] if RANK == LAST else None
        call(dist.gather, form(everyones[RANK]), parts, LAST)
        same(parts, everyones if RANK == LAST else None)
        call(dist.scatter, data, parts, LAST)
        same(data, everyones[RANK])
    for rows in [2] * SIZE, list(RANKS):
        parts = [form(torch.zeros(count, 3)) for count in rows]
        call(dist.all_gather, parts, form(of(RANK, rows[RANK], 3)))
        same(parts, [of(rank, rows[rank], 3) for rank in RANKS])

    sent, expected = [of(RANK + 9 * to, to, 3) for to in RANKS], [of(by + 9 * RANK, RANK, 3) for by in RANKS]
    parts, every = [form(torch.zeros(RANK, 3)) for _ in RANKS], form(torch.zeros(RANK * SIZE, 3))
    call(dist.all_to_all, parts, [form(part) for part in sent])
    call(dist.all_to_all_single, every, form(torch.cat(sent)), [RANK] * SIZE if RANK % 2 else None, list(RANKS))
    same([parts, every], [expected, torch.cat(expected)])


def check_tensors_that_overlap_or_are_special():
    every = torch.zeros(SIZE, 3)
    dist.all_gather_into_tensor(every, every[RANK : RANK + 1].fill_(RANK))
    same(every[:, 0], torch.arange(SIZE).float())
    dist.all_to_all_single(every, every)
    same(every, torch.full((SIZE, 3), float(RANK)))
    dist.reduce_scatter_tensor(every[LAST], every.view(-1))
    same(every[LAST], torch.full((3,), float(sum(RANKS))))

    weight = torch.nn.Parameter(strided(of(RANK)))
    dist.broadcast(weight, 0)
    same(weight.detach(), of(0))
    with torch.inference_mode():
        data = strided(of(RANK))
        dist.broadcast(data, 0, async_op=True).get_future().wait()
    same(data, of(0))
    data = torch.tensor([1j * (RANK + 1)])
    dist.group.WORLD.allreduce([data.conj()]).wait()
    same(data, torch.tensor([1j * (sum(RANKS) + SIZE)]))
    data = of(RANK).to(torch.float8_e4m3fn)
    dist.broadcast(data, LAST)
    same(data.float(), of(LAST))
    scalar = torch.tensor(1) if RANK else torch.ones(1, 1, dtype=torch.int64)
    dist.all_reduce(scalar)
    assert scalar.item() == SIZE
    sparse = (of(RANK, 5, 3) * (RANK > 0)).to_sparse(1)
    dist.all_reduce(sparse)
    same(sparse.to_dense(), sum(of(rank, 5, 3) for rank in RANKS[1:]))


def check_coalesced_functional_and_object_calls():
    pair = [of(RANK), of(RANK, 5)]
    lists = [[torch.zeros(2, 3), torch.zeros(5)] for _ in RANKS]
    dist.all_gather_coalesced(lists, pair)
    same(lists, [[of(rank), of(rank, 5)] for rank in RANKS])
    totals = [sum(parts) for parts in zip(*lists)]
    same(dist.all_reduce_coalesced(pair, async_op=True).wait(), totals)

    world = dist.group.WORLD
    same(functional.all_reduce(of(RANK), "avg", world) + 0, totals[0] / SIZE)
    every = functional.all_gather_tensor(of(RANK), 0, world)
    dist.broadcast(every, 0)
    same(functional.reduce_scatter_tensor(every, "sum", 0, world) + 0, of(RANK) * SIZE)
    same(functional.all_to_all_single(every, None, None, world) + 0, of(RANK).repeat(SIZE, 1))
    same(functional.broadcast(of(RANK), LAST, world) + 0, of(LAST))

    names, word = [None] * SIZE, [{"from": RANK}]
    dist.all_gather_object(names, "x" * RANK)
    dist.broadcast_object_list(word, LAST)
    assert (names, word) == (["x" * rank for rank in RANKS], [{"from": LAST}])
    dist.scatter_object_list(word, names, 0)
    assert word == ["x" * RANK]


def check_messages():
    for form in torch.clone, strided:
        for shape in (2, 3), (700, 500):
            data = form(torch.zeros(shape))
            sending = dist.isend(form(of(RANK, *shape)), NEXT, tag=3)
            assert dist.recv(data, tag=3) == PREVIOUS and sending.wait()
            same(data, of(PREVIOUS, *shape))
            # A send whose work is dropped still arrives.
            dist.isend(form(of(RANK + 1, *shape)), NEXT)
            dist.barrier()
            dist.recv(data, PREVIOUS)
            same(data, of(PREVIOUS + 1, *shape))
    data = torch.zeros(2, 3)
    for work in dist.batch_isend_irecv([dist.P2POp(dist.irecv, data, NEXT), dist.P2POp(dist.isend, of(RANK), PREVIOUS)]):
        work.wait()
    same(data, of(NEXT))


def check_work_ends_while_python_holds_its_lock():
    """Rank 0 starts, and then reads a pipe without releasing the GIL until the last rank is done."""
    path = [f"/tmp/ripstop-test-{os.urandom(8).hex()}"]
    dist.broadcast_object_list(path, 0)
    if RANK == 0:
        os.mkfifo(path[0])
    dist.barrier()
    pipe, data = os.open(path[0], os.O_RDWR), torch.ones(4 << 20)
    if RANK == 0:
        work = dist.all_reduce(data, async_op=True)
        future = work.get_future()
        assert not (work.is_completed() or future.done())
        dist.send(torch.zeros(1), LAST)
        assert ctypes.PyDLL(None).read(pipe, ctypes.create_string_buffer(1), 1) == 1
        while not future.done():
            pass
    elif RANK == LAST:
        dist.recv(torch.zeros(1), 0)
        ctypes.CDLL(None).usleep(200_000)
        dist.all_reduce(data)
        os.write(pipe, b"!")
        os.unlink(path[0])
    else:
        dist.all_reduce(data)
    os.close(pipe)
    same(data, torch.full_like(data, SIZE))


def check_futures_chain_and_end_in_any_order():
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    letter = dist.irecv(torch.zeros(1), PREVIOUS)
    late = letter.get_future()
    for _ in range(20):
        chained = dist.all_reduce(torch.ones(9999), async_op=True).get_future().then(again)
        same(chained.wait(), torch.full((9999,), float(SIZE**2)))
    with raises(dist.DistBackendError, "recv has not ended within 0.01 s"):
        letter.wait(timedelta(milliseconds=10))
    dist.barrier()
    dist.send(torch.ones(1), NEXT)
    same(late.wait(), [torch.ones(1)])


def check_tensors_are_let_go_of():
    gc.disable()
    for finish in lambda work: work.wait(), lambda work: work.get_future().wait():
        data = torch.ones(1 << 16)
        finish(dist.all_reduce(data, async_op=True))
        alive, deadline = weakref.ref(data), time.monotonic() + 30
        del data
        while alive() is not None:
            assert time.monotonic() < deadline, "the tensor is still held"
            time.sleep(0.01)
    gc.enable()


def check_bad_arguments_are_refused_and_harm_nothing():
    from torch._subclasses import FakeTensorMode

    data, world = of(RANK), dist.group.WORLD
    with FakeTensorMode():
        on_a_gpu = torch.empty(3, device="cuda:0")
    with raises(ValueError, "only CPU tensors, and this one is on cuda:0"):
        dist.all_reduce(on_a_gpu)
    with raises(TypeError, "ReduceOp.AVG is not defined for torch.int64"):
        dist.all_reduce(data.long(), ReduceOp.AVG)
    with raises(TypeError, "ReduceOp.BAND is not defined for torch.float32"):
        dist.all_reduce(data, ReduceOp.BAND)
    with raises(TypeError, "cannot mix Float32 and Float64"):
        dist.all_gather_into_tensor(torch.zeros(6 * SIZE).double(), data)
    with raises(ValueError, "do not make"):
        dist.all_gather_into_tensor(torch.zeros(6 * SIZE + 1), data)
    for wrong in 5, 7:
        with raises(dist.DistBackendError, "block for itself is 24 bytes"):
            dist.all_gather_into_tensor(torch.zeros(wrong * SIZE), data)
        with raises(dist.DistBackendError, "block for itself is 24 bytes"):
            dist.all_gather([torch.zeros(wrong + 2 * rank) for rank in RANKS], data)
    with raises(ValueError, "cannot be split"):
        dist.all_to_all_single(torch.zeros(SIZE + 1), torch.zeros(SIZE + 1))
    with raises(ValueError, "the list has 1 tensors"):
        dist.all_gather([data.clone()], data)
    with raises(ValueError, "rank 99"):
        world.send([data], 99, 0)
    with raises(ValueError, "only dense tensors"):
        dist.broadcast(data.to_sparse(), 0)
    dist.all_reduce(data)
    same(data, sum(of(rank) for rank in RANKS))


def check_groups_meshes_and_reproducible_mode():
    from ripstop.torch import Options
    from torch.distributed.device_mesh import init_device_mesh

    for backend in None, "gloo":
        ends, data = dist.new_group([0, LAST], backend=backend), of(RANK)
        if RANK in (0, LAST):
            dist.all_reduce(data, group=ends)
            same(data, of(0) + of(LAST))
            dist.destroy_process_group(ends)
    mesh = init_device_mesh("cpu", (SIZE, 1), mesh_dim_names=("rows", "columns"))
    for name, size in ("rows", SIZE), ("columns", 1):
        count = torch.ones(1)
        dist.all_reduce(count, group=mesh.get_group(name))
        assert count.item() == size and mesh.get_group(name).name() == "ripstop"

    def tree(parts):
        half = 1 << (len(parts) - 1).bit_length() >> 1
        return tree(parts[:half]) + tree(parts[half:]) if half else parts[0]

    fixed = dist.new_group(pg_options=Options(reproducible=True))
    noise = [torch.randn(1 << 19, generator=torch.Generator().manual_seed(rank)) for rank in RANKS]
    data = noise[RANK].clone()
    dist.all_reduce(data, group=fixed)
    same(data, tree(noise))
    with raises(dist.DistBackendError, "reproducibility differ"):
        dist.all_reduce(data, group=dist.new_group(pg_options=Options(reproducible=RANK == 0)))


def check_mistakes_name_the_ranks_and_both_calls():
    others = "rank 1" if SIZE == 2 else f"ranks 1-{LAST}"

    def mistake(first, rest, words_of_first, words_of_rest):
        group = dist.new_group()
        with raises(RuntimeError, rf"mismatch in collective 1 on group.*rank 0 called {words_of_first}; {others} called {words_of_rest}"):
            (rest if RANK else first)(group)
        with raises(dist.DistBackendError, "mismatch"):
            dist.barrier(group)

    def reducing(*shape, op=ReduceOp.SUM, dtype=torch.float32):
        return lambda group: dist.all_reduce(torch.ones(shape, dtype=dtype), op, group)

    def by_future(group):
        dist.all_reduce(torch.ones(7), group=group, async_op=True).get_future().wait()

    usual = r"all_reduce\(6 x f32, SUM\)"
    mistake(dist.barrier, reducing(6), "barrier", usual + r".*is at \S*calls.py:\d+")
    mistake(by_future, reducing(6), r"all_reduce\(7 x f32, SUM\)", usual)
    mistake(reducing(3, 2), reducing(2, 3), r".*of shape \[3, 2\], SUM\)", r".*of shape \[2, 3\]")
    mistake(reducing(6, dtype=torch.int32), reducing(6), r"all_reduce\(6 x i32, SUM\)", usual)
    mistake(reducing(6, op=ReduceOp.AVG), reducing(6), ".*to be averaged, SUM.", usual)


def check_a_destroyed_group_can_be_made_again():
    path = [f"/tmp/ripstop-test-{os.urandom(8).hex()}"]
    dist.broadcast_object_list(path, 0)
    store = dist.FileStore(path[0], SIZE)
    # In one store: with the ranks reversed, with one fewer, and as at first.
    for rank, size in (LAST - RANK, SIZE), (RANK, LAST), (RANK, SIZE), (RANK, SIZE):
        if dist.is_initialized():
            dist.destroy_process_group()
        if rank < size:
            dist.init_process_group("ripstop", store=store, rank=rank, world_size=size)
            ranks = torch.zeros(size, dtype=torch.int64)
            dist.all_gather_into_tensor(ranks, torch.tensor([rank]), dist.new_group())
            same(ranks, torch.arange(size))
    if "RIPSTOP_JOB_RANK" in os.environ:
        dist.destroy_process_group()
        dist.init_process_group("ripstop")
        dist.barrier()


for name, check in list(globals().items()):
    if name.startswith("check_"):
        check()
dist.destroy_process_group()
say(f"rank {RANK} passed")
