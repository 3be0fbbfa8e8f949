"""The `Log` class, and the functions that open a log or connect to its server."""

import datetime as dt
import functools
import logging
import os
import pathlib
import secrets
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict, TypeVar, Unpack, cast, overload

from ._calls import LLM_CALL
from ._evidence import Evidence
from ._expected import Label
from ._history import Names, listed
from ._native import Handle, InputError, NodeFile, is_identifier
from ._nodes import NodeName
from ._pages import Pages
from ._queries import Queries
from ._reflect import Stage, reflect
from ._sdks import is_model_method
from ._signatures import defaults_of
from ._takes import Takes
from ._wrappers import wrap

F = TypeVar("F", bound=Callable[..., Any])


class StepOptions(TypedDict, total=False):
    """The options of `Log.step`."""

    kind: str | None
    name: str | None
    agent: str | None
    meta: dict[str, Any] | None
    parents: Iterable[NodeName] | None
    ignore: Names
    intent: bool


class Log(Takes, Queries, Evidence):
    """An open log, for recording, reading and proving steps.

    Get one from `stepseal.open` or `stepseal.connect`. Threads, tasks and forked processes may share it. Any
    method that uses the log raises `StorageError` if the disk, the key or the server fails.
    """

    @overload
    def step(self, function: F, /, **options: Unpack[StepOptions]) -> F: ...

    @overload
    def step(self, /, **options: Unpack[StepOptions]) -> Callable[[F], F]: ...

    def step(
        self,
        function: F | None = None,
        /,
        *,
        kind: str | None = None,
        name: str | None = None,
        agent: str | None = None,
        meta: dict[str, Any] | None = None,
        parents: Iterable[NodeName] | None = None,
        ignore: Names = None,
        intent: bool = False,
    ) -> F | Callable[[F], F]:
        """Decorates a function, coroutine or generator so that each call is recorded as a step.

        The step holds the arguments, and the result or error. Its kind is by default "tool_call", or
        "llm_call" for a call of a model. The arguments that `ignore` names are left out, so a replay does not
        compare them. With `intent`, each call is also recorded before it runs, for `resume`.

        Raises `TypeError` if `function` is not callable.
        """
        causes = parents if parents is None or isinstance(parents, str) else list(parents)
        ignored = listed(ignore) or []

        def decorate(function: Any) -> Any:
            if isinstance(function, (staticmethod, classmethod)):
                return type(function)(decorate(function.__func__))
            label = Label(
                kind or (LLM_CALL if is_model_method(function) else "tool_call"),
                name or _name_of(function),
                agent,
                meta,
                causes,
                is_kind_assumed=kind is None,
                has_intent=intent,
                ignored=ignored,
                defaults=defaults_of(function),
            )

            def describe(arguments: dict[str, Any]) -> tuple[Label, object]:
                for argument in ignored:
                    arguments.pop(argument, None)
                return label, arguments

            return wrap(self, function, describe)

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
            # An MCP client's `call_tool` has further options, which are None unless they are given.
            is_one_object = values and type(values[0]) is dict and all(value is None for value in values[1:])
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
    patch: bool = True,
) -> Log:
    """Opens a log, and creates it if there is none.

    By default it opens the log that STEPSEAL_LOG names, or else the nearest `.stepseal` folder upwards. A URL
    is passed to `connect`. An export or a bundle opens as a log that can only be replayed. With
    `patch=False`, no function of Python's is wrapped to follow causes through tasks and threads.

    Raises `InputError` if `origin`, `reproducible` or `encrypt` is given for a server, or for an existing log
    that lacks that setting.
    """
    path = path or os.environ.get("STEPSEAL_LOG") or None
    if isinstance(path, str) and path.lower().startswith(("http://", "https://")):
        if origin or reproducible or encrypt:
            raise InputError(f"{path} is a server, whose log has its settings already")
        return connect(path, patch=patch)
    if path and _is_node_file(pathlib.Path(path)):
        return Log(NodeFile(path), pathlib.Path(path).resolve(), patch)
    handle = Handle.open(path, origin, reproducible, encrypt)
    # A forked child opens the log again, perhaps in another working folder, so the full path is kept.
    folder, key_file = handle.paths() or (path, pathlib.Path())
    if handle.is_new:
        _announce_new_log(folder, key_file, encrypt)
    return Log(lambda: Handle.open(folder, None, False, False), os.path.realpath(folder or ""), patch)


def _is_node_file(path: pathlib.Path) -> bool:
    """Returns whether a path names a file, or a missing file in whose place no log should be created."""
    return path.is_file() or path.suffix in (".jsonl", ".bundle") and not path.exists()


def _announce_new_log(folder: object, key_file: pathlib.Path, is_encrypted: bool) -> None:
    loss = (
        "nothing can be appended, and the payloads are lost for good"
        if is_encrypted
        else "nothing can be appended"
    )
    logging.getLogger("stepseal").warning(
        "Stepseal created a log in %s. Its key is in %s, and without that %s. Back the key up; "
        "in a container, set STEPSEAL_KEY_DIR to a folder that lasts.",
        folder,
        key_file.parent if is_encrypted else key_file,
        loss,
    )


def connect(url: str | Sequence[str], token: str | None = None, *, patch: bool = True) -> Log:
    """Connects to a log's server, and returns a `Log` with the same interface as a local one.

    With several URLs, each request goes to whichever server can answer it, as after a failover.

    The token is by default STEPSEAL_TOKEN, and `patch` is as for `open`. Raises `Error` if the URL is
    invalid, the server cannot be reached, or the token is missing or refused.
    """
    token = token or os.environ.get("STEPSEAL_TOKEN")
    urls = url if isinstance(url, str) else ",".join(url)
    return Log(lambda: Handle.connect(urls, token), urls.rstrip("/"), patch)
