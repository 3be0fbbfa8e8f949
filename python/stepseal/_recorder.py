"""Appending steps, alone and in transactions, in runs."""

import atexit
import contextlib
import dataclasses
import datetime as dt
import itertools
import os
import secrets
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, Self

from ._flow import Block, Flow, Scope, Strand
from ._native import Draft, Error, Handle, InputError
from ._nodes import NodeName, spelled
from ._spawning import follow_spawning
from ._transaction import Heads, Receipt, Transaction

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Connection:
    """The connection to one log, in a folder or at a server. A forked child opens it again on first use."""

    def __init__(self, open_handle: Callable[[], Handle]) -> None:
        self._open_handle, self._own_handle = open_handle, open_handle()
        self._paths = self._own_handle.paths()
        self._is_inherited = False
        self._is_closed = False

    @property
    def _handle(self) -> Handle:
        self._is_closed = False
        if self._is_inherited:
            self._own_handle, self._is_inherited = self._open_handle(), False
        return self._own_handle

    def _ask(self, path: str, /, **parameters: Any) -> list[Any]:
        given = {name: value for name, value in parameters.items() if value is not None}
        return self._handle.ask(f"/v1/{path}", given)

    def _ask_one(self, path: str, /, **parameters: Any) -> Any:
        return self._ask(path, **parameters)[0]


class Recorder(Connection):
    def __init__(self, open_handle: Callable[[], Handle]) -> None:
        super().__init__(open_handle)
        self._is_reproducible = self._paths is not None and self._ask_one("status")["reproducible"]
        try:
            self._flow = Flow(self._heads_of("main"))
        except InputError:
            # A read-only token may not ask for a run's head. Any other fault is raised again by this call.
            self._ask("keys")
            self._flow = Flow(())
        follow_spawning()
        self._begin_keys()
        _recorders.add(self)

    def _begin_keys(self) -> None:
        prefix = (
            self._ask_one("status")["nodes"]
            if self._is_reproducible and not self._is_inherited
            else secrets.token_hex(8)
        )
        self._keys = map(f"py/{prefix}/".__add__, map(str, itertools.count()))

    def _heads_of(self, run: str) -> Heads:
        return tuple(id for id in self._ask("head", run=run) if id)

    def append(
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
    ) -> Receipt:
        """Records a step, and returns its receipt once it is on the disk or has joined a transaction.

        By default the step's parents are the steps just before it. Raises `InputError` if the log refuses the
        step, as when a parent does not exist or the key belongs to a different step.
        """
        strand = self._flow.current()
        scope, has_failed = strand.scope, status != "ok"
        if has_failed and status != "error":
            raise InputError(f'a status is "ok" or "error", not {status!r}')
        agent = agent or scope.agent
        if scope.replay and (recorded := scope.replay._receipt(name or kind, input, output, agent, strand)):
            return recorded
        run = scope.run if run is None or scope.replay else run
        is_inside = scope.is_in_transaction
        inferred = self._flow.causes(strand) if run == scope.run else None
        causes = (
            (inferred and scope.without_lost(inferred), False)
            if parents is None
            else (self._names_of(parents, strand), True)
        )
        if key is None and is_inside:
            key = next(self._keys)
        labels = (run, key, name, agent, within or strand.within)
        instant = None if time is None else _nanoseconds(time)
        draft = Draft(kind, labels, instant, has_failed, causes, (input, output, meta))
        receipt, head = self._write(scope, draft, key, run, is_inside)
        if inferred is not None:
            with self._flow.lock:
                strand.advance(inferred, (head,))
        return receipt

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

    def _write(
        self, scope: Scope, draft: Draft, key: str | None, run: str, began_inside: bool
    ) -> tuple[Receipt, str]:
        """Commits a step or adds it to the transaction.

        Returns the step's receipt, and the id or key by which later steps name it as a parent.
        """
        receipt = Receipt(draft)
        if scope.transaction and key and scope.transaction.take(draft, key, run, began_inside):
            return receipt, key
        self._handle.commit([draft])
        return receipt, receipt.id

    @contextlib.contextmanager
    def run(self, name: str, *, agent: str | None = None) -> Iterator[None]:
        """Records the steps in the block in the run `name`.

        If the block is inside another run, its steps are also a part of that outer run's history.
        """
        outer = self._flow.around_block()
        # A worker may have outlived the block in which it was started.
        is_left = outer.scope.block is not None and not outer.scope.block.is_open
        around = Scope() if is_left else outer.scope
        is_part = not is_left and (around.block is not None or outer.within is not None or name == around.run)
        scope = dataclasses.replace(around, agent=agent or around.agent, block=Block())
        heads = self._flow.causes(outer) if is_part else ()
        if scope.replay:
            scope = dataclasses.replace(scope, part=name)
        elif name != scope.run or is_left:
            waiting = scope.transaction and scope.transaction.head_of(name)
            heads = tuple(dict.fromkeys((*heads, *([waiting] if waiting else self._heads_of(name)))))
            scope = dataclasses.replace(scope, run=name)
        with self._flow.block(outer, scope, heads, is_cause=is_part) as inner:
            inner.within = None if is_left else inner.within
            yield

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Commits the steps in the block together when it ends, or none of them if it raises.

        Raises `InputError` at the end of the block if the log refuses any of the steps.
        """
        outer = self._flow.around_block()
        transaction = Transaction(outer.scope.transaction, self._flow.causes(outer))
        scope = dataclasses.replace(outer.scope, transaction=transaction)
        try:
            with self._flow.block(outer, scope, transaction.base, is_cause=False) as inner:
                yield
            with transaction.lock:
                self._commit(transaction)
        except BaseException:
            with transaction.lock:
                transaction.fail()
            raise
        self._flow.close(inner, self._flow.causes(inner))

    def _commit(self, transaction: Transaction) -> None:
        transaction.is_open = False
        if (enclosing := transaction.outer) and enclosing.is_open:
            enclosing.steps |= transaction.steps
            enclosing.heads |= transaction.heads
        elif transaction.steps:
            self._handle.commit(list(transaction.steps))

    def close(self) -> None:
        """Seals what was written and closes the log's files. That also happens when the program ends.

        Raises `Error` if the log cannot be sealed.
        """
        if not self._is_inherited:
            self._handle.close()
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _nanoseconds(time: dt.datetime) -> int:
    # As elsewhere in Python, a time with no zone is taken as local.
    return (time.astimezone(dt.UTC) - _EPOCH) // dt.timedelta(microseconds=1) * 1000


_recorders = weakref.WeakSet[Recorder]()


@atexit.register
def _close_all() -> None:
    for recorder in list(_recorders):
        recorder.close()


def _after_fork() -> None:
    locks = set[tuple[int, int]]()
    for recorder in list(_recorders):
        recorder._is_inherited = True
        recorder._begin_keys()
        recorder._flow.after_fork()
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
