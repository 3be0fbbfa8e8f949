"""Receipts, and the steps that wait for one commit."""

from __future__ import annotations

import threading
from collections.abc import Iterator

from ._native import Draft, InputError

# Ids or keys.
Heads = tuple[str, ...]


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


class Transaction:
    def __init__(self, outer: Transaction | None, base: Heads) -> None:
        self.outer, self.base = outer, base
        self.steps: list[tuple[Draft, Receipt, str]] = []
        # The key of each run's last step in it.
        self.heads: dict[str, str] = {}
        self.is_open = True
        # Once it has failed, the keys of the steps that went with it.
        self.lost: set[str] | None = None
        # Held while it commits, so that a step which is still running then follows it. The garbage
        # collector may close a generator meanwhile.
        self.lock = threading.RLock()

    def and_outer(self) -> Iterator[Transaction]:
        transaction: Transaction | None = self
        while transaction:
            yield transaction
            transaction = transaction.outer

    def take(self, draft: Draft, key: str, run: str, began_inside: bool) -> Receipt | None:
        """Unless the step is to be committed by itself. One that `began_inside` is lost with the others."""
        for transaction in self.and_outer():
            with transaction.lock:
                if transaction.is_open:
                    transaction.steps.append((draft, receipt := Receipt(), key))
                    transaction.heads[run] = key
                    return receipt
                if transaction.lost is not None and began_inside:
                    transaction.lost.add(key)
                    return Receipt()
        return None

    def fail(self) -> None:
        self.is_open, self.lost, self.steps = False, {key for _, _, key in self.steps}, []

    def head_of(self, run: str) -> str | None:
        return next((one.heads[run] for one in self.and_outer() if one.is_open and run in one.heads), None)

    def without_lost(self, heads: Heads) -> Heads:
        for transaction in self.and_outer():
            if transaction.lost and not transaction.lost.isdisjoint(heads):
                kept = (head for head in heads if head not in transaction.lost)
                heads = tuple(dict.fromkeys((*transaction.base, *kept)))
        return heads
