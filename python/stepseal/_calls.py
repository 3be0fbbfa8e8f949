"""One recorded call, from its start until its step is written."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from ._describe import instance_name
from ._errors import error_meta, note_failed_step
from ._expected import Expected, Label
from ._native import Captured, Draft, InputError, model_usage
from ._recorder import Recorder, warn_if_stray, warn_if_unstored
from ._scope import Strand
from ._sdks import reports_failure
from ._transaction import Heads
from ._waiting import Work, Write, awaiting, blocking, may_await

LLM_CALL = "llm_call"


class Call:
    """One call, from its start until it is recorded. While it is entered, other steps are within it."""

    def __init__(
        self,
        log: Recorder,
        label: Label,
        input: Captured,
        outer: Strand | None = None,
        causes: Heads | None = None,
        instance: object = None,
    ) -> None:
        self.log = log
        self.label = label
        self.kind = label.kind
        self.input = input
        self.outer = outer = outer or log._flow.current()
        scope = outer.scope
        warn_if_stray(scope, label.name)
        self.meta: dict[str, Any] = {**scope.meta, **(label.meta or {})}
        self.within = outer.within
        if label.parents is not None:
            causes = log._names_of(label.parents, outer)
        self.strand = Strand(scope, log._flow.causes(outer) if causes is None else causes, outer)
        self.strand.within = self.key = log._flow.keys.new_key(scope.execution)
        self.strand.step = self
        self.is_open = True
        # Whether a call within this one has counted tokens, which this one's response then repeats.
        self.encloses_tokens = False
        # The id of the call's intent, once it is announced.
        self.intent: Heads = ()
        self.began = None if log._is_reproducible else time.time_ns()
        self.clock = time.perf_counter()
        self.began_inside = scope.is_in_transaction
        if instance is not None and not {"self", "cls"} & {*label.ignored}:
            self.meta["instance"] = instance_name(instance)
        if outer.step:
            outer.step.gives_way_to(self)
        self.expected = self._expect()
        if self.expected:
            self.strand.recorded_within = self.expected.node.key

    def _expect(self) -> Expected | None:
        if replay := self.outer.scope.replay:
            return replay._expect(self.label, self.input, self.outer, self.meta.get("instance"))
        # This raises for a log that cannot be written at all, before the call has run.
        _ = self.log._handle
        return None

    def gives_way_to(self, inner: Call) -> None:
        """Lets a call within this one be recorded in its place, if both stand for the same thing."""

    @property
    def is_written(self) -> bool:
        """Whether the call's step goes into the log."""
        replay = self.outer.scope.replay
        return replay is None or replay._records

    def __enter__(self) -> None:
        self.before = self.log._flow.switch(self.strand)

    def __exit__(self, *_: object) -> None:
        self.log._flow.switch_back(self.strand, self.before)

    def announce(self) -> Work[None]:
        """Records that the call is about to run."""
        if not self.is_written:
            return
        if self.began_inside:
            raise InputError(
                "a step with intent=True cannot run in a transaction, which would delay its record"
            )
        draft = self._note("intent", self.outer.scope.without_lost(self.strand.base), self.input, None)
        yield Write(self.log._handle, [draft])
        self.strand.heads = self.intent = _written(draft)

    def _note(self, kind: str, parents: Heads, input: object, error: BaseException | None) -> Draft:
        """Returns a node about this call, such as its intent."""
        scope = self.outer.scope
        labels = (
            scope.run,
            f"{self.key}.{kind}",
            self.label.name,
            self.label.agent or scope.agent,
            self.within,
        )
        meta = self.meta | (error_meta(error) if error else {})
        return Draft(kind, labels, self.began, error is not None, (parents, True), (input, ..., meta or ...))

    def skip(self, recorded: str | None) -> None:
        """Ends a call that is not written. In a resumed run, later steps descend from the recorded step."""
        replay = self.outer.scope.replay
        self._close(
            (recorded,) if recorded and replay and replay._resumes else self.log._flow.causes(self.strand)
        )

    def finish(self, output: object = ..., error: BaseException | None = None) -> None:
        blocking(self.finishing(output, error))

    async def finish_async(self, output: object = ..., error: BaseException | None = None) -> None:
        if may_await(error):
            await awaiting(self.finishing(output, error))
        else:
            self.finish(output, error)

    def finishing(self, output: object, error: BaseException | None, has_failed: bool = False) -> Work[None]:
        """Compares the call with the recording, if there is one, and writes its step."""
        has_failed = has_failed or error is not None or reports_failure(output)
        stored = None if output is ... else Captured(output)
        if self.expected:
            self.expected.compare(stored, error, has_failed)
        if not self.is_written:
            return self.skip(None)
        draft = self._draft(stored, error, has_failed)
        scope = self.outer.scope
        if scope.transaction and scope.transaction.take(draft, self.key, scope.run, self.began_inside):
            self._close((self.key,))
        else:
            try:
                yield Write(self.log._handle, [draft])
            except asyncio.CancelledError as cancellation:
                # The caller gets this in place of the result, and a replay must take the same way.
                if _written(draft) and not has_failed:
                    note_failed_step(cancellation, f"{self.key}.undelivered")
                    draft = self._note("undelivered", _written(draft), ..., cancellation)
                    yield Write(self.log._handle, [draft])
                raise
            finally:
                self._close(_written(draft) or self.strand.base)
        if self.label.needs_result:
            warn_if_unstored(draft, self.label.name)

    def _draft(self, output: Captured | None, error: BaseException | None, has_failed: bool) -> Draft:
        scope, label = self.outer.scope, self.label
        causes = self.log._flow.causes(self.strand)
        is_leaf = causes == (self.intent or self.strand.base)
        if self.kind == LLM_CALL or label.is_kind_assumed and is_leaf and output:
            usage = model_usage(self.input, output or Captured(None))
            if self.kind == LLM_CALL or {"model", "output_tokens"} <= usage.keys() or "stream" in self.meta:
                self.kind = LLM_CALL
                if self.encloses_tokens:
                    usage = {name: usage[name] for name in usage.keys() & {"model"}}
                self.meta = usage | self.meta
        if self.outer.step and (self.encloses_tokens or "output_tokens" in self.meta):
            self.outer.step.encloses_tokens = True
        if error is not None:
            self.meta |= error_meta(error)
            note_failed_step(error, self.key)
        elif has_failed:
            self.meta["returned_error"] = True
        if self.began is not None:
            self.meta["seconds"] = round(time.perf_counter() - self.clock, 6)
        parents = self.strand.base
        if causes != parents:
            parents = tuple(dict.fromkeys((*parents, *self.intent, *causes)))
        labels = (scope.run, self.key, label.name, label.agent or scope.agent, self.within)
        payloads = (self.input, output or ..., self.meta or ...)
        return Draft(self.kind, labels, self.began, has_failed, (scope.without_lost(parents), True), payloads)

    def _close(self, heads: Heads) -> None:
        self.is_open = False
        self.log._flow.close(self.strand, heads)


def _written(draft: Draft) -> Heads:
    """Returns the id of a draft's step, or nothing if it was not committed."""
    answer = draft.answer
    return (answer[1],) if answer else ()
