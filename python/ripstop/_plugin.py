"""What PyTorch's entry points call. Every `import torch` runs it, so it loads nothing else."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import parse_qsl, urlparse


def register() -> None:
    """Makes "ripstop" the name of a backend, and lets `env://` ask an MPI launcher."""
    import torch.distributed as dist

    if not dist.is_available() or hasattr(dist.Backend, "RIPSTOP"):
        return
    dist.Backend.register_backend("ripstop", _create_group, extended_api=True, devices=["cpu"])
    # PyTorch's flight recorder can only watch a C++ backend, and fails on any other.
    getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add("ripstop")

    # PyTorch has no public way to extend a scheme, and `import torch` must work without this one.
    try:
        from torch.distributed.rendezvous import _rendezvous_handlers as handlers

        from_environment: Callable[..., Iterator[Any]] = handlers["env"]
    except (ImportError, KeyError):
        return

    def rendezvous(url: str, **options: Any) -> Iterator[Any]:
        given = dict(parse_qsl(urlparse(url).query))
        if not (os.getenv("MASTER_ADDR") and ("rank" in given or os.getenv("RANK"))):
            from . import _native

            if _native.has_launcher():
                from .torch._launcher import meet

                return iter([meet(given, options.get("timeout", dist.default_pg_timeout))])
        return from_environment(url, **options)

    handlers["env"] = rendezvous


def _create_group(description: Any, options: Any) -> Any:
    from .torch._group import ProcessGroup

    return ProcessGroup(description, options)
