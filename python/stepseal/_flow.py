"""Finding the strand that the running code belongs to.

A context variable holds the strand, so code that runs in a copy of its caller's context shares the caller's
strand, and with it the run. Giving concurrent work strands of its own only makes the causes more exact.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from ._native import ReplayError
from ._scope import MAX_PARENTS, Scope, Strand
from ._transaction import Heads


class _PoolJob(threading.local):
    strand: Strand | None = None


class Flow:
    """The strands of one log."""

    def __init__(self, scope: Scope, heads: Heads) -> None:
        self._root = Strand(scope, heads, None)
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
        they are the parent's to commit.
        """
        self.lock = threading.RLock()
        if innermost := self.in_context().scope.transaction:
            for transaction in innermost.and_outer():
                transaction.lock = threading.RLock()
                if transaction.is_open:
                    transaction.fail()

    def causes(self, strand: Strand, only_awaited: bool = False) -> Heads:
        """Returns the strand's heads, after merging in those of its child strands that have ended."""
        if strand.ended:
            with self.lock:
                ended, strand.ended = strand.ended or collections.deque(), None
                joined = [child for child, is_awaited in ended if not only_awaited or is_awaited()]
                if len(joined) < len(ended):
                    left = set(joined)
                    strand.ended = collections.deque(
                        (one for one in ended if one[0] not in left), MAX_PARENTS
                    )
                gone = {head for child in joined for head in child.base}
                heads = dict.fromkeys((*strand.heads, *(head for child in joined for head in child.heads)))
                strand.heads = tuple(head for head in heads if head not in gone)[-MAX_PARENTS:]
        return strand.heads

    def spawn(self) -> Strand:
        """Returns a child of the running code's strand, for a new task, thread or job."""
        parent = self.in_context()
        # A job that ends before the next is handed out is still its sibling.
        return Strand(parent.scope, self.causes(parent, True), parent)

    def end(self, child: Strand, is_awaited: Callable[[], bool]) -> None:
        """Ends a strand from `spawn`, whose heads then become causes of its parent's next step."""
        with self.lock:
            parent = child.parent
            while parent and parent.successor:
                parent = parent.successor
            # Re-parenting keeps a task that repeatedly starts its own successor from leaving a long chain.
            child.parent = child.successor = parent
            child.step = None
            if parent and self.causes(child) != child.base:
                parent.ended = parent.ended or collections.deque(maxlen=MAX_PARENTS)
                parent.ended.append((child, is_awaited))

    def switch(self, strand: Strand) -> Strand:
        """Makes `strand` the current strand, and returns the previous one.

        A context variable's token would not do to switch back, since a generator may resume in another
        context.
        """
        before = self._current.get()
        self._current.set(strand)
        return before

    @contextlib.contextmanager
    def block(self, outer: Strand, scope: Scope, heads: Heads, *, is_cause: bool) -> Iterator[Strand]:
        """Opens a strand for a `with` block. With `is_cause`, later steps descend from the block's steps."""
        inner = Strand(scope, heads, outer)
        before = self.switch(inner)
        generator = _opening_generator()
        earlier = self._in_generators.get(generator) if generator else None
        if generator:
            self._in_generators[generator] = inner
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
            current = self._current.get()
            if current.is_inside(inner) and current not in self._in_generators.values():
                self.switch(before)
            if is_cause:
                self.close(inner, self.causes(inner))

    def close(self, inner: Strand, heads: Heads) -> None:
        """Ends a strand that its parent was waiting for, and advances the parent to `heads`."""
        with self.lock:
            inner.successor = inner.parent
            inner.step = None
            if inner.parent:
                inner.parent.advance(inner.base, heads)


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
        strand = block.outer


def _opening_generator() -> FrameType | None:
    """Returns the frame of the user's code that opens a block, if that code is a generator.

    A `contextlib` context manager does not count, since its block is meant to cover the code that uses it.
    """

    def module(frame: FrameType | None) -> str:
        return str(frame.f_globals.get("__name__")) if frame else ""

    frame: FrameType | None = sys._getframe()
    while frame and module(frame).startswith(("stepseal._", "contextlib")):
        frame = frame.f_back
    is_generator = frame and frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    return frame if frame and is_generator and module(frame.f_back) != "contextlib" else None
