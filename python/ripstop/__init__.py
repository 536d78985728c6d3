"""ripstop for Python. `ripstop.torch` is its backend for `torch.distributed`."""
