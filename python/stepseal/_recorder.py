"""Appending steps, alone and in transactions, in runs."""

import atexit
import contextlib
import dataclasses
import datetime as dt
import functools
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, Protocol, Self, TypedDict, Unpack

from ._connection import Connection
from ._expected import Label
from ._flow import Flow
from ._keys import Keys
from ._native import Captured, Draft, Error, Handle, InputError, NodeFile
from ._nodes import NodeName, spelled
from ._scope import RunBlock, Scope, Strand
from ._spawning import follow_new_libraries, follow_spawning
from ._transaction import Heads, Receipt, Transaction
from ._values import UnstoredWarning, warn
from ._waiting import Block, Body, Work, Write, awaiting, blocking

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class StepFields(TypedDict, total=False):
    """The fields of a step that `Log.append` takes, other than its kind."""

    input: object
    output: object
    meta: object
    name: str | None
    key: str | None
    run: str | None
    agent: str | None
    within: str | None
    parents: Iterable[NodeName] | None
    status: Literal["ok", "error"]
    time: dt.datetime | None


class OpenStream(Protocol):
    """A stream that is being recorded, and whose step is written when it is abandoned."""

    def abandon(self) -> None: ...


class Recorder(Connection):
    def __init__(self, source: Callable[[], Handle] | NodeFile, place: object, patch: bool) -> None:
        """Opens a log. `place` is its folder, URL or file, by which its `Log` objects share their blocks."""
        super().__init__(source)
        self._is_reproducible = self._paths is not None and self._ask_one("status")["reproducible"]
        try:
            heads = self._heads_of("main") if self._own_handle else ()
        except InputError:
            # A read-only token may not ask for a run's head. Any other fault is raised again by this call.
            self._ask("keys")
            heads = ()
        process = str(self._ask_one("status")["nodes"]) if self._is_reproducible else None
        self._flow = _flows.setdefault((place, self._paths and self._paths[1]), Flow(Keys(process)))
        self._flow.start_from(heads)
        self._open_streams = weakref.WeakSet[OpenStream]()
        if patch:
            follow_spawning(self._flow)
        _recorders.add(self)

    def _heads_of(self, run: str) -> Heads:
        return tuple(id for id in self._ask("head", run=run) if id)

    def append(self, kind: str, **fields: Unpack[StepFields]) -> Receipt:
        """Records a step, and returns its receipt once it is on the disk or has joined a transaction.

        By default the step's parents are the steps just before it. Raises `InputError` if the log refuses the
        step, as when a parent does not exist or the key belongs to a different step.
        """
        return blocking(self._append(kind, **fields))

    async def append_async(self, kind: str, **fields: Unpack[StepFields]) -> Receipt:
        """Records a step as `append` does, and lets the event loop run until the step is on the disk."""
        return await awaiting(self._append(kind, **fields))

    def _append(
        self,
        kind: str,
        *,
        input: object = ...,
        output: object = ...,
        meta: object = ...,
        name: str | None = None,
        key: str | None = None,
        run: str | None = None,
        agent: str | None = None,
        within: str | None = None,
        parents: Iterable[NodeName] | None = None,
        status: Literal["ok", "error"] = "ok",
        time: dt.datetime | None = None,
    ) -> Work[Receipt]:
        strand = self._flow.current()
        scope = strand.scope
        if status not in ("ok", "error"):
            raise InputError(f'a status is "ok" or "error", not {status!r}')
        if run is None:
            warn_if_stray(scope, name or kind)
        if run is None or scope.replay and not scope.replay._resumes:
            run = scope.run
        inferred = self._flow.causes(strand) if run == scope.run else None
        if scope.replay:
            label = Label(kind, name or kind, agent, needs_result=False)
            caller = strand if run == scope.run else Strand(dataclasses.replace(scope, part=run), (), strand)
            if recorded := scope.replay._receipt(label, input, output, caller):
                if scope.replay._resumes and inferred is not None:
                    self._flow.advance(strand, inferred, (recorded.id,))
                return recorded
        causes = (
            (inferred and scope.without_lost(inferred), False)
            if parents is None
            else (self._names_of(parents, strand), True)
        )
        is_inside = scope.is_in_transaction
        if key is None and (is_inside or scope.is_take):
            key = self._flow.keys.new_key(scope.execution)
        if scope.meta and (meta is ... or type(meta) is dict):
            meta = {**scope.meta, **(meta if isinstance(meta, dict) else {})}
        labels = (run, key, name, agent or scope.agent, within or strand.within)
        instant = None if time is None else _nanoseconds(time)
        draft = Draft(kind, labels, instant, status == "error", causes, (input, output, meta))
        head = key
        if not (scope.transaction and key and scope.transaction.take(draft, key, run, is_inside)):
            yield Write(self._handle, [draft])
            head = Receipt(draft).id
        if inferred is not None and head:
            self._flow.advance(strand, inferred, (head,))
        warn_if_unstored(draft, name or kind)
        return Receipt(draft)

    def _names_of(self, parents: Iterable[NodeName], strand: Strand) -> Heads:
        """Returns the key or id by which the log finds each of the parents."""
        if isinstance(parents, str):
            parents = [parents]
        transaction = strand.scope.transaction

        def name_of(parent: NodeName) -> str:
            if isinstance(parent, Receipt):
                return transaction and transaction.key_of(parent) or parent.id
            return (
                self._ask_one("node", node=spelled(parent))["id"]
                if isinstance(parent, int)
                else spelled(parent)
            )

        return tuple(map(name_of, parents))

    def run(
        self, name: str, *, agent: str | None = None, meta: Mapping[str, object] | None = None
    ) -> Block[None]:
        """Records the steps in the block in the run `name`, each with the entries of `meta` in its own.

        If the block is inside another run, its steps are also a part of that outer run's history.
        """
        return Block(self._run(name, agent, meta))

    def _run(
        self, name: str, agent: str | None, meta: Mapping[str, object] | None, yielded: object = None
    ) -> Work[None]:
        outer = self._flow.around_block()
        scope = self._scope_in(outer, agent, meta)
        is_part = outer.scope.block is not None or outer.within is not None or name == scope.run
        heads = self._flow.causes(outer) if is_part else ()
        if scope.replay:
            yield functools.partial(scope.replay._open_part, name)
            scope = dataclasses.replace(scope, part=name, run=name if scope.replay._resumes else scope.run)
        elif name != scope.run:
            # What an inner run got before a take is no cause of that take.
            if waiting := scope.transaction and scope.transaction.head_of(name):
                heads = (*heads, waiting)
            elif not scope.is_take:
                heads = (*heads, *(yield functools.partial(self._heads_of, name)))
            execution = scope.execution if outer.scope.block else self._flow.keys.new_execution()
            scope = dataclasses.replace(scope, run=name, execution=execution)
        with self._flow.block(outer, scope, tuple(dict.fromkeys(heads)), is_cause=is_part):
            yield Body(yielded)

    def _scope_in(self, outer: Strand, agent: str | None, meta: Mapping[str, object] | None) -> Scope:
        """Returns the scope for a new run's block, which is still that of the run around it."""
        follow_new_libraries()
        # Capturing the whole map leaves out the entries that are credentials.
        entries = Captured(dict(meta), True).restored() if meta else {}
        return dataclasses.replace(
            outer.scope,
            agent=agent or outer.scope.agent,
            meta={**outer.scope.meta, **{name: Captured(item) for name, item in entries.items()}},
            block=RunBlock(outer),
            is_stray=False,
        )

    def transaction(self) -> Block[None]:
        """Commits the steps in the block together when it ends, or none of them if it raises.

        Raises `InputError` at the end of the block if the log refuses any of the steps.
        """
        return Block(self._transaction())

    def _transaction(self) -> Work[None]:
        outer = self._flow.around_block()
        transaction = Transaction(outer.scope.transaction, self._flow.causes(outer))
        scope = dataclasses.replace(outer.scope, transaction=transaction)
        is_committed = False
        try:
            with self._flow.block(outer, scope, transaction.base, is_cause=False) as inner:
                error = yield Body()
            if error is None:
                if write := self._submit(transaction):
                    yield write
                is_committed = True
                self._flow.close(inner, self._flow.causes(inner))
        finally:
            if not is_committed:
                with transaction.lock:
                    transaction.fail()

    def _submit(self, transaction: Transaction) -> Write | None:
        """Hands a transaction's steps to the one around it, or else queues their commit and returns that."""
        with transaction.lock:
            transaction.is_open = False
            if (enclosing := transaction.outer) and enclosing.is_open:
                enclosing.steps |= transaction.steps
                enclosing.heads |= transaction.heads
            elif transaction.steps:
                write = Write(self._handle, list(transaction.steps))
                write.submit()
                return write
        return None

    def close(self) -> None:
        """Seals what was written and closes the log's files. That also happens when the program ends.

        A stream that is still open is recorded as far as it was read. Raises `Error` if the log cannot be
        sealed.
        """
        for stream in list(self._open_streams):
            stream.abandon()
        if self._own_handle and not self._is_inherited:
            self._own_handle.close()
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def warn_if_stray(scope: Scope, name: str) -> None:
    if scope.is_stray:
        warn(
            f"{name} was called by a task or thread that outlived its run's block, so it is recorded in "
            f"{scope.run!r}; keep the block open until that work is done, or open a run in it"
        )


def warn_if_unstored(draft: Draft, name: str) -> None:
    if what := draft.unstored_output:
        warn(f"the output of {name} holds {what}, which is stored only as a placeholder", UnstoredWarning)


def _nanoseconds(time: dt.datetime) -> int:
    # As elsewhere in Python, a time with no zone is taken as local.
    return (time.astimezone(dt.UTC) - _EPOCH) // dt.timedelta(microseconds=1) * 1000


_flows = weakref.WeakValueDictionary[object, Flow]()
_recorders = weakref.WeakSet[Recorder]()


@atexit.register
def _close_all() -> None:
    for recorder in list(_recorders):
        recorder.close()


def _after_fork() -> None:
    for flow in list(_flows.values()):
        flow.after_fork()
    locks = set[tuple[int, int]]()
    for recorder in list(_recorders):
        recorder._is_inherited = True
        if recorder._paths:
            folder, key_file = recorder._paths
            for lock in [*folder.glob("lock*"), *key_file.parent.glob(f"{key_file.name.split('.')[0]}.lock")]:
                locks.add((lock.stat().st_dev, lock.stat().st_ino))
    # A lock lasts while any process has its descriptor, so it would outlast a parent killed in a commit.
    for descriptor in map(int, os.listdir("/dev/fd") if locks else []):
        with contextlib.suppress(OSError):
            if ((found := os.fstat(descriptor)).st_dev, found.st_ino) in locks:
                os.close(descriptor)


def _seal_for_children() -> None:
    """Has the parent seal what its forked children append, since those often end without closing the log."""
    for recorder in list(_recorders):
        if not recorder._is_inherited and not recorder._is_closed:
            # If the log cannot be written here, a child's append fails too, and reports why.
            with contextlib.suppress(Error):
                recorder._handle.start_maintenance()


os.register_at_fork(after_in_child=_after_fork, after_in_parent=_seal_for_children)
