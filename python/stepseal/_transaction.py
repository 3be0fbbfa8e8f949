"""Receipts, and the steps that wait for one commit."""

from __future__ import annotations

import threading

from ._native import Draft, InputError

# The ids or keys of the steps that will be the parents of the next step.
Heads = tuple[str, ...]


class Receipt:
    """The confirmation that a step is on the disk, with its index and id.

    For a step in a transaction, the properties raise `InputError` until the transaction is committed.
    """

    __slots__ = ("_source",)

    def __init__(self, source: Draft | tuple[int, str, bool] | None = None) -> None:
        self._source = source

    def _answer(self) -> tuple[int, str, bool] | None:
        return self._source.answer if isinstance(self._source, Draft) else self._source

    def _answered(self) -> tuple[int, str, bool]:
        if (answer := self._answer()) is None:
            raise InputError("the step is in a transaction that has not been committed")
        return answer

    def __reduce__(self) -> tuple[type[Receipt], tuple[tuple[int, str, bool] | None]]:
        return Receipt, (self._answer(),)

    @property
    def index(self) -> int:
        """The step's position in the log."""
        return self._answered()[0]

    @property
    def id(self) -> str:
        """The step's id, which is its hash."""
        return self._answered()[1]

    @property
    def duplicate(self) -> bool:
        """Whether the step was in the log already, so that nothing was added."""
        return self._answered()[2]

    def __repr__(self) -> str:
        return "Receipt(pending)" if self._answer() is None else f"Receipt(@{self.index}, {self.id})"


class Transaction:
    def __init__(self, outer: Transaction | None, base: Heads) -> None:
        # A task may outlive the transaction in which it began, and one that is committed no longer matters.
        while outer and not outer.is_open and outer.lost is None:
            outer = outer.outer
        self.outer: Transaction | None = outer
        self.base = base
        # The steps that wait for the commit, in order, each with its key.
        self.steps: dict[Draft, str] = {}
        # The key of each run's last step in this transaction.
        self.heads: dict[str, str] = {}
        self.is_open: bool = True
        # The keys of the steps that were discarded, or None unless the transaction has failed.
        self.lost: set[str] | None = None
        # The lock is held while the commit is queued, so that a step which still runs comes after it.
        # It is reentrant, since the garbage collector may close a generator meanwhile.
        self.lock = threading.RLock()

    def and_outer(self) -> tuple[Transaction, ...]:
        return (self, *self.outer.and_outer()) if self.outer else (self,)

    def is_going_on(self) -> bool:
        return self.is_open or self.outer is not None and self.outer.is_going_on()

    def take(self, draft: Draft, key: str, run: str, began_inside: bool) -> bool:
        """Adds a step to this transaction or an outer one, or returns False if it must be committed alone.

        If the transaction has failed, a step that `began_inside` it is discarded with the others.
        """
        with self.lock:
            if self.is_open:
                self.steps[draft] = self.heads[run] = key
                return True
            if self.lost is not None and began_inside:
                self.lost.add(key)
                return True
        return self.outer is not None and self.outer.take(draft, key, run, began_inside)

    def fail(self) -> None:
        self.is_open, self.lost, self.steps = False, set(self.steps.values()), {}

    def key_of(self, receipt: Receipt) -> str | None:
        """Returns the key of a receipt's step if it waits in this transaction or an outer one, else None."""
        if self.is_open and isinstance(draft := receipt._source, Draft) and draft in self.steps:
            return self.steps[draft]
        return self.outer.key_of(receipt) if self.outer else None

    def head_of(self, run: str) -> str | None:
        return next((one.heads[run] for one in self.and_outer() if one.is_open and run in one.heads), None)

    def without_lost(self, heads: Heads) -> Heads:
        if self.lost and not self.lost.isdisjoint(heads):
            kept = (head for head in heads if head not in self.lost)
            heads = tuple(dict.fromkeys((*self.base, *kept)))
        return self.outer.without_lost(heads) if self.outer else heads
