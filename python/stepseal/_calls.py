"""Recording calls of functions, coroutines and generators, and answering them from a recording."""

from __future__ import annotations

import functools
import inspect
import time
import traceback
import types
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any

from ._answers import answer
from ._expected import Expected, Label
from ._flow import Strand
from ._native import Captured, Draft
from ._recorder import Recorder
from ._transaction import Heads
from ._values import described

Function = Callable[..., Any]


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
        self.log, self.label, self.input, self.meta = log, label, input, dict(label.meta or {})
        self.outer = outer or log._flow.current()
        if label.parents is not None:
            causes = log._names_of(label.parents, self.outer)
        self.strand = Strand(
            self.outer.scope, log._flow.causes(self.outer) if causes is None else causes, self.outer, None
        )
        self.strand.within = self.key = next(log._keys)
        self.began, self.clock = time.time_ns(), time.perf_counter()
        replay, self.began_inside = self.outer.scope.replay, self.outer.scope.is_in_transaction
        if instance is not None:
            what = described(instance)
            self.meta["instance"] = f"{what.what} {what.digest or ''}".strip()
        self.expected: Expected | None = (
            replay._expect(label, input, self.outer, self.meta.get("instance")) if replay else None
        )
        self.strand.recorded_within = self.expected.node.key if self.expected else None

    def __enter__(self) -> None:
        self.before = self.log._flow.enter(self.strand)

    def __exit__(self, *_: object) -> None:
        self.log._flow.leave(self.before)

    def finish(self, output: object = ..., error: BaseException | None = None) -> None:
        log, scope, label = self.log, self.outer.scope, self.label
        if self.expected:
            self.expected.compare(None if output is ... else Captured(output), error)
        if scope.replay and not scope.replay._records:
            return
        if error is not None:
            self.meta["error"] = Captured(error, True)
            self.meta["traceback"] = _traceback(error)
        if not log._is_reproducible:
            self.meta["seconds"] = round(time.perf_counter() - self.clock, 6)
        parents = scope.without_lost(
            tuple(dict.fromkeys((*self.strand.base, *log._flow.causes(self.strand))))
        )
        labels = (scope.run, self.key, label.name, label.agent or scope.agent, self.outer.within)
        began = None if log._is_reproducible else self.began
        draft = Draft(
            label.kind,
            labels,
            began,
            error is not None,
            (parents, True),
            (self.input, output, self.meta or ...),
        )
        log._flow.close(self.strand, (log._write(scope, draft, self.key, scope.run, self.began_inside)[1],))


def _traceback(error: BaseException) -> list[str]:
    """Returns the last 20 frames of an error's traceback, without source lines, which may hold a secret."""
    frames = traceback.walk_tb(error.__traceback__)
    return [
        f"{frame.f_code.co_filename}:{line} {frame.f_code.co_name}"
        for frame, line in frames
        if frame.f_globals is not globals()
    ][-20:]


def wrap(
    log: Recorder, function: Function, describe: Callable[[dict[str, Any]], tuple[Label, object]]
) -> Function:
    """Returns a wrapper of `function` that records each call, or answers it from a replay.

    `describe` gets the call's arguments by name, and returns the step's label and input.
    """
    bind, receiver = _binder(function), receiver_of(function)

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Call | None, Any]:
        """Starts a call, and returns the `Call` and its result.

        The `Call` is None unless it must still be finished, once its result is awaited or iterated.
        """
        if (arguments := bind(args, kwargs)) is None:
            return None, function(*args, **kwargs)
        instance = arguments.pop(receiver) if receiver else None
        label, input = describe(arguments)
        call = Call(log, label, Captured(input, True), instance=instance)
        if call.expected and call.expected.is_answer:
            return None, answer(call.expected, _form_of(function))
        try:
            with call:
                result = function(*args, **kwargs)
        except BaseException as error:
            call.finish(error=error)
            raise
        if form := _FORMS.get(type(result)):
            call.meta["form"] = form
            return call, result
        call.finish(result)
        return None, result

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call, result = start(args, kwargs)
        return _WRAPPERS[call.meta["form"]](lambda *_: (call, result))() if call else result

    form = _form_of(function)
    wrapped = functools.wraps(function)(_WRAPPERS[form](start) if form else wrapper)
    wrapped._stepseal_log = log  # type: ignore[attr-defined]
    return wrapped


def parameters_of(function: Function) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {}


def receiver_of(function: Function) -> str | None:
    """Returns the name of a method's `self` or `cls` parameter, or None if there is none.

    A built-in such as `str.upper` counts as having none, because its first parameter is its input.
    """
    if not inspect.isfunction(inspect.unwrap(function)):
        return None
    return next((name for name in list(parameters_of(function))[:1] if name in ("self", "cls")), None)


def _binder(function: Function) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any] | None]:
    """Returns a function that maps a call's arguments to their parameters' names.

    That function returns None for arguments that do not fit, since `function`'s own error says so best.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:
        return lambda args, kwargs: {"args": list(args), **kwargs}
    kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}

    def bind(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return None
        # With the defaults filled in, a call has the same input however it was written.
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            if kinds[name] is inspect.Parameter.VAR_KEYWORD:
                arguments |= {name: value} if arguments.keys() & value.keys() else value
            elif kinds[name] is inspect.Parameter.VAR_POSITIONAL:
                arguments |= {name: list(value)} if value else {}
            else:
                arguments[name] = value
        return arguments

    return bind


def _form_of(function: Function) -> str | None:
    tests = {
        "coroutine": inspect.iscoroutinefunction,
        "generator": inspect.isgeneratorfunction,
        "async generator": inspect.isasyncgenfunction,
    }
    return next((form for form, test in tests.items() if test(function)), None)


Start = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Call | None, Any]]


def _coroutine(start: Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call, awaitable = start(args, kwargs)
        if call is None:
            return await awaitable
        try:
            with call:
                result = await awaitable
        except BaseException as error:
            call.finish(error=error)
            raise
        call.finish(result)
        return result

    return wrapper


class _Stream:
    """Collects the items that a generator yields, for its step. If `call` is None, nothing is recorded."""

    def __init__(self, call: Call | None) -> None:
        self.call, self.items = call, list[Captured]()

    def __enter__(self) -> None:
        if self.call:
            self.call.__enter__()

    def __exit__(self, *_: object) -> None:
        if self.call:
            self.call.__exit__()

    def keep(self, item: object) -> None:
        if self.call:
            self.items.append(Captured(item))

    def finish(self, end: BaseException) -> None:
        if self.call is None:
            return
        if isinstance(end, GeneratorExit):
            self.call.meta["closed"] = True
        elif isinstance(end, StopIteration) and end.value is not None:
            self.call.meta["returned"] = end.value
        self.call.finish(
            self.items, None if isinstance(end, (GeneratorExit, StopIteration, StopAsyncIteration)) else end
        )


def _generator(start: Start) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call, inner = start(args, kwargs)
        stream, resume, given = _Stream(call), inner.send, None
        while True:
            try:
                # What the consumer does between two items is not within this step.
                with stream:
                    item = resume(given)
            except BaseException as end:
                stream.finish(
                    given if isinstance(given, GeneratorExit) and isinstance(end, StopIteration) else end
                )
                if isinstance(end, StopIteration):
                    return end.value
                raise
            stream.keep(item)
            try:
                resume, given = inner.send, (yield item)
            except BaseException as thrown:
                resume, given = inner.throw, thrown

    return wrapper


def _async_generator(start: Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call, inner = start(args, kwargs)
        stream, resume, given = _Stream(call), inner.asend, None
        while True:
            try:
                with stream:
                    item = await resume(given)
            except BaseException as end:
                stream.finish(
                    given if isinstance(given, GeneratorExit) and isinstance(end, StopAsyncIteration) else end
                )
                if isinstance(end, StopAsyncIteration):
                    return
                raise
            stream.keep(item)
            try:
                resume, given = inner.asend, (yield item)
            except BaseException as thrown:
                resume, given = inner.athrow, thrown

    return wrapper


_WRAPPERS: dict[str, Callable[[Start], Function]] = {
    "coroutine": _coroutine,
    "generator": _generator,
    "async generator": _async_generator,
}
_FORMS: dict[type, str] = {
    types.CoroutineType: "coroutine",
    types.GeneratorType: "generator",
    types.AsyncGeneratorType: "async generator",
}
