"""The `Log` class, and the functions that open a log or connect to its server."""

import contextlib
import dataclasses
import datetime as dt
import functools
import os
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, TypeVar, cast, overload

from ._calls import wrap
from ._evidence import Evidence
from ._expected import Label
from ._flow import Block
from ._history import History, Names, listed
from ._native import Handle, InputError, is_identifier
from ._nodes import NodeName
from ._pages import Pages
from ._recorder import Recorder
from ._reflect import Stage, reflect
from ._replay import Replay
from ._values import ReplayError

F = TypeVar("F", bound=Callable[..., Any])


class Log(Recorder, History, Evidence):
    """An open log, for recording, reading and proving steps.

    Get one from `stepseal.open` or `stepseal.connect`. Threads, tasks and forked processes may share it. Any
    method that uses the log raises `StorageError` if the disk, the key or the server fails.
    """

    @overload
    def step(
        self,
        function: F,
        /,
        *,
        kind: str = ...,
        name: str | None = ...,
        agent: str | None = ...,
        meta: dict[str, Any] | None = ...,
        parents: Iterable[NodeName] | None = ...,
        ignore: Names = ...,
    ) -> F: ...

    @overload
    def step(
        self,
        /,
        *,
        kind: str = ...,
        name: str | None = ...,
        agent: str | None = ...,
        meta: dict[str, Any] | None = ...,
        parents: Iterable[NodeName] | None = ...,
        ignore: Names = ...,
    ) -> Callable[[F], F]: ...

    def step(
        self,
        function: F | None = None,
        /,
        *,
        kind: str = "tool_call",
        name: str | None = None,
        agent: str | None = None,
        meta: dict[str, Any] | None = None,
        parents: Iterable[NodeName] | None = None,
        ignore: Names = None,
    ) -> F | Callable[[F], F]:
        """Decorates a function, coroutine or generator so that each call is recorded as a step.

        The step holds the arguments, and the result or error. The arguments that `ignore` names are left out,
        so a replay does not compare them. Raises `TypeError` if `function` is not callable.
        """
        causes = parents if parents is None or isinstance(parents, str) else list(parents)

        ignored = listed(ignore) or []

        def decorate(function: Any) -> Any:
            if isinstance(function, (staticmethod, classmethod)):
                return type(function)(decorate(function.__func__))
            label = Label(kind, name or _name_of(function), agent, meta, causes)
            return wrap(
                self,
                function,
                lambda given: (label, {key: item for key, item in given.items() if key not in ignored}),
            )

        if function is not None and not isinstance(function, classmethod) and not callable(function):
            raise TypeError("write @log.step, or @log.step(kind=...)")
        return decorate if function is None else cast(F, decorate(function))

    def hook(self, dispatch: F, /, *, kind: str = "tool_call") -> F:
        """Wraps a tool dispatcher so that each call is recorded as a step named after the tool.

        The dispatcher's arguments are the tool's name and then its input. A model may make up any name,
        so one that does not look like an identifier stays in the input, and the step gets the dispatcher's.
        """

        def describe(arguments: dict[str, Any]) -> tuple[Label, object]:
            name, *values = arguments.values() or [None]
            if not (isinstance(name, str) and name.isascii() and is_identifier(name)):
                return Label(kind, _name_of(dispatch)), arguments
            is_one_object = len(values) == 1 and type(values[0]) is dict
            return Label(kind, name), values[0] if is_one_object else dict(list(arguments.items())[1:])

        return cast(F, wrap(self, dispatch, describe))

    def now(self) -> dt.datetime:
        """Returns the time in UTC, and records it as a step, so that a replay gets the same time."""
        return cast(dt.datetime, self._given("now", lambda: dt.datetime.now(dt.UTC)))

    def seed(self) -> int:
        """Returns a seed for `random.Random` or numpy, recorded as a step so that a replay reuses it."""
        return cast(int, self._given("seed", lambda: secrets.randbits(32)))

    def _given(self, name: str, function: Callable[[], object]) -> object:
        return wrap(
            self, function, lambda arguments: (Label("observation", name, is_given=True), arguments)
        )()

    @contextlib.contextmanager
    def replay(
        self,
        run: str,
        *,
        mode: Literal["playback", "verify"] = "playback",
        until: NodeName | None = None,
        fork: str | None = None,
    ) -> Iterator[Replay]:
        """Answers the recorded calls in the block from a run, by name and input, without running them.

        With `mode="verify"` the calls do run, and those whose results differ are reported. With `until` and
        `fork`, the step `until` and its causes are answered, and all else runs and is recorded in the new run
        `fork`.

        In playback, a call that the recording lacks raises `ReplayMiss`. Raises `ReplayError` if the program
        never makes the call `until`, and `InputError` if the run does not exist or the options do not fit
        together.
        """
        if (
            mode not in ("playback", "verify")
            or (until is None) != (fork is None)
            or fork
            and mode == "verify"
        ):
            raise InputError('give `until` together with `fork`, or mode="verify", or neither')
        last = None if until is None else self.node(until).id
        replay = Replay(self, run, last, verifies=mode == "verify", records=fork is not None)
        heads = (self._fork_once(last, fork),) if last and fork else ()
        outer = self._flow.around_block()
        agent = outer.scope.agent or replay._agent
        scope = dataclasses.replace(
            outer.scope, run=fork or run, agent=agent, block=Block(), replay=replay, part=None
        )
        with self._flow.block(outer, scope, heads, is_cause=False) as inner:
            self._flow.replays.append(inner)
            try:
                yield replay
            finally:
                self._flow.replays.remove(inner)
        if replay._misses:
            warnings.warn(f"the program caught a ReplayMiss and went on: {replay._misses[0]}", stacklevel=3)
        if last and not replay._has_arrived():
            raise ReplayError(f"the program never made the call that `until` names, {last}")
        if replay.differences:
            count, first = len(replay.differences), replay.differences[0]
            warnings.warn(f"{count} calls went otherwise than in {run!r}. First, {first}", stacklevel=3)

    def _fork_once(self, node: str, run: str) -> str:
        """Forks `run` from `node`, and returns the fork's id.

        It reuses the fork left behind by an earlier attempt that missed before it went live.
        """
        found = [self.node(head) for head in self._heads_of(run)]
        return (
            next((head.id for head in found if (head.kind, head.parents) == ("fork", [node])), None)
            or self.fork(node, run).id
        )

    def reflect(
        self,
        generate: F,
        *,
        before: Stage | None = None,
        after: Stage | None = None,
        pages: Iterable[str] = (),
    ) -> F:
        """Wraps `generate` with a stage of thinking before it, after it, or both. Each stage is a step.

        The first argument of `generate` is the prompt. A stage gets a `Thought`, which also holds the call's
        `metadata=` and the text of the `pages` named. The wrapper raises `TypeError` if it gets no prompt, or
        if `after` is given and `generate` returns a stream.
        """
        paths = [pages] if isinstance(pages, str) else pages
        record = functools.partial(self.step, kind="llm_call")
        return cast(F, reflect(self, self.pages, record, generate, before, after, paths))

    @property
    def pages(self) -> Pages:
        """The log's pages, which are the agent's long-term memory."""
        return Pages(self)


def _name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__)


def open(
    path: str | os.PathLike[str] | None = None,
    *,
    origin: str | None = None,
    reproducible: bool = False,
    encrypt: bool = False,
) -> Log:
    """Opens a log, and creates it if there is none.

    By default it opens the log that STEPSEAL_LOG names, or else the nearest `.stepseal` folder upwards. A URL
    is passed to `connect`. Raises `InputError` if `origin`, `reproducible` or `encrypt` is given for a
    server, or for an existing log that lacks that setting.
    """
    path = path or os.environ.get("STEPSEAL_LOG") or None
    if isinstance(path, str) and path.lower().startswith(("http://", "https://")):
        if origin or reproducible or encrypt:
            raise InputError(f"{path} is a server, whose log has its settings already")
        return connect(path)
    # A forked child opens the log again, perhaps in another working folder, so the full path is kept.
    folder, _ = Handle.open(path, origin, reproducible, encrypt).paths() or (path, None)
    return Log(lambda: Handle.open(folder, None, False, False))


def connect(url: str, token: str | None = None) -> Log:
    """Connects to a log's server, and returns a `Log` with the same interface as a local one.

    The token is by default STEPSEAL_TOKEN. Raises `Error` if the URL is invalid, the server cannot be
    reached, or the token is missing or refused.
    """
    token = token or os.environ.get("STEPSEAL_TOKEN")
    return Log(lambda: Handle.connect(url, token))
