"""Answering a program's calls from a recorded run."""

from __future__ import annotations

import contextlib

from ._expected import Divergence, Expected, Label
from ._flow import Strand
from ._native import Answer, Captured, InputError, Recording
from ._nodes import Node
from ._recorder import Recorder
from ._transaction import Receipt
from ._values import ReplayError, must_rebuild


class ReplayMiss(ReplayError):
    """A replayed call is not in the recording. The message compares it with the nearest recorded call."""


class Replay:
    """The state and results of a replay, which `Log.replay` yields. It can still be read after the block."""

    def __init__(self, log: Recorder, run: str, until: str | None, *, verifies: bool, records: bool) -> None:
        self._log, self._verifies, self._records, self._until = log, verifies, records, until
        self._recording = Recording(log._handle, run, until)
        # The whole run, which identifies calls that were concurrent with those that led to `until`. Those
        # calls run live.
        self._whole = Recording(log._handle, run, None) if until else None
        # The agent of the run's last step, which the run's block may have given to all its steps.
        self._agent: str | None = log._ask("nodes", run=run, last=1, headers=True)[0].get("agent")
        # The recordings of inner runs that no step of this run followed, and so are not among its causes.
        self._parts: dict[str, Recording] = {}
        self._used: set[int] = set()
        self._misses: list[ReplayMiss] = []
        #: With `mode="verify"`, the calls that went otherwise, in the order in which they ended.
        self.differences: list[Divergence] = []
        #: How many calls were answered from the recording, and how many ran.
        self.answered = self.live = 0

    @property
    def unused(self) -> list[Node]:
        """The recorded steps that no call has asked for."""
        return [Node._of(self._log._ask_one("node", node=id)) for id in self._recording.unused()]

    def _has_arrived(self) -> bool:
        if self._until and self._until not in self._recording.unused():
            self._until = None
        return self._whole is not None and self._until is None

    def _find(
        self, name: str, input: Captured | None, outer: Strand, agent: str | None, instance: str | None
    ) -> Answer | None:
        caller, part = (outer.recorded_within, agent, instance), outer.scope.part
        if part and part not in self._parts and not self._records:
            with contextlib.suppress(InputError):
                self._parts[part] = Recording(self._log._handle, part, None)
        with self._log._flow.lock:
            for recording in filter(None, [self._recording, self._parts.get(part or "")]):
                while answer := recording.answer(name, input, caller):
                    if answer.index not in self._used:
                        self._used.add(answer.index)
                        return answer
        return None

    def _expect(
        self, label: Label, input: Captured | None, outer: Strand, instance: str | None
    ) -> Expected | None:
        """Returns the recorded step that matches a call, or None if the call just runs, uncompared."""
        answer = self._find(label.name, input, outer, label.agent or outer.scope.agent, instance)
        is_answer = answer is not None and (label.is_given or not self._verifies)
        if answer is None and not label.is_optional:
            self._miss(label.name, input)
        with self._log._flow.lock:
            self.answered, self.live = (
                self.answered + is_answer,
                self.live + (not is_answer and not label.is_optional),
            )
        if answer is None:
            return None
        rebuilding = must_rebuild.set(is_answer)
        try:
            node = Node._of(answer.node())
        finally:
            must_rebuild.reset(rebuilding)
        if (
            node.withheld
            or is_answer
            and ("output" in node.erased or node.status == "error" and "meta" in node.erased)
        ):
            raise ReplayError(
                f"what {label.name} gave at @{node.index} is erased, or withheld from this token"
            )
        if is_answer and node.key:
            self._recording.skip_inside(node.key)
        return Expected(self._recording, self.differences, answer, node, is_answer)

    def _miss(self, name: str, input: Captured | None) -> None:
        if self._has_arrived() or self._whole and self._whole.answer(name, input, (None, None, None)):
            return
        match self._recording.nearest(name, input):
            case None:
                lines = ["the recording has no step of that name"]
            case (index, []):
                lines = [f"it was made fewer times in the recording, such as at @{index}"]
            case (index, changes):
                lines = [f"the nearest recorded call is @{index}, from which it differs:", *changes]
        if not self._verifies:
            self._misses.append(
                ReplayMiss("\n  ".join([f"this call of {name} is not in the recording;", *lines]))
            )
            raise self._misses[-1]
        self.differences.append(Divergence(name, None, lines))

    def _receipt(
        self, name: str, input: object, output: object, agent: str | None, outer: Strand
    ) -> Receipt | None:
        """Returns the receipt for a `Log.append` in a replay, or None if the step is to be recorded."""
        asked = None if input is ... else Captured(input, True)
        answer = self._find(name, asked, outer, agent, None)
        if answer is None:
            self._miss(name, asked)
            return None if self._records else Receipt()
        node = Node._of(answer.node())
        if self._verifies and (
            changes := self._recording.changes(answer, None if output is ... else Captured(output))
        ):
            self.differences.append(Divergence(name, node, changes))
        return Receipt((node.index, node.id, True))
