"""Receipts, and the steps that wait for one commit."""

from __future__ import annotations

import threading

from ._native import Draft, InputError

# Ids or keys.
Heads = tuple[str, ...]


class Receipt:
    """A step is on the disk. In a transaction, that is known only once the transaction has ended."""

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
        return "Receipt(pending)" if self._answer() is None else f"Receipt(@{self.index}, {self.id})"


class Transaction:
    def __init__(self, outer: Transaction | None, base: Heads) -> None:
        self.outer, self.base = outer, base
        # In their order, each with its key.
        self.steps: dict[Draft, str] = {}
        # The key of each run's last step in it.
        self.heads: dict[str, str] = {}
        self.is_open = True
        # Once it has failed, the keys of the steps that went with it.
        self.lost: set[str] | None = None
        # Held while it commits, so that a step which is still running then follows it. The garbage
        # collector may close a generator meanwhile.
        self.lock = threading.RLock()

    def and_outer(self) -> tuple[Transaction, ...]:
        return (self, *self.outer.and_outer()) if self.outer else (self,)

    def is_going_on(self) -> bool:
        return self.is_open or self.outer is not None and self.outer.is_going_on()

    def take(self, draft: Draft, key: str, run: str, began_inside: bool) -> bool:
        """Unless the step is to be committed by itself. One that `began_inside` is lost with the others."""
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
        """If its step is waiting here."""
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
