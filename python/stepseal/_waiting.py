"""Waiting for the log, by blocking or under an event loop, with one implementation of each operation.

An operation is a generator, called `Work`, that yields each job that blocks. The caller's choice of
`blocking` or `awaiting` decides how those jobs are done.
"""

from __future__ import annotations

import asyncio
import contextvars
import dataclasses
import sys
import weakref
from collections.abc import Callable, Generator
from typing import Any, Generic, TypeVar

from ._native import Commit, Draft, Handle, Wakeup

T = TypeVar("T")


class Write:
    """The job of committing steps."""

    __slots__ = ("_commit", "_drafts", "_handle")

    def __init__(self, handle: Handle, drafts: list[Draft]) -> None:
        self._handle = handle
        self._drafts = drafts
        self._commit: Commit | None = None

    def submit(self) -> Commit:
        """Queues the steps, unless they are queued already. Steps that are written later come after them."""
        self._commit = self._commit or self._handle.submit(self._drafts)
        return self._commit

    def __call__(self) -> None:
        if self._commit:
            self._commit.wait()
        else:
            self._handle.commit(self._drafts)


@dataclasses.dataclass(frozen=True)
class Body:
    """The point at which a block's body runs. The work is then sent the body's exception, or None."""

    # What `as` binds.
    value: Any = None


Work = Generator[Callable[[], Any] | Body, Any, T]


def blocking(work: Work[T], given: Any = None) -> T:
    """Does some work, up to its end or its `Body`, and blocks for each of its jobs."""
    resume: Callable[[Any], Any] = work.send
    while True:
        try:
            job = resume(given)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if type(job) is Body:
            return job.value  # type: ignore[no-any-return]
        try:
            resume, given = work.send, job()
        except BaseException as error:
            resume, given = work.throw, error


async def awaiting(work: Work[T], given: Any = None) -> T:
    """Does some work, up to its end or its `Body`, and lets the event loop run during each of its jobs."""
    resume: Callable[[Any], Any] = work.send
    while True:
        try:
            job = resume(given)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if type(job) is Body:
            return job.value  # type: ignore[no-any-return]
        try:
            if type(job) is Write and (loop := asyncio._get_running_loop()):
                await _committed(job.submit(), loop)
                resume, given = work.send, None
            else:
                resume, given = work.send, await _in_thread(job)
        except BaseException as error:
            resume, given = work.throw, error


async def _committed(commit: Commit, loop: asyncio.AbstractEventLoop) -> None:
    """Waits for a commit to end, even if cancelled, since the caller must know whether it was made."""
    cancellation = None
    while True:
        try:
            await _waiter_of(loop).watch(commit, loop)
            break
        except asyncio.CancelledError as error:
            cancellation = cancellation or error
            if _waiter_of(loop).has_ended(commit):
                break
    commit.wait()
    if cancellation:
        raise cancellation


async def _in_thread(job: Callable[[], T]) -> T:
    if asyncio._get_running_loop():
        return await asyncio.to_thread(job)
    if trio := running_trio():
        if type(job) is Write:
            job.submit()
        with trio.CancelScope(shield=True):
            return await trio.to_thread.run_sync(job)  # type: ignore[no-any-return]
    return job()


def running_trio() -> Any:
    """Returns the module `trio` if this code runs in one of its tasks, and otherwise None."""
    trio = sys.modules.get("trio")
    try:
        return trio if trio and trio.lowlevel.current_task() else None
    except RuntimeError:
        return None


def may_await(error: BaseException | None) -> bool:
    """Returns whether a coroutine that is ending with this exception may still await."""
    return not isinstance(error, (GeneratorExit, KeyboardInterrupt, SystemExit))


class _Waiter:
    """The commits that one event loop is waiting for. All that share a sync end in one turn of the loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._wakeup = Wakeup()
        self._watched: dict[Commit, asyncio.Future[None]] = {}
        contextvars.Context().run(loop.add_reader, self._wakeup.fileno(), self._wake)

    def has_ended(self, commit: Commit) -> bool:
        return commit.has_ended(self._wakeup)

    def watch(self, commit: Commit, loop: asyncio.AbstractEventLoop) -> asyncio.Future[None]:
        """Returns a future that is done once the commit has ended."""
        ended = loop.create_future()
        if self.has_ended(commit):
            loop.call_soon(_settle, ended)
        else:
            self._watched[commit] = ended
        return ended

    def _wake(self) -> None:
        self._wakeup.clear()
        for commit in list(filter(self.has_ended, self._watched)):
            _settle(self._watched.pop(commit))


def _settle(ended: asyncio.Future[None]) -> None:
    if not ended.done():
        ended.set_result(None)


_waiters = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Waiter]()


def _waiter_of(loop: asyncio.AbstractEventLoop) -> _Waiter:
    if (waiter := _waiters.get(loop)) is None:
        waiter = _waiters[loop] = _Waiter(loop)
    return waiter


class Block(Generic[T]):
    """A context manager for `with`, or for `async with`, which does not block the event loop."""

    def __init__(self, work: Work[Any]) -> None:
        self._work = work

    def __enter__(self) -> T:
        return blocking(self._work)  # type: ignore[no-any-return]

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        blocking(self._work, error)

    async def __aenter__(self) -> T:
        return await awaiting(self._work)  # type: ignore[no-any-return]

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if may_await(error):
            await awaiting(self._work, error)
        else:
            blocking(self._work, error)
