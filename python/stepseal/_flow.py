"""Following causes through a program.

Each task, thread and enclosing step is a *strand*, whose *heads* are the causes of its next step. A new
strand starts with the heads of the one that spawned it, and gives its own back when it ends.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import contextvars
import dataclasses
import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Protocol

from ._expected import Expected, Label
from ._native import Answer, Captured
from ._transaction import Heads, Receipt, Transaction

_MAX_PARENTS = 65_535


class Replayer(Protocol):
    """What a scope needs of the replay that it is in."""

    _records: bool

    def _has_arrived(self) -> bool: ...

    def _find(
        self, name: str, input: Captured | None, outer: Strand, agent: str | None, instance: str | None
    ) -> Answer | None: ...

    def _expect(
        self, label: Label, input: Captured | None, outer: Strand, instance: str | None
    ) -> Expected | None: ...

    def _receipt(
        self, name: str, input: object, output: object, agent: str | None, outer: Strand
    ) -> Receipt | None: ...


class Block:
    is_open = True


@dataclasses.dataclass(frozen=True, slots=True)
class Scope:
    """The settings that the enclosing `with` blocks give a step, such as its run and its transaction."""

    run: str = "main"
    agent: str | None = None
    # The block that named the run.
    block: Block | None = None
    transaction: Transaction | None = None
    replay: Replayer | None = None
    is_reflecting: bool = False
    # In a replay, the inner run that the steps were recorded in.
    part: str | None = None

    @property
    def is_in_transaction(self) -> bool:
        return self.transaction is not None and self.transaction.is_going_on()

    def without_lost(self, heads: Heads) -> Heads:
        return self.transaction.without_lost(heads) if self.transaction else heads


class Strand:
    __slots__ = (
        "base",
        "before",
        "ended",
        "heads",
        "is_left",
        "owner",
        "parent",
        "recorded_within",
        "scope",
        "successor",
        "within",
    )

    def __init__(self, scope: Scope, heads: Heads, parent: Strand | None, owner: object) -> None:
        self.scope, self.heads, self.base, self.parent, self.owner = scope, heads, heads, parent, owner
        # The key of the enclosing step and, in a replay, the key of the recorded step that matches it.
        self.within: str | None = parent.within if parent else None
        self.recorded_within: str | None = parent.recorded_within if parent else None
        # The child strands that have ended, each with a test of whether it is known to have been awaited.
        self.ended: collections.deque[tuple[Strand, Callable[[], bool]]] | None = None
        # The strand that takes over this strand's children once this strand has ended.
        self.successor: Strand | None = None
        # For a block's strand: the strand that was current before it, and whether the block has ended.
        self.before: Strand | None = None
        self.is_left = False

    def is_inside(self, other: Strand) -> bool:
        strand: Strand | None = self
        while strand and strand is not other:
            strand = strand.parent
        return strand is other

    def advance(self, base: Heads, heads: Heads) -> None:
        """Replaces the heads in `base` with `heads`, which descend from them, and keeps any other heads."""
        if self.heads == base:
            self.heads = heads
        elif heads != base:
            gone = {*base, *heads}
            self.heads = (*(head for head in self.heads if head not in gone), *heads)[-_MAX_PARENTS:]


class Flow:
    """The strands of one log."""

    def __init__(self, heads: Heads) -> None:
        self._current = contextvars.ContextVar[Strand | None]("stepseal_strand", default=None)
        self.spawned = weakref.WeakKeyDictionary[Any, Strand]()
        self._root = self.spawned[_owner()] = Strand(Scope(), heads, None, None)
        # The lock is reentrant, since the garbage collector may close a generator at any point.
        self.lock = threading.RLock()
        # The blocks that are open in generators. Python lets their context leak to whoever asks for an item.
        self._in_generators: dict[FrameType, Strand] = {}
        # A hook that returns the strand of the step that a framework, such as LangChain, is running.
        self.find_enclosing: Callable[[], Strand | None] | None = None
        self.replays: list[Strand] = []
        flows.add(self)

    def current(self) -> Strand:
        strand = self._in_context()
        if self._in_generators or self.find_enclosing:
            for enclosing in (self._in_running_generator(), self.find_enclosing and self.find_enclosing()):
                if enclosing and not strand.is_inside(enclosing):
                    strand = enclosing
        # A worker that started before a replay joins it, so that its calls do not really run again.
        if self.replays and strand.scope.block is None:
            return Strand(self.replays[-1].scope, (), self.replays[-1], None)
        return strand

    def _in_context(self) -> Strand:
        strand, owner = self._current.get(), _owner()
        if strand is not None and strand.owner is owner:
            return strand
        if strand is not None and asyncio._get_running_loop() and not isinstance(owner, asyncio.Task):
            # This is an event loop's callback, perhaps scheduled from another thread. What it starts belongs
            # to the strand that scheduled it.
            own = Strand(strand.scope, self.causes(strand, True), strand, None)
            own.successor = strand
        else:
            # A task or thread has no strand if it is older than the log, or was started in a way that is not
            # tracked.
            own = self.spawned.get(owner) or self.spawn(strand or self._root, owner)
        own.owner = owner
        self._current.set(own)
        return own

    def _in_running_generator(self) -> Strand | None:
        frame = sys._getframe() if self._in_generators else None
        while frame and frame not in self._in_generators:
            frame = frame.f_back
        return self._in_generators.get(frame) if frame else None

    def around_block(self) -> Strand:
        """Returns the strand that encloses a new block.

        A block in one generator is not inside the blocks of another generator that is suspended.
        """
        strand, running = self.current(), self._in_running_generator()
        if self._in_generators and _opening_generator():
            while strand is not running and strand.parent and strand in self._in_generators.values():
                strand = strand.parent
        return strand

    def after_fork(self) -> None:
        """Resets the flow in a forked child.

        The locks are replaced, since another thread may have held one. Open transactions are dropped, since
        they are the parent's to commit.
        """
        self.lock = threading.RLock()
        if innermost := self.current().scope.transaction:
            for transaction in innermost.and_outer():
                transaction.lock = threading.RLock()
                if transaction.is_open:
                    transaction.fail()

    def causes(self, strand: Strand, only_awaited: bool = False) -> Heads:
        """Returns the strand's heads, after merging in those of its child strands that have ended."""
        if strand.ended:
            with self.lock:
                ended, strand.ended = strand.ended, None
                joined = [child for child, is_awaited in ended if not only_awaited or is_awaited()]
                if len(joined) < len(ended):
                    left = set(joined)
                    strand.ended = collections.deque(
                        (one for one in ended if one[0] not in left), _MAX_PARENTS
                    )
                gone = {head for child in joined for head in child.base}
                heads = dict.fromkeys((*strand.heads, *(head for child in joined for head in child.heads)))
                strand.heads = tuple(head for head in heads if head not in gone)[-_MAX_PARENTS:]
        return strand.heads

    def spawn(self, parent: Strand, owner: object) -> Strand:
        """Creates and returns the child strand for a new task, thread or job."""
        # A job that ends before the next is handed out is still its sibling.
        child = Strand(parent.scope, self.causes(parent, True), parent, None)
        self.spawned[owner] = child
        if isinstance(owner, asyncio.Task):
            owner.add_done_callback(lambda _: self.end(child, lambda: True), context=contextvars.Context())
        return child

    def end(self, child: Strand, is_awaited: Callable[[], bool]) -> None:
        with self.lock:
            parent = child.parent
            while parent and parent.successor:
                parent = parent.successor
            # Re-parenting keeps a task that repeatedly starts its own successor from leaving a long chain.
            child.parent, child.successor, child.owner = parent, parent, None
            if parent and self.causes(child) != child.base:
                parent.ended = parent.ended or collections.deque(maxlen=_MAX_PARENTS)
                parent.ended.append((child, is_awaited))

    def enter(self, strand: Strand) -> Strand | None:
        """Makes `strand` the current strand, and returns the previous one."""
        strand.owner, outer = _owner(), self._current.get()
        self._current.set(strand)
        return outer

    def leave(self, outer: Strand | None) -> None:
        # A context variable's token would not do, since a generator may resume in another context.
        self._current.set(outer)

    @contextlib.contextmanager
    def block(self, outer: Strand, scope: Scope, heads: Heads, *, is_cause: bool) -> Iterator[Strand]:
        """Opens a strand for a `with` block. With `is_cause`, later steps descend from the block's steps."""
        inner, generator = Strand(scope, heads, outer, None), _opening_generator()
        inner.before, earlier = self.enter(inner), self._in_generators.get(generator) if generator else None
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
            # Generators' blocks end in any order.
            inner.is_left, current = True, self._current.get()
            while current and current.is_left:
                current = current.before
            self.leave(current)
            if is_cause:
                self.close(inner, self.causes(inner))

    def close(self, inner: Strand, heads: Heads) -> None:
        """Ends a strand that its parent was waiting for, and advances the parent to `heads`."""
        with self.lock:
            inner.successor, inner.owner = inner.parent, None
            if inner.parent:
                inner.parent.advance(inner.base, heads)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.job: object = threading.current_thread()


flows = weakref.WeakSet[Flow]()
this_thread = _Thread()


def _owner() -> object:
    """Returns the running asyncio task, or else the thread's current job, or else the thread."""
    loop = asyncio._get_running_loop()
    return loop and asyncio.current_task(loop) or this_thread.job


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
