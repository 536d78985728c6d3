"""ripstop as a backend of `torch.distributed`: `init_process_group("ripstop")`."""

import torch

from .._plugin import register
from ._group import Options

__all__ = ["Options"]

if torch.__version__ < (2, 8):
    raise ImportError(f"ripstop needs PyTorch 2.8 or later, and this is {torch.__version__}")
register()
