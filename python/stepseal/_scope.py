"""What a step takes from the code around it: its run, and its causes.

Each task, thread and enclosing step is a *strand*, whose *heads* are the causes of its next step. A new
strand starts with the heads of the one that spawned it, and reports its own back to that one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ._expected import Expected, Label
from ._native import Answer, Captured
from ._transaction import Heads, Receipt, Transaction

MAX_PARENTS = 65_535


class Replayer(Protocol):
    """What a scope needs of the replay that it is in."""

    answered: int
    _records: bool
    _resumes: bool
    _verifies: bool

    def _has_arrived(self) -> bool: ...

    def _open_part(self, run: str) -> None: ...

    def _find(
        self, label: Label, input: Captured | None, outer: Strand, instance: str | None
    ) -> Answer | None: ...

    def _expect(
        self, label: Label, input: Captured | None, outer: Strand, instance: str | None
    ) -> Expected | None: ...

    def _receipt(self, label: Label, input: object, output: object, outer: Strand) -> Receipt | None: ...


class EnclosingStep(Protocol):
    """What a strand needs of the call that it runs within."""

    encloses_tokens: bool
    is_open: bool
    meta: dict[str, Any]

    def gives_way_to(self, inner: Any) -> None: ...


@dataclasses.dataclass(eq=False, slots=True)
class RunBlock:
    """A `with` block that names a run, and the strand in which the block was opened."""

    outer: Strand
    is_open: bool = True
    # Whether a generator opened the block. Its context then also reaches code that the block did not start.
    is_in_generator: bool = False


@dataclasses.dataclass(frozen=True, slots=True)
class Scope:
    """The settings that the enclosing `with` blocks give a step, such as its run and its transaction."""

    # The name of this execution of the program, which the keys of its steps hold.
    execution: str
    run: str = "main"
    agent: str | None = None
    # The entries that are added to each step's meta.
    meta: Mapping[str, Captured] = dataclasses.field(default_factory=dict)
    block: RunBlock | None = None
    transaction: Transaction | None = None
    replay: Replayer | None = None
    # Whether the steps are those of a take, which `Log.record` and `Log.resume` mark.
    is_take: bool = False
    is_reflecting: bool = False
    # Whether the code began in a run's block that has ended, and is now in none.
    is_stray: bool = False
    # In a replay, the inner run that the steps were recorded in.
    part: str | None = None

    @property
    def is_in_transaction(self) -> bool:
        return self.transaction is not None and self.transaction.is_going_on()

    @property
    def plays_back(self) -> bool:
        """Whether the scope is in a replay that lets no step run."""
        return self.replay is not None and not self.replay._records and not self.replay._verifies

    def without_lost(self, heads: Heads) -> Heads:
        return self.transaction.without_lost(heads) if self.transaction else heads


class Strand:
    """A sequence of steps, each caused by those before it."""

    __slots__ = (
        "base",
        "is_awaited",
        "news",
        "stray",
        "heads",
        "parent",
        "recorded_within",
        "scope",
        "step",
        "successor",
        "within",
    )

    def __init__(self, scope: Scope, heads: Heads, parent: Strand | None) -> None:
        self.scope = scope
        self.heads = self.base = heads
        self.parent = parent
        # The key of the enclosing step and, in a replay, the key of the recorded step that matches it.
        self.within: str | None = parent.within if parent else None
        self.recorded_within: str | None = parent.recorded_within if parent else None
        # The enclosing call, if it began in the same run's block.
        self.step: EnclosingStep | None = (
            parent.step if parent and parent.scope.block is scope.block else None
        )
        # For concurrent work: a test of whether its steps count as causes of work that is spawned later.
        self.is_awaited: Callable[[], bool] | None = None
        # The concurrent children that have made steps which are not yet among this strand's causes.
        self.news: dict[Strand, None] | None = None
        # The strand that takes the steps which are made here after the run's block has ended.
        self.stray: Strand | None = None
        # The strand that takes this one's place once it has ended.
        self.successor: Strand | None = None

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
            self.heads = (*(head for head in self.heads if head not in gone), *heads)[-MAX_PARENTS:]

    def join(self, children: list[Strand]) -> None:
        """Makes the steps that children have made since they were last joined causes of the next step."""
        heads = dict.fromkeys(self.heads)
        gone: set[str] = set()
        for child in children:
            base = set(child.base)
            heads |= dict.fromkeys(head for head in child.heads if head not in base)
            gone |= base.difference(child.heads)
        self.heads = tuple(head for head in heads if head not in gone)[-MAX_PARENTS:]
        for child in children:
            child.base = child.heads
