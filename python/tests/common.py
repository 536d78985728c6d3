"""What the programs of these tests share. Importing PyTorch is slow, so each makes many checks."""

import contextlib
import os
import re
import sys
import tempfile
import time

import torch
import torch.distributed as dist

torch.set_num_threads(1)


@contextlib.contextmanager
def raises(kind, pattern, within=30):
    began = time.monotonic()
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error), re.DOTALL), f"{pattern!r} is not in: {error}"
        assert time.monotonic() - began < within, f"it took too long to raise: {error}"
    else:
        raise AssertionError(f"nothing raised {pattern!r}")


def same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def say(text):
    """In one write, so that ranks' lines do not mix."""
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


def forked_job(size, body, **options):
    """Runs `body(rank, folder)` in a new job of copies of this process. Gives their exit codes."""

    def be_a_rank(rank):
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(size))
        dist.init_process_group("ripstop", f"file://{folder}/store", rank=rank, world_size=size, **options)
        body(rank, folder)

    with tempfile.TemporaryDirectory() as folder:
        forks = torch.multiprocessing.get_context("fork")
        ranks = [forks.Process(target=be_a_rank, args=[rank]) for rank in range(size)]
        for rank in ranks:
            rank.start()
        for rank in ranks:
            rank.join()
        return [rank.exitcode for rank in ranks]
