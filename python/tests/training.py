"""DDP and FSDP2 train a small transformer, beside Gloo. Rank 0 prints a hash of the results.

Usage: training.py FOLDER        as a rank of some launcher, with a folder that all ranks share
       training.py --fork N...   a job of its own for each number of ranks
"""

import hashlib
import sys

import torch
import torch.distributed as dist
from common import forked_job, raises, same, say
from torch import nn
from torch.distributed import checkpoint
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

WORDS, WIDTH, STEPS = 23, 32, 8


def transformer(seed):
    torch.manual_seed(seed)
    layers = [nn.TransformerEncoderLayer(WIDTH, 4, 64, dropout=0, batch_first=True) for _ in range(2)]
    return nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS))


def replicated(group):
    # The ranks start with other weights, and have several buckets in flight.
    return DistributedDataParallel(transformer(dist.get_rank()), process_group=group, bucket_cap_mb=0.01)


def sharded(group, seed=0, mesh=None, **options):
    model, mesh = transformer(seed), mesh or DeviceMesh.from_group(group, "cpu")
    for part in model[1], model[2], model:
        fully_shard(part, mesh=mesh, **options)
    return model


def load_batches():
    text = torch.randint(WORDS, (STEPS * 4 * dist.get_world_size(), 12), generator=torch.Generator().manual_seed(1))
    return list(DataLoader(text, 4, sampler=DistributedSampler(text), num_workers=2, worker_init_fn=try_a_call))


def try_a_call(_worker):
    with raises(RuntimeError, "a forked process.* cannot use its parent's groups"):
        dist.barrier()


def train(model, batches):
    """The model learns to add 1 to each word."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.3), []
    for words in batches:
        loss = nn.functional.cross_entropy(model(words).float().transpose(1, 2), (words + 1) % WORDS)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    assert losses[-1] < 0.7 * losses[0], losses
    return torch.stack(losses)


def train_unevenly(group):
    """DDP's other paths: sparse gradients, an unused parameter, and ranks that run out of data."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(WORDS, 4, sparse=True), nn.Linear(4, 1))
    model.unused = nn.Parameter(torch.ones(2))
    model = DistributedDataParallel(model, process_group=group, find_unused_parameters=True)
    dense = DistributedDataParallel(nn.Linear(4, 1), process_group=group)
    dense.register_comm_hook(group, fp16_compress_hook)
    optimizer = torch.optim.SGD([*model.parameters(), *dense.parameters()], lr=0.125)
    model(torch.tensor([0, dist.get_rank()])).sum().backward()
    with dense.join():
        for _ in range(1 + dist.get_rank()):
            dense(torch.ones(4)).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    return weights(model), weights(dense)


def weights(model):
    return torch.cat([getattr(part, "full_tensor", part.clone)().detach().flatten() for part in model.parameters()])


def be_a_rank(rank, folder):
    ours, gloo, size = dist.group.WORLD, dist.new_group(backend="gloo"), dist.get_world_size()
    batches, digest, worst = load_batches(), hashlib.sha256(), 0.0
    expected = train(replicated(gloo), batches)
    # In PyTorch 2.8, Gloo's reduce-scatter gives the sum where FSDP2 asks for the average.
    expected_of_shards = train(sharded(gloo), batches) if torch.__version__ >= (2, 15) else expected
    cases = [(replicated(ours), expected), (sharded(ours), expected_of_shards)]
    if size == 4:
        cases.append((sharded(None, mesh=init_device_mesh("cpu", (2, 2), mesh_dim_names=("copies", "shards"))), expected))
    for model, theirs in cases:
        losses = train(model, batches)
        torch.testing.assert_close(losses, theirs, rtol=1e-5, atol=0)
        worst = max(worst, float(((losses - theirs) / theirs).abs().max()))
        digest.update(losses.numpy().tobytes() + weights(model).numpy().tobytes())

    halves = sharded(ours, mp_policy=MixedPrecisionPolicy(torch.bfloat16))
    torch.testing.assert_close(train(halves, batches), expected, rtol=0.05, atol=0)
    checkpoint.save(halves.state_dict(), checkpoint_id=f"{folder}/now")
    checkpoint.async_save(halves.state_dict(), checkpoint_id=f"{folder}/later").result()
    for name in "now", "later":
        restored = sharded(ours, seed=1)
        checkpoint.load(restored.state_dict(), checkpoint_id=f"{folder}/{name}")
        same(weights(restored), weights(halves))
    torch.testing.assert_close(train_unevenly(ours), train_unevenly(gloo))

    dist.destroy_process_group()
    if rank == 0:
        say(f"{size} ranks trained to {digest.hexdigest()[:16]}, with losses within {worst:.1e} of Gloo's")


if sys.argv[1] == "--fork":
    import torch._dynamo  # The optimizer would import it in each rank.

    for size in map(int, sys.argv[2:]):
        assert forked_job(size, be_a_rank) == [0] * size
else:
    dist.init_process_group("ripstop")
    be_a_rank(dist.get_rank(), sys.argv[1])
