"""The label with which a call is recorded, and the recorded step that matches it in a replay."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ._native import Answer, Captured, Recording, Signature
from ._nodes import Node, NodeName
from ._values import name_of


@dataclasses.dataclass(frozen=True)
class Label:
    """The header and the causes that a call is recorded with."""

    kind: str
    name: str
    agent: str | None = None
    meta: dict[str, Any] | None = None
    parents: Iterable[NodeName] | None = None
    # Whether the call is answered from the recording even with `mode="verify"`, as `Log.now` is.
    is_given: bool = False
    # Whether the call may simply run if the recording lacks it.
    is_optional: bool = False
    # Whether `kind` is only the default, which gives way if the call returns a model's response.
    is_kind_assumed: bool = False
    # Whether the call is announced in the log before it runs.
    has_intent: bool = False
    # Whether the caller gets the step's result, and not just a receipt.
    needs_result: bool = True
    # The arguments that are left out, and a function that returns the default arguments.
    ignored: Sequence[str] = ()
    defaults: Callable[[], Captured] | None = None

    def signature(self) -> Signature:
        return Signature(
            self.name, self.ignored, self.defaults() if self.defaults else None, self.needs_result
        )


@dataclasses.dataclass(frozen=True)
class Divergence:
    """A call that did not go as it was recorded."""

    name: str
    # The recorded step, or None if no step matched the call's name and input.
    node: Node | None
    changes: list[str]

    def __str__(self) -> str:
        return "\n  ".join(
            [f"{self.name} differs from @{self.node.index}:" if self.node else f"{self.name}:", *self.changes]
        )


@dataclasses.dataclass(frozen=True)
class Expected:
    """The recorded step that matches a call in a replay."""

    recording: Recording
    # The replay's list of divergences, to which `compare` adds.
    differences: list[Divergence]
    answer: Answer
    # The step without its input, and with its objects built.
    node: Node
    # Whether the call returns the recorded result instead of running.
    is_answer: bool
    # How long this step and those that were answered before it took in the recording.
    skipped_seconds: float

    def compare(self, output: Captured | None, error: BaseException | None, has_failed: bool) -> None:
        changes = self.recording.changes(self.answer, output)
        recorded = self.node.meta.get("error") if isinstance(self.node.meta, dict) else None
        if isinstance(recorded, BaseException):
            before, after = _outcome(recorded), _outcome(error)
        else:
            before, after = self.node.status, "error" if has_failed else "ok"
        if before != after:
            changes = [f"status: {before} → {_outcome(error) if error else after}"]
        if changes:
            node = Node._of(self.answer.node())
            self.differences.append(Divergence(node.name or node.kind, node, changes))


def _outcome(error: BaseException | None) -> str:
    return "ok" if error is None else f"{name_of(type(error))}({str(error)!r})"
