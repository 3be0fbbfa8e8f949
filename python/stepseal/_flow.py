"""Finding the strand that the running code belongs to.

A context variable holds the strand, so code that runs in a copy of its caller's context shares the caller's
strand, and with it the run. Giving concurrent work strands of its own only makes the causes more exact.
"""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

from ._keys import Keys
from ._native import ReplayError
from ._scope import MAX_PARENTS, Scope, Strand
from ._transaction import Heads

_MAX_CHECKED = 256


class _PoolJob(threading.local):
    strand: Strand | None = None


class Flow:
    """The strands of one log, which all the `Log` objects that a process has for it share."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self._root = Strand(Scope(keys.process), (), None)
        self._current = contextvars.ContextVar("stepseal_strand", default=self._root)
        # The lock is reentrant, since the garbage collector may close a generator at any point.
        self.lock = threading.RLock()
        self.pool_job = _PoolJob()
        # The blocks that are open in generators. Python lets their context leak to whoever asks for an item.
        self._in_generators: dict[FrameType, Strand] = {}
        # A hook that returns the strand of the step that a framework, such as LangChain, is running.
        self.find_enclosing: Callable[[], Strand | None] | None = None
        # The strands of the replays that are under way.
        self.replays: list[Strand] = []

    def start_from(self, heads: Heads) -> None:
        """Sets the causes of the next step that is outside any block."""
        self._root.heads = heads

    def current(self) -> Strand:
        """Returns the strand of a step that begins now."""
        strand = self.in_context()
        if not self.replays or (block := strand.scope.block) and (block.is_open or not strand.scope.replay):
            return strand
        # A worker that started before a replay joins it, so that its calls do not really run again.
        replay = self.replays[-1]
        if not all(replay.is_inside(other) for other in self.replays):
            raise ReplayError("several replays are under way, and this thread or task is in none of them")
        return Strand(replay.scope, (), replay)

    def in_context(self) -> Strand:
        """Returns the strand that the running code's context leads to, whatever replays are under way."""
        strand = self._current.get()
        # A pool's job may run in a copy of the context from which it was submitted.
        if (job := self.pool_job.strand) and job.parent is strand:
            strand = job
        if self._in_generators or self.find_enclosing:
            for enclosing in (self._in_running_generator(), self.find_enclosing and self.find_enclosing()):
                if enclosing and not strand.is_inside(enclosing):
                    strand = enclosing
        return _still_open(strand)

    def _in_running_generator(self) -> Strand | None:
        frame = sys._getframe() if self._in_generators else None
        while frame and frame not in self._in_generators:
            frame = frame.f_back
        return self._in_generators.get(frame) if frame else None

    def around_block(self, *, joins_replay: bool = True) -> Strand:
        """Returns the strand that encloses a new block.

        A block in one generator is not inside the blocks of another generator that is suspended.
        """
        strand = self.current() if joins_replay else self.in_context()
        if self._in_generators and _opening_generator():
            running = self._in_running_generator()
            while strand is not running and strand.parent and strand in self._in_generators.values():
                strand = strand.parent
        return strand

    def after_fork(self) -> None:
        """Resets the flow in a forked child.

        The locks are replaced, since another thread may have held one. Open transactions are dropped, since
        they are the parent's to commit. A pool's worker leaves the block that happened to start it.
        """
        self.lock = threading.RLock()
        self.keys = Keys()
        if _is_called_by(("multiprocessing.pool", "concurrent.futures.process")):
            self.switch(self._root)
        if innermost := self.in_context().scope.transaction:
            for transaction in innermost.and_outer():
                transaction.lock = threading.RLock()
                if transaction.is_open:
                    transaction.fail()

    def causes(self, strand: Strand, only_awaited: bool = False) -> Heads:
        """Returns the strand's heads, after merging in those of the concurrent work that it started.

        That work need not have ended, since it may have passed its results on through a queue.
        """
        if strand.news:
            with self.lock:
                if only_awaited and _is_backlog(strand.news):
                    return strand.heads
                joins = [(strand, _take_news(strand, only_awaited))]
                for _, children in joins:
                    joins += [(child, _take_news(child, False)) for child in children if child.news]
                for parent, children in reversed(joins):
                    parent.join(children)
        return strand.heads

    def advance(self, strand: Strand, base: Heads, heads: Heads) -> None:
        """Replaces the heads in `base` with `heads`, and tells the strands that spawned this one."""
        with self.lock:
            strand.advance(base, heads)
            while heads != base and strand.is_awaited and (parent := _living(strand.parent)):
                news = parent.news = parent.news or {}
                if strand in news or len(news) == MAX_PARENTS:
                    break
                news[strand] = None
                strand = parent

    def spawn(self, is_awaited: Callable[[], bool]) -> Strand:
        """Returns a child of the running code's strand, for a new task, thread or job."""
        parent = self.in_context()
        # A job that ends before the next is handed out is still its sibling.
        child = Strand(parent.scope, self.causes(parent, True), parent)
        child.is_awaited = is_awaited
        return child

    def end(self, child: Strand) -> None:
        """Ends a strand from `spawn`, whose place its parent then takes."""
        with self.lock:
            # Re-parenting keeps a task that repeatedly starts its own successor from leaving a long chain.
            child.parent = child.successor = _living(child.parent)
            child.step = None

    def switch(self, strand: Strand) -> Strand:
        """Makes `strand` the current strand, and returns the previous one.

        A context variable's token would not do to switch back, since a generator may resume in another
        context.
        """
        before = self._current.get()
        self._current.set(strand)
        return before

    def switch_back(self, left: Strand, before: Strand) -> None:
        """Makes `before` the current strand again, if this context is still in the strand that is `left`.

        It is not if the garbage collector is closing a coroutine, which can happen in any context.
        """
        if self._current.get().is_inside(left):
            self._current.set(before)

    @contextlib.contextmanager
    def block(self, outer: Strand, scope: Scope, heads: Heads, *, is_cause: bool) -> Iterator[Strand]:
        """Opens a strand for a `with` block. With `is_cause`, later steps descend from the block's steps."""
        inner = Strand(scope, heads, outer)
        before = self.switch(inner)
        generator = _opening_generator()
        earlier = self._in_generators.get(generator) if generator else None
        if generator:
            self._in_generators[generator] = inner
        if scope.block and scope.block is not outer.scope.block:
            scope.block.is_in_generator = generator is not None
        try:
            yield inner
        finally:
            if generator and earlier:
                self._in_generators[generator] = earlier
            elif generator:
                del self._in_generators[generator]
            if scope.block and scope.block is not outer.scope.block:
                scope.block.is_open = False
            # Generators' blocks end in any order, so a block that began later may still be the current one.
            if self._current.get() not in self._in_generators.values():
                self.switch_back(inner, before)
            if is_cause:
                self.close(inner, self.causes(inner))

    def close(self, inner: Strand, heads: Heads) -> None:
        """Ends a strand that its parent was waiting for, and advances the parent to `heads`."""
        with self.lock:
            inner.successor = inner.parent
            inner.step = None
            if inner.parent:
                self.advance(inner.parent, inner.base, heads)


def _still_open(strand: Strand) -> Strand:
    """Returns a strand or, if it or its run's block has ended, the nearest one around it that has not.

    A call that began in a block keeps the steps within it there. Work that outlives a playback stays in it,
    so that it raises and does not run.
    """
    while True:
        if strand.successor:
            strand = strand.successor
            continue
        block = strand.scope.block
        if block is None or block.is_open or strand.step and strand.step.is_open:
            return strand
        if strand.scope.plays_back and block.outer.scope.replay is not strand.scope.replay:
            return strand
        if block.outer.scope.block or block.is_in_generator:
            strand = block.outer
            continue
        # Steps that outlive different users' blocks must not become causes of one another.
        strand.stray = strand.stray or Strand(dataclasses.replace(block.outer.scope, is_stray=True), (), None)
        return strand.stray


def _living(strand: Strand | None) -> Strand | None:
    while strand and strand.successor:
        strand = strand.successor
    return strand


def _is_awaited(strand: Strand) -> bool:
    return strand.is_awaited is not None and strand.is_awaited()


def _take_news(strand: Strand, only_awaited: bool) -> list[Strand]:
    news = strand.news or {}
    children = [child for child in news if not only_awaited or _is_awaited(child)]
    for child in children:
        del news[child]
    return children


def _is_backlog(news: dict[Strand, None]) -> bool:
    """Returns whether these are many children that nothing awaits, which need no checking."""
    return (
        len(news) > _MAX_CHECKED
        and not _is_awaited(next(iter(news)))
        and not _is_awaited(next(reversed(news)))
    )


def _module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame else ""


def _is_called_by(modules: tuple[str, ...]) -> bool:
    return any(_module_of(frame) in modules for frame, _ in traceback.walk_stack(None))


def _opening_generator() -> FrameType | None:
    """Returns the frame of the user's code that opens a block, if that code is a generator.

    A context manager of the user's does not count, since its block is meant to cover the code that uses it.
    """
    frame: FrameType | None = sys._getframe()
    while frame:
        is_generator = frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
        is_manager = (
            frame.f_code.co_name in ("__enter__", "__aenter__")
            or is_generator
            and _module_of(frame.f_back) == "contextlib"
        )
        if not is_manager and not _module_of(frame).startswith(("stepseal._", "contextlib")):
            return frame if is_generator else None
        frame = frame.f_back
    return None
