"""Answering a program's calls from a recorded run."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection

from ._decode import Building, building
from ._expected import Divergence, Expected, Label
from ._flow import Flow
from ._native import Answer, Captured, NoRunError, Recording, ReplayError
from ._nodes import Node
from ._scope import Strand
from ._transaction import Receipt


class ReplayMiss(ReplayError):
    """A replayed call is not in the recording. The message compares it with the nearest recorded call."""


class UnfinishedError(ReplayError):
    """A run cannot be resumed, because calls that were announced may or may not have taken effect.

    `intents` has their announcements, each with the call's name and input.
    """

    intents: list[Node]


class Replay:
    """The state and results of a replay or a resumed run. It can still be read after the block."""

    def __init__(
        self,
        flow: Flow,
        run: str,
        recording: Recording | None,
        *,
        verifies: bool = False,
        until: tuple[str, Recording] | None = None,
        rerun: bool | Collection[str] | None = None,
    ) -> None:
        """Creates a playback, unless it `verifies`, forks after the step `until`, or resumes with `rerun`."""
        self._flow = flow
        self._recording = recording
        self._verifies = verifies
        self._resumes = rerun is not None
        self._records = self._resumes or until is not None
        self._rerun = rerun
        # The whole run, which identifies calls that were concurrent with those that led to `until`. Those
        # calls run live.
        self._whole = until[1] if until else None
        self._until = until[0] if until else None
        # The recordings of inner runs that no step of this run followed, and so are not among its causes.
        self._parts: dict[str, Recording | None] = {run: None}
        self._used: set[str] = set()
        # The keys of the answered steps and of all within them, and how long those steps took when recorded.
        self._skipped: set[str] = set()
        self._skipped_seconds = 0.0
        self._misses: list[ReplayError] = []
        self._is_over = False
        # What a resumed run does once, before its first call that really runs.
        self._before_live: Callable[[], object] | None = None
        #: With `mode="verify"`, the calls that went otherwise, in the order in which they ended.
        self.differences: list[Divergence] = []
        #: How many calls were answered from the recording, and how many ran.
        self.answered = self.live = 0
        if recording:
            self._check_finished(recording)

    @property
    def unused(self) -> list[Node]:
        """The recorded steps that no call has asked for."""
        answers = self._recording.unused() if self._recording else []
        return [Node._of(answer.node()) for answer in answers if answer.id not in self._used]

    def _check_finished(self, recording: Recording) -> None:
        if not self._resumes or self._rerun is True:
            return
        intents = [Node._of(answer.node()) for answer in recording.unfinished()]
        if intents := [intent for intent in intents if intent.name not in (self._rerun or ())]:
            calls = ", ".join(f"{intent.name} at @{intent.index}" for intent in intents)
            error = UnfinishedError(
                f"a call began and did not finish, so it may have taken effect: {calls}; "
                "record its result, or name it in `rerun` to run it again"
            )
            error.intents = intents
            raise error

    def _has_arrived(self) -> bool:
        """Returns whether a fork has reached the step `until`, after which all calls run."""
        if self._until and self._recording and not self._recording.is_unused(self._until):
            self._until = None
        return self._whole is not None and self._until is None

    def _open_part(self, run: str) -> None:
        """Loads the recording of an inner run."""
        if run in self._parts or self._whole or not self._recording:
            return
        part = None
        with contextlib.suppress(NoRunError):
            part = self._recording.part(run, False)
            self._check_finished(part)
            for key in self._skipped.intersection(part.enclosing_keys()):
                self._skipped.update(part.skip_inside(key))
        self._parts[run] = part

    def _recordings(self, outer: Strand) -> list[Recording]:
        if self._is_over and outer.scope.plays_back:
            raise ReplayError(
                "this thread or task began in a replay that has ended, so its steps may not run"
            )
        if outer.scope.part:
            self._open_part(outer.scope.part)
        return [one for one in (self._recording, self._parts.get(outer.scope.part or "")) if one]

    def _find(
        self, label: Label, input: Captured | None, outer: Strand, instance: str | None
    ) -> Answer | None:
        """Returns the next recorded step that matches a call, and marks it as used."""
        caller = (outer.scope.part, outer.recorded_within, label.agent or outer.scope.agent, instance)
        recordings, signature = self._recordings(outer), label.signature()
        with self._flow.lock:
            for recording in recordings:
                while answer := recording.answer(signature, input, caller):
                    if answer.id not in self._used:
                        self._used.add(answer.id)
                        return answer
        return None

    def _expect(
        self, label: Label, input: Captured | None, outer: Strand, instance: str | None
    ) -> Expected | None:
        """Returns the recorded step that matches a call, or None if the call just runs, uncompared."""
        try:
            self._check_comparable(label, input, outer)
            answer = self._find(label, input, outer, instance)
            if answer is None and not label.is_optional:
                self._miss(label, input, outer.scope.part)
        except ReplayError as error:
            self._misses.append(error)
            raise
        is_answer = answer is not None and (label.is_given or not self._verifies)
        with self._flow.lock:
            self.answered += is_answer
            self.live += not is_answer and not label.is_optional
        if answer is None or self._recording is None:
            return None
        with building(Building.ALWAYS if is_answer else Building.IF_LOADED):
            node = Node._of(answer.result())
        # The meta says whether the call failed, and in what form it gave its result.
        needed = {"output", "meta"} if node.status == "error" else {"output"}
        if missing := sorted({*node.withheld, *(needed & node.erased.keys() if is_answer else ())}):
            raise ReplayError(f"the {missing[0]} of {label.name} at @{node.index} is erased or withheld")
        if is_answer:
            self._skip(node, outer)
        return Expected(self._recording, self.differences, answer, node, is_answer, self._skipped_seconds)

    def _skip(self, node: Node, outer: Strand) -> None:
        """Notes that a recorded step, with all that ran within it, is not run again."""
        if isinstance(node.meta, dict) and isinstance(seconds := node.meta.get("seconds"), float):
            self._skipped_seconds += seconds
        if node.key is None:
            return
        self._skipped.add(node.key)
        for recording in self._recordings(outer):
            self._skipped.update(recording.skip_inside(node.key))
        if self._resumes and outer.step:
            outer.step.meta.setdefault("resumed_steps", []).append(node.key)

    def _check_comparable(self, label: Label, input: Captured | None, outer: Strand) -> None:
        """Raises if a recorded step might answer a call only because their arguments cannot be told apart."""
        if input is None or input.opaque is None or self._verifies:
            return
        if any(recording.has_unused(label.name) for recording in self._recordings(outer)):
            raise ReplayError(
                f"this call of {label.name} has {input.opaque} among its arguments, which cannot be compared "
                "with a recorded one; pass its content, or name the argument in `ignore`"
            )

    def _miss(self, label: Label, input: Captured | None, part: str | None) -> None:
        with self._flow.lock:
            before_live, self._before_live = self._before_live, None
        if before_live:
            before_live()
        signature = label.signature()
        if self._resumes or self._recording is None or self._has_arrived():
            return
        if self._whole and self._whole.answer(signature, input, (part, None, None, None)):
            return
        match self._recording.nearest(signature, input):
            case None:
                lines = ["the recording has no step of that name"]
            case (index, []):
                lines = [f"it was made fewer times in the recording, such as at @{index}"]
            case (index, changes):
                lines = [f"the nearest recorded call is @{index}, from which it differs:", *changes]
        if not self._verifies:
            raise ReplayMiss("\n  ".join([f"this call of {label.name} is not in the recording;", *lines]))
        self.differences.append(Divergence(label.name, None, lines))

    def _receipt(self, label: Label, input: object, output: object, outer: Strand) -> Receipt | None:
        """Returns the receipt for a `Log.append` in a replay, or None if the step is to be recorded."""
        asked = None if input is ... else Captured(input, True)
        answer = self._find(label, asked, outer, None)
        if answer is None or self._recording is None:
            try:
                self._miss(label, asked, outer.scope.part)
            except ReplayMiss as miss:
                self._misses.append(miss)
                raise
            return None if self._records else Receipt()
        node = Node._of(answer.node())
        if self._verifies and (
            changes := self._recording.changes(answer, None if output is ... else Captured(output))
        ):
            self.differences.append(Divergence(label.name, node, changes))
        if self._resumes:
            self._skip(node, outer)
        return Receipt((node.index, node.id, True))
