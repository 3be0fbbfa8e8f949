"""Giving each task, thread and pool job a strand of its own, by wrapping the functions that start them.

Context variables alone neither reach a new thread nor tell a task's children from its siblings.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ._flow import Flow

_flows = weakref.WeakSet[Flow]()


class _Branch:
    """Work that runs beside the code that started it. It has a strand in each log that follows spawning."""

    __slots__ = ("_strands", "is_awaited", "thread")

    def __init__(self, is_awaited: bool = False) -> None:
        self._strands = [(flow, flow.spawn(self._is_known_awaited)) for flow in list(_flows)]
        # Whether the branch's steps so far are causes of work that its parent starts from now on.
        self.is_awaited = is_awaited
        # For a pool's job, the thread that ran it. That thread ends when the pool is shut down.
        self.thread: threading.Thread | None = None

    def enter(self) -> "_Branch":
        """Makes the branch's strands the current ones in this context."""
        for flow, strand in self._strands:
            flow.switch(strand)
        return self

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function with the branch's strands as the current ones."""
        before = [(flow, flow.switch(strand)) for flow, strand in self._strands]
        try:
            return function(*args, **kwargs)
        finally:
            for flow, strand in before:
                flow.switch(strand)

    def run_job(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs the branch as a job in a pool's thread."""
        self.thread = threading.current_thread()
        for flow, strand in self._strands:
            flow.pool_job.strand = strand
        try:
            return self.call(function, *args, **kwargs)
        finally:
            for flow, _ in self._strands:
                flow.pool_job.strand = None
            self.end()

    def has_steps(self) -> bool:
        return any(strand.heads != strand.base or strand.news for _, strand in self._strands)

    def count_as_awaited_after_turn(self, loop: asyncio.AbstractEventLoop) -> None:
        """Makes the branch a sibling only of the work that starts before the event loop's next turn."""
        loop.call_soon(setattr, self, "is_awaited", True, context=contextvars.Context())

    def end(self, *_: object) -> None:
        strands, self._strands = self._strands, []
        for flow, strand in strands:
            flow.end(strand)

    def _is_known_awaited(self) -> bool:
        return self.is_awaited or self.thread is not None and not self.thread.is_alive()


def _create_task(original: Any, loop: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (context := kwargs.get("context")) is None:
        branch = _Branch()
        task = branch.call(original, loop, *args, **kwargs)
    else:
        try:
            branch = context.run(lambda: _Branch().enter())
        except RuntimeError:
            # The context is the running one, so the task shares its strand.
            return original(loop, *args, **kwargs)
        task = original(loop, *args, **kwargs)
    # An eager task has begun already.
    if branch.has_steps():
        branch.count_as_awaited_after_turn(loop)
    else:
        branch.is_awaited = True
    task.add_done_callback(branch.end, context=contextvars.Context())
    return task


def _submit(original: Any, pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    # Such a pool pickles its jobs for another interpreter, in which no log is open.
    if any(cls.__name__ == "InterpreterPoolExecutor" for cls in type(pool).__mro__):
        return original(pool, function, *args, **kwargs)
    branch = _Branch()
    future = original(pool, branch.run_job, function, *args, **kwargs)
    future._stepseal_branch = branch
    if loop := asyncio._get_running_loop():
        branch.count_as_awaited_after_turn(loop)
    return future


def _start_thread(original: Any, thread: Any) -> Any:
    # A pool's thread belongs to none of the callers whose jobs it runs.
    is_of_pool = getattr(getattr(thread, "_target", None), "__module__", None) == "concurrent.futures.thread"
    if is_of_pool or thread.ident is not None:
        return original(thread)
    branch = thread._stepseal_branch = _Branch()
    run = thread.run

    def run_as_branch() -> None:
        del thread.run
        try:
            branch.call(run)
        finally:
            branch.end()

    thread.run = run_as_branch
    return original(thread)


def _wait(original: Any, awaited: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(awaited, *args, **kwargs)
    finally:
        for one in awaited.futures if type(awaited) is _SEVERAL_FUTURES else [awaited]:
            if branch := getattr(one, "_stepseal_branch", None):
                branch.is_awaited = True


class _TrioInstrument:
    """Follows trio's tasks through its instrument API."""

    def __init__(self) -> None:
        self._branches: dict[Any, _Branch] = {}

    def task_spawned(self, task: Any) -> None:
        self._branches[task] = task.context.run(lambda: _Branch(is_awaited=True).enter())

    def task_exited(self, task: Any) -> None:
        if branch := self._branches.pop(task, None):
            branch.end()


_trio_instrument = _TrioInstrument()


def _start_trio_task(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    # An instrument can only be added once trio runs. Adding it again does nothing.
    sys.modules["trio"].lowlevel.add_instrument(_trio_instrument)
    return original(*args, **kwargs)


def _follow_greenlet(greenlet: Any) -> None:
    if _flows:
        branch = _Branch(is_awaited=True)
        greenlet.gr_context = greenlet.gr_context or contextvars.Context()
        greenlet.gr_context.run(branch.enter)
        greenlet.rawlink(branch.end)


def _wrap(cls: type, name: str, around: Callable[..., Any]) -> None:
    original = getattr(cls, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs) if _flows else original(*args, **kwargs)

    setattr(cls, name, wrapper)


# Programs import `wait` and `as_completed` by name, so those cannot be wrapped, but both use this class.
_SEVERAL_FUTURES = concurrent.futures._base._AcquireFutures


def _follow_threads(thread: type) -> None:
    _wrap(thread, "start", _start_thread)
    _wrap(thread, "join", _wait)
    _wrap(concurrent.futures.ThreadPoolExecutor, "submit", _submit)
    _wrap(concurrent.futures.Future, "result", _wait)
    _wrap(_SEVERAL_FUTURES, "__enter__", _wait)


# The libraries that are not followed yet: a module, a class in it, and what to do with that class.
_unfollowed: dict[str, tuple[str, Callable[[Any], object]]] = {
    "threading": ("Thread", _follow_threads),
    "asyncio": ("BaseEventLoop", lambda loop: _wrap(loop, "create_task", _create_task)),
    "uvloop": ("Loop", lambda loop: _wrap(loop, "create_task", _create_task)),
    "trio": ("Nursery", lambda nursery: _wrap(nursery, "start_soon", _start_trio_task)),
    "gevent": ("Greenlet", lambda greenlet: greenlet.add_spawn_callback(_follow_greenlet)),
}


def follow_spawning(flow: Flow) -> None:
    """Has a log's strands follow the concurrent work that the program starts."""
    _flows.add(flow)
    follow_new_libraries()


def follow_new_libraries() -> None:
    """Follows the libraries that the program has imported by now, if any log wants that. It imports none."""
    for module, (name, follow) in list(_unfollowed.items()) if _flows else ():
        # Another thread may be importing the module, or following it.
        with contextlib.suppress(KeyError):
            cls = vars(sys.modules[module])[name]
            del _unfollowed[module]
            follow(cls)
