"""A call in flight, as PyTorch sees it."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from .. import _native
from ._tensors import checked, contiguous

# How long an aborted call is given to let go of its tensors, in seconds.
_ABORT_TIME = 5.0
# How often the time limits of futures are looked at, in seconds.
_TICK = 0.1


class Work(dist.Work):  # type: ignore[misc, unused-ignore]
    """The native requests of one call, and the copies that must follow them."""

    _has_ended = False
    _error: Exception | None = None
    _source: int | None = None
    _future: Future[list[Tensor]] | None = None
    _promise: Future[_Outcome] | None = None

    def __init__(self, on: _native.Communicator, name: str, seconds: float, result: Sequence[Tensor]) -> None:
        super().__init__()
        self.requests: list[_native.Request] = []
        self._on, self._name, self._seconds, self._result = on, name, seconds, result
        self._copies: list[tuple[Tensor, Tensor]] = []
        self._lock = threading.RLock()

    def writable(self, tensor: Tensor) -> Tensor:
        """A contiguous tensor with these items, which ends up in `tensor`."""
        tensor = checked(tensor)
        staged = contiguous(tensor)
        if staged is not tensor:
            self._copies.append((tensor, staged))
        return staged

    def room_for(self, tensors: Sequence[Tensor]) -> Tensor:
        """A vector whose items end up in `tensors`, one after the other."""
        lengths = [tensor.numel() for tensor in tensors]
        room = torch.empty(sum(lengths), dtype=tensors[0].dtype, device="cpu")
        self._copies += zip(tensors, room.split(lengths))
        return room

    def start(self, is_async: bool) -> Work:
        """Waits for the requests, or tests each one, which lets it go on in the background."""
        if not is_async:
            self.wait()
        elif sum(not request.test() for request in self.requests) == 0:
            self._end()
        return self

    def wait(self, timeout: timedelta | None = None) -> bool:
        """With a `timeout` of its own, a wait that fails leaves the call running."""
        if not self._has_ended:
            seconds = timeout.total_seconds() if timeout else self._seconds
            if not self.ends_by(monotonic() + seconds):
                if timeout:
                    raise dist.DistBackendError(f"{self._name} has not ended within {seconds:g} s")
                self.time_out()
        if self._error:
            raise self._error
        return True

    def ends_by(self, deadline: float) -> bool:
        """Waits, and says whether the call has ended, well or badly."""
        try:
            has_ended = self._wait_until(deadline)
        except BaseException:
            self._abort(f"{self._name} was interrupted")
            raise
        if has_ended:
            self._end()
        return has_ended

    def is_completed(self) -> bool:
        if not self._has_ended and all(request.test() for request in self.requests):
            self._end()
        return self._has_ended

    def is_success(self) -> bool:
        return self.is_completed() and not self._error

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def result(self) -> list[Tensor]:
        self.wait()
        return list(self._result)

    def synchronize(self) -> None:
        """There are no streams on a CPU."""

    def source_rank(self) -> int:
        self.wait()
        if self._source is None:
            raise ValueError(f"{self._name} has no source rank")
        return self._source

    _source_rank = source_rank

    def get_future(self) -> Future[list[Tensor]]:
        with self._lock:
            if self._future is not None:
                return self._future
            # C++ would take an exception that was set for a value. It sees one that a callback raises.
            promise: Future[_Outcome] = Future()
            future = self._future = promise.then(_result_of)
            if self._has_ended:
                promise.set_result(self._outcome())
                return future
            self._promise = promise
        deadline = monotonic() + self._seconds
        if not _watcher.is_current():
            _watcher.watch(self, deadline)
        # A callback may be about to wait for the future, and no other thread would complete it.
        elif not self.ends_by(deadline):
            self.time_out()
        return future

    def time_out(self) -> None:
        self._abort(f"{self._name} timed out after {self._seconds:g} s, and its group is aborted")

    def _wait_until(self, deadline: float) -> bool:
        for request in self.requests:
            if not request.wait(deadline - monotonic()):
                return False
        return True

    def _abort(self, reason: str) -> None:
        """The ranks are out of step now, so this fails the group's calls on all of them."""
        self._error = dist.DistBackendError(reason)
        self._on.revoke()
        self._wait_until(monotonic() + _ABORT_TIME)
        self._end()

    def _end(self) -> None:
        with self._lock:
            if self._has_ended:
                return
            try:
                if not self._error:
                    self._collect()
            except Exception as error:  # noqa: BLE001 - Whoever waits raises it.
                self._error = error
            self._has_ended = True
            promise, self._promise = self._promise, None
        if promise is not None:
            promise.set_result(self._outcome())

    def _collect(self) -> None:
        for request in self.requests:
            self._source = request.outcome()
        if self._copies:
            # Whatever this thread's mode is, only this one may write to every kind of tensor.
            with torch.inference_mode():
                for tensor, staged in self._copies:
                    tensor.copy_(staged.view(tensor.shape))
            self._copies.clear()

    def _outcome(self) -> _Outcome:
        return _Outcome(list(self._result), self._error)


@dataclass
class _Outcome:
    tensors: list[Tensor]
    error: Exception | None


def _result_of(promise: Future[_Outcome]) -> list[Tensor]:
    outcome: _Outcome = promise.value()
    if outcome.error:
        raise outcome.error
    return outcome.tensors


class _Watcher:
    """The thread that completes futures, and so runs their callbacks."""

    def __init__(self) -> None:
        self._deadlines: dict[Work, float] = {}
        self._has_news = threading.Event()
        self._thread = threading.Thread(target=self._run, name="ripstop-watcher", daemon=True)
        self._starting = threading.Lock()
        self._is_stopped = False

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def watch(self, work: Work, deadline: float) -> None:
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
                atexit.register(self._stop)
        self._deadlines[work] = deadline
        self._has_news.set()
        # If it has just ended, the thread has missed that.
        work.is_completed()

    def _run(self) -> None:
        while self._has_news.wait() and not self._is_stopped:
            self._has_news.clear()
            while not self._is_stopped and self._look():
                _native.await_ending(_TICK)

    def _look(self) -> bool:
        """Ends what can end, and says whether anything is left."""
        for work, deadline in self._deadlines.copy().items():
            if work.is_completed():
                del self._deadlines[work]
            elif monotonic() > deadline:
                work.time_out()
        return bool(self._deadlines)

    def _stop(self) -> None:
        """Python would end the thread wherever it is, which PyTorch's C++ does not survive."""
        self._is_stopped = True
        self._has_news.set()
        self._thread.join(_ABORT_TIME)


_watcher = _Watcher()
