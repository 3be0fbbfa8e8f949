"""Recording a program's execution as a take, resuming it, and replaying it."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Literal

from ._errors import error_meta, failed_steps
from ._history import History, Names, listed
from ._native import Draft, InputError, NodeFile, NoRunError, Recording, ReplayError
from ._nodes import NodeName
from ._recorder import Recorder
from ._replay import Replay
from ._scope import Strand
from ._transaction import Heads, Receipt
from ._values import warn
from ._waiting import Block, Body, Work, Write, blocking

_START, _RESUME, _END = "run_start", "run_resume", "run_end"
Meta = Mapping[str, object] | None
Take = int | Literal["all"] | None


class Takes(Recorder, History):
    def record(self, name: str, *, agent: str | None = None, meta: Meta = None) -> Block[None]:
        """Records the steps in the block as a new take of the run `name`, and marks its start and its end.

        A replay uses the latest take. Inside another take or a replay, this is the same as `run`.
        """
        return Block(self._record(name, agent, meta))

    def _record(self, name: str, agent: str | None, meta: Meta, yielded: Replay | None = None) -> Work[None]:
        outer = self._flow.around_block()
        if outer.scope.is_take or outer.scope.replay:
            return (yield from self._run(name, agent, meta, yielded))
        scope = self._scope_in(outer, agent, meta)
        scope = dataclasses.replace(
            scope, run=name, execution=self._flow.keys.new_execution(), is_take=True, replay=yielded
        )
        is_part = outer.scope.block is not None or outer.within is not None
        causes = self._flow.causes(outer) if is_part else ()
        with self._flow.block(outer, scope, causes, is_cause=is_part) as inner:
            inner.heads = yield from self._mark(_START, inner, causes)
            error = yield Body(yielded)
            inner.heads = yield from self._mark(_END, inner, self._flow.causes(inner), error)

    def _mark(
        self, kind: str, strand: Strand, parents: Heads, error: BaseException | None = None
    ) -> Work[Heads]:
        """Writes a node that marks a point in a take, and returns it as the next step's causes."""
        scope = strand.scope
        key = self._flow.keys.new_key(scope.execution)
        meta: dict[str, object] = {**scope.meta}
        if error:
            meta |= {**error_meta(error), "failed_steps": failed_steps(error)}
        labels = (scope.run, key, None, scope.agent, strand.within)
        causes = (scope.without_lost(parents), True)
        draft = Draft(kind, labels, None, error is not None, causes, (..., ..., meta or ...))
        if scope.transaction and scope.transaction.take(draft, key, scope.run, scope.is_in_transaction):
            return (key,)
        yield Write(self._handle, [draft])
        return (Receipt(draft).id,)

    def resume(
        self, name: str, *, agent: str | None = None, meta: Meta = None, rerun: bool | Names = False
    ) -> Block[Replay]:
        """Answers the calls in the block that the run's latest take has, and runs and records the others.

        A new run is started as by `record`. A failure that the program did not get past runs again.

        Raises `UnfinishedError` if a call with `intent=True` began and did not finish, unless `rerun` is True
        or has that call's name. Raises `ReplayError` if a recorded input is erased.
        """
        return Block(
            self._resume(name, agent, meta, rerun if isinstance(rerun, bool) else listed(rerun) or [])
        )

    def _resume(self, name: str, agent: str | None, meta: Meta, rerun: bool | list[str]) -> Work[None]:
        outer = self._flow.around_block()
        if outer.scope.is_take and not outer.scope.replay:
            raise InputError("`resume` cannot be inside `record`, which starts afresh; resume the outer run")
        heads = () if outer.scope.replay else (yield functools.partial(self._heads_of, name))
        if not heads:
            return (yield from self._record(name, agent, meta, Replay(self._flow, name, None, rerun=rerun)))
        recording = yield functools.partial(Recording, self._handle, name, None, None, True)
        replay = Replay(self._flow, name, recording, rerun=rerun)
        starts = yield functools.partial(self._ask, "nodes", run=name, kind=_START, last=1, headers=True)
        was_finished = (yield functools.partial(self.outcome, name)) == "finished"
        execution = recording.execution or self._flow.keys.new_execution()
        scope = self._scope_in(outer, agent or recording.agent, meta)
        scope = dataclasses.replace(
            scope, run=name, execution=execution, is_take=True, replay=replay, part=None
        )
        is_part = outer.scope.block is not None or outer.within is not None
        with self._flow.block(outer, scope, self._flow.causes(outer), is_cause=is_part) as inner:
            resumed: list[str] = []

            def mark_resumed() -> Work[None]:
                resumed.extend((yield from self._mark(_RESUME, inner, heads)))

            # A finished run that needs nothing new stays as it is.
            if was_finished:
                replay._before_live = lambda: blocking(mark_resumed())
            else:
                yield from mark_resumed()
            inner.heads = tuple(start["id"] for start in starts)
            error = yield Body(replay)
            if resumed:
                inner.heads = yield from self._mark(_END, inner, (*resumed, *self._flow.causes(inner)), error)
        if error is None and replay.live and (unused := [step for step in replay.unused if step.name]):
            warn(
                f"the resumed run {name!r} never made {len(unused)} of its recorded calls, such as "
                f"{unused[0].name} at @{unused[0].index}; if their arguments changed, they have run again"
            )

    def outcome(self, run: str) -> Literal["finished", "failed", "unfinished"] | None:
        """Returns how a run's latest take ended. It is "unfinished" if it crashed or is still going on.

        Returns None if the run does not exist, or was never recorded or resumed as a take.
        """
        try:
            marks = self._ask("nodes", run=run, kind=[_START, _RESUME, _END], last=1, headers=True)
        except NoRunError:
            return None
        if not marks:
            return None
        if marks[0]["kind"] != _END:
            return "unfinished"
        return "finished" if marks[0]["status"] == "ok" else "failed"

    def replay(
        self,
        run: str,
        *,
        mode: Literal["playback", "verify"] = "playback",
        until: NodeName | None = None,
        fork: str | None = None,
        take: Take = None,
        file: str | os.PathLike[str] | None = None,
    ) -> Block[Replay]:
        """Answers the recorded calls in the block from a run, by name and input, without running them.

        With `mode="verify"` the calls do run, and those whose results differ are reported. With `until` and
        `fork`, the step `until` and its causes are answered, and all else runs and is recorded in the new run
        `fork`. `take` is a take's number, from 1, or "all"; by default the latest is used. With `file`, the
        run is read from that export or bundle.

        In playback, a call that the recording lacks raises `ReplayMiss`. Raises `ReplayError` if a call could
        mean either of two executions or the program never makes the call `until`, and `InputError` if the run
        does not exist or the options do not fit together.
        """
        is_forking = fork is not None
        if (
            mode not in ("playback", "verify")
            or (until is not None) != is_forking
            or fork
            and mode == "verify"
        ):
            raise InputError('give `until` together with `fork`, or mode="verify", or neither')
        if is_forking and (file or take):
            raise InputError("`until` is a step of the log, so it goes with neither `file` nor `take`")
        if not (take is None or take == "all" or isinstance(take, int) and take > 0):
            raise InputError(f'a take is a number from 1, or "all", not {take!r}')
        if until is not None and fork is not None:
            return Block(self._replay_into_fork(run, until, fork))
        return Block(self._replay(run, mode == "verify", take, file))

    def _replay(
        self, run: str, verifies: bool, take: Take, file: str | os.PathLike[str] | None
    ) -> Work[None]:
        own_file = self._source if isinstance(self._source, NodeFile) else None
        source = (yield functools.partial(NodeFile, file)) if file else own_file or self._handle
        recording = yield functools.partial(Recording, source, run, None, 0 if take == "all" else take, False)
        yield from self._play(run, Replay(self._flow, run, recording, verifies=verifies), recording, ())

    def _replay_into_fork(self, run: str, until: NodeName, fork: str) -> Work[None]:
        last = (yield functools.partial(self.node, until)).id
        recording = yield functools.partial(Recording, self._handle, run, last, None, False)
        whole = yield functools.partial(recording.part, run, True)
        replay = Replay(self._flow, run, recording, until=(last, whole))
        head = yield functools.partial(self._fork_once, last, fork)
        if (yield from self._play(fork, replay, whole, (head,))) and not replay._has_arrived():
            raise ReplayError(f"the program never made the call that `until` names, {last}")

    def _play(self, run: str, replay: Replay, recording: Recording, heads: Heads) -> Work[bool]:
        """Runs a replay's block, and returns whether that ended without an exception."""
        outer = self._flow.around_block(joins_replay=False)
        scope = dataclasses.replace(
            self._scope_in(outer, outer.scope.agent or recording.agent, None),
            run=run,
            execution=self._flow.keys.new_execution(),
            replay=replay,
            is_take=recording.is_take,
            part=None,
        )
        with self._flow.block(outer, scope, heads, is_cause=False) as inner:
            self._flow.replays.append(inner)
            try:
                if (yield Body(replay)) is not None:
                    return False
            finally:
                self._flow.replays.remove(inner)
                replay._is_over = True
        if replay._misses:
            miss = replay._misses[0]
            warn(f"the program caught a {type(miss).__name__} and went on: {miss}")
        if replay.differences:
            count = len(replay.differences)
            warn(f"{count} calls went otherwise than in {run!r}. First, {replay.differences[0]}")
        return True

    def _fork_once(self, node: str, run: str) -> str:
        """Forks `run` from `node`, and returns the fork's id.

        It reuses the fork left behind by an earlier attempt that missed before it went live.
        """
        found = [self.node(head) for head in self._heads_of(run)]
        return (
            next((head.id for head in found if (head.kind, head.parents) == ("fork", [node])), None)
            or self.fork(node, run).id
        )
