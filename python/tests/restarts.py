"""Under `torchrun --max-restarts 1`: a rank dies in the first attempt, and the second succeeds."""

import os
import signal

import torch
import torch.distributed as dist
from common import say

dist.init_process_group("ripstop")
attempt, count = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), torch.ones(1)
dist.barrier()
if attempt == 0 and dist.get_rank() == 1:
    os.kill(os.getpid(), signal.SIGKILL)
dist.all_reduce(count)
say(f"attempt {attempt} counted {count.item():g}")
