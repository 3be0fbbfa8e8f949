"""Following causes through a program.

Each task, thread and enclosing step is a *strand*, whose *heads* are the causes of its next step. A new
strand starts with the heads of the one that spawned it, and gives its own back when it ends.
"""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import contextlib
import contextvars
import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ._native import Draft, InputError

if TYPE_CHECKING:
    from ._replay import Replay

# Ids or keys.
Heads = tuple[str, ...]
_MOST_PARENTS = 65_535


class Receipt:
    """A step is on the disk. In a transaction, that is known only once the transaction has ended."""

    __slots__ = ("_answer",)

    def __init__(self, answer: tuple[int, str, bool] | None = None) -> None:
        self._answer = answer

    def _answered(self) -> tuple[int, str, bool]:
        if self._answer is None:
            raise InputError("the step is in a transaction that has not been committed")
        return self._answer

    @property
    def index(self) -> int:
        """Its place in the log."""
        return self._answered()[0]

    @property
    def id(self) -> str:
        """Its hash."""
        return self._answered()[1]

    @property
    def duplicate(self) -> bool:
        """Whether it was there already, so that nothing was added."""
        return self._answered()[2]

    def __repr__(self) -> str:
        return "Receipt(pending)" if self._answer is None else f"Receipt(@{self.index}, {self.id})"


@dataclasses.dataclass
class Transaction:
    steps: list[tuple[Draft, Receipt, str]] = dataclasses.field(default_factory=list)
    is_open: bool = True


@dataclasses.dataclass(frozen=True, slots=True)
class Scope:
    """What the blocks around a step say of it."""

    run: str = "main"
    agent: str | None = None
    is_named: bool = False
    transaction: Transaction | None = None
    replay: Replay | None = None
    is_reflecting: bool = False


class Strand:
    __slots__ = (
        "base",
        "ended",
        "heads",
        "owner",
        "parent",
        "recorded_within",
        "scope",
        "successor",
        "within",
    )

    def __init__(self, scope: Scope, heads: Heads, parent: Strand | None, owner: object) -> None:
        self.scope, self.heads, self.base, self.parent, self.owner = scope, heads, heads, parent, owner
        # The key of the enclosing step, and that of the recorded step which that stands for.
        self.within: str | None = parent.within if parent else None
        self.recorded_within: str | None = parent.recorded_within if parent else None
        # Strands that it spawned and that have ended, each with whether it is known to have been waited for.
        self.ended: collections.deque[tuple[Strand, Callable[[], bool]]] | None = None
        # Where those report once this has ended.
        self.successor: Strand | None = None

    def advance(self, base: Heads, heads: Heads) -> None:
        """Takes on heads that descend from `base`."""
        if self.heads == base:
            self.heads = heads
        elif heads != base:
            gone = {*base, *heads}
            self.heads = (*(head for head in self.heads if head not in gone), *heads)[-_MOST_PARENTS:]


class Flow:
    """The strands of one log."""

    def __init__(self, heads: Heads) -> None:
        self._current = contextvars.ContextVar[Strand | None]("stepseal_strand", default=None)
        self._spawned = weakref.WeakKeyDictionary[Any, Strand]()
        self._root = self._spawned[_owner()] = Strand(Scope(), heads, None, None)
        # A generator may be closed by the garbage collector, at any point.
        self.lock = threading.RLock()
        _follow_spawning()
        _flows.add(self)

    def current(self) -> Strand:
        strand, owner = self._current.get(), _owner()
        if strand is not None and strand.owner is owner:
            return strand
        # Without one, something that is not followed made the task or thread, or it is older than the log.
        own = self._spawned.get(owner) or self.spawn(strand or self._root, owner)
        own.owner = owner
        self._current.set(own)
        return own

    def after_fork(self) -> None:
        """Another thread may have held the lock. The parent's open transaction is the parent's to commit."""
        self.lock = threading.RLock()
        if transaction := self.current().scope.transaction:
            transaction.is_open, transaction.steps = False, []
            outer: Strand | None = self.current()
            while outer and outer.scope.transaction:
                outer = outer.parent
            self.current().heads = outer.heads if outer else ()

    def causes(self, strand: Strand, only_awaited: bool = False) -> Heads:
        """The strand's heads, with those of the strands that it spawned and that have ended."""
        if strand.ended:
            with self.lock:
                ended, strand.ended = strand.ended, None
                joined = [child for child, is_awaited in ended if not only_awaited or is_awaited()]
                if len(joined) < len(ended):
                    left = set(joined)
                    strand.ended = collections.deque(
                        (one for one in ended if one[0] not in left), _MOST_PARENTS
                    )
                gone = {head for child in joined for head in child.base}
                heads = dict.fromkeys((*strand.heads, *(head for child in joined for head in child.heads)))
                strand.heads = tuple(head for head in heads if head not in gone)[-_MOST_PARENTS:]
        return strand.heads

    def spawn(self, parent: Strand, owner: object) -> Strand:
        """A strand for a task, thread or job."""
        # A job that ends before the next is handed out is still its sibling.
        child = Strand(parent.scope, self.causes(parent, True), parent, None)
        self._spawned[owner] = child
        if isinstance(owner, asyncio.Task):
            owner.add_done_callback(lambda _: self.end(child, lambda: True), context=contextvars.Context())
        return child

    def end(self, child: Strand, is_awaited: Callable[[], bool]) -> None:
        with self.lock:
            child.successor, child.owner, parent = child.parent, None, child.parent
            while parent and parent.successor:
                parent = parent.successor
            if parent and self.causes(child) != child.base:
                parent.ended = parent.ended or collections.deque(maxlen=_MOST_PARENTS)
                parent.ended.append((child, is_awaited))

    def enter(self, strand: Strand) -> Strand | None:
        """Makes it the current one, and gives that which was."""
        strand.owner, outer = _owner(), self._current.get()
        self._current.set(strand)
        return outer

    def leave(self, outer: Strand | None) -> None:
        # A token would not do, since a generator may go on in another context.
        self._current.set(outer)

    @contextlib.contextmanager
    def block(self, scope: Scope, heads: Heads, *, is_cause: bool) -> Iterator[Strand]:
        """A strand for a `with` block. If it `is_cause`, what follows the block descends from its steps."""
        outer = self.current()
        inner = Strand(scope, heads, outer, None)
        before = self.enter(inner)
        try:
            yield inner
        finally:
            self.leave(before)
            if is_cause:
                self.close(inner, self.causes(inner))

    def close(self, inner: Strand, heads: Heads) -> None:
        """Ends a strand that its parent was waiting for."""
        with self.lock:
            inner.successor, inner.owner = inner.parent, None
            if inner.parent:
                inner.parent.advance(inner.base, heads)


_flows = weakref.WeakSet[Flow]()
_thread = threading.local()


def _owner() -> object:
    """The task that is running, or else the thread's job, or else the thread."""
    loop = asyncio._get_running_loop()
    return loop and asyncio.current_task(loop) or getattr(_thread, "job", None) or threading.current_thread()


class _Job:
    """Something that another thread is to run, as a strand of each log."""

    def __init__(self) -> None:
        self.is_awaited = False
        self.strands = [(flow, flow.spawn(flow.current(), self)) for flow in list(_flows)]

    def run(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        outer, _thread.job = getattr(_thread, "job", None), self
        try:
            return work(*args, **kwargs)
        finally:
            _thread.job = outer
            for flow, strand in self.strands:
                flow.end(strand, lambda: self.is_awaited)
            self.strands = []


@functools.cache
def _follow_spawning() -> None:
    """Wraps the three ways in which Python starts concurrent work, and the two in which it waits for threads.

    Context variables alone neither reach a pool's threads nor tell a task's children from its siblings.
    """
    pool, loop, thread = concurrent.futures.ThreadPoolExecutor, asyncio.BaseEventLoop, threading.Thread

    def create_task(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        parents = [(flow, flow.current()) for flow in list(_flows)]
        task = original(*args, **kwargs)
        for flow, parent in parents:
            # An eager task has begun already.
            if task not in flow._spawned:
                flow.spawn(parent, task)
        return task

    def submit(original: Any, executor: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        job = _Job()
        future = original(executor, job.run, work, *args, **kwargs)
        future._stepseal_job = job
        return future

    def start(original: Any, started: Any) -> Any:
        started._stepseal_job, run = _Job(), started.run

        def run_as_job() -> None:
            del started.run
            started._stepseal_job.run(run)

        started.run = run_as_job
        return original(started)

    def wait(original: Any, awaited: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(awaited, *args, **kwargs)
        finally:
            if job := getattr(awaited, "_stepseal_job", None):
                job.is_awaited = True

    _wrap(loop, "create_task", create_task)
    _wrap(pool, "submit", submit)
    _wrap(thread, "start", start)
    _wrap(concurrent.futures.Future, "result", wait)
    _wrap(thread, "join", wait)


def _wrap(cls: type, name: str, around: Callable[..., Any]) -> None:
    original = getattr(cls, name)
    setattr(cls, name, functools.wraps(original)(lambda *args, **kwargs: around(original, *args, **kwargs)))
