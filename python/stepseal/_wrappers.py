"""Wrapping functions, coroutines and generators so that their calls are recorded, or answered in a replay."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from ._answers import answer
from ._calls import Call
from ._expected import Label
from ._native import Captured
from ._recorder import Recorder
from ._scope import Strand
from ._signatures import Function, binder, receiver_of
from ._streams import recorded_stream
from ._waiting import awaiting, blocking

# A function that starts a call. It returns the `Call` and what the wrapped function returned. The `Call` is
# None if there is nothing to record, as when the result is a recorded one.
Start = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Call | None, Any]]


def wrap(
    log: Recorder, function: Function, describe: Callable[[dict[str, Any]], tuple[Label, object]]
) -> Function:
    """Returns a wrapper of `function` that records each call, or answers it from a replay.

    `describe` gets the call's arguments by name, and returns the step's label and input.
    """
    bind = binder(function)
    receiver = receiver_of(function)
    form = _form_of(function)

    def start(
        args: tuple[Any, ...], kwargs: dict[str, Any], outer: Strand | None = None
    ) -> tuple[Call | None, Any]:
        if (arguments := bind(args, kwargs)) is None:
            return None, function(*args, **kwargs)
        instance = arguments.pop(receiver) if receiver else None
        label, input = describe(arguments)
        call = Call(log, label, Captured(input, True), outer, instance=instance)
        if call.expected and call.expected.is_answer:
            call.skip(call.expected.node.id)
            return None, answer(call.expected, form)
        # Calling a coroutine function runs none of its code, so its intent can wait until it is awaited.
        if label.has_intent and form not in ("coroutine", "async generator"):
            blocking(call.announce())
        if form:
            call.meta["form"] = form
            return call, function(*args, **kwargs)
        try:
            with call:
                return call, function(*args, **kwargs)
        except BaseException as error:
            call.finish(error=error)
            raise

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call, result = start(args, kwargs)
        if call is None:
            return result
        if returned_form := _FORMS.get(type(result)):
            call.meta["form"] = returned_form
            return _WRAPPERS[returned_form](lambda *_: (call, result))()
        if (stream := recorded_stream(call, result)) is not None:
            return stream
        call.finish(result)
        return result

    def begin_generator(*args: Any, **kwargs: Any) -> Any:
        # A generator is often read after its block has ended, as when a web framework streams it.
        outer = log._flow.current()
        return _WRAPPERS[str(form)](functools.partial(start, outer=outer if outer.scope.block else None))(
            *args, **kwargs
        )

    wrapped: Function = _WRAPPERS[form](start) if form else wrapper
    if form in ("generator", "async generator"):
        wrapped = _GeneratorFunction(begin_generator, like=wrapped)
    functools.update_wrapper(wrapped, function)
    wrapped._stepseal_log = log  # type: ignore[attr-defined]
    return wrapped


class _GeneratorFunction:
    """A function that returns a generator, and that `inspect` takes for a generator function.

    A true generator function could not note where it is called, since its code runs only at the first `next`.
    """

    # Wrapping copies another function's `__dict__`, which must not replace these.
    __slots__ = ("__begin", "__code__", "__dict__", "__weakref__")
    __defaults__ = __kwdefaults__ = None

    def __init__(self, begin: Function, like: Function) -> None:
        self.__begin = begin
        self.__code__ = like.__code__
        self.__name__ = self.__qualname__ = like.__name__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__begin(*args, **kwargs)

    def __get__(self, instance: object, _: type | None = None) -> Function:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__


def _form_of(function: Function) -> str | None:
    tests = {
        "coroutine": inspect.iscoroutinefunction,
        "generator": inspect.isgeneratorfunction,
        "async generator": inspect.isasyncgenfunction,
    }
    return next((form for form, test in tests.items() if test(function)), None)


async def _announce(call: Call | None, pending: Any) -> None:
    """Records a call's intent, if it needs one and has none yet. If that fails, `pending` never runs."""
    if call and call.label.has_intent and not call.intent:
        try:
            await awaiting(call.announce())
        except BaseException:
            if inspect.iscoroutine(pending):
                pending.close()
            raise


def _coroutine(start: Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call, awaitable = start(args, kwargs)
        if call is None:
            return await awaitable
        if call.label.has_intent:
            await _announce(call, awaitable)
        try:
            with call:
                result = await awaitable
        except BaseException as error:
            await call.finish_async(error=error)
            raise
        if (stream := recorded_stream(call, result)) is not None:
            return stream
        await awaiting(call.finishing(result, None))
        return result

    return wrapper


class _Items:
    """Collects the items that a generator yields, for its step. If `call` is None, nothing is recorded."""

    def __init__(self, call: Call | None) -> None:
        self._call = call
        self._items: list[Captured] = []

    def __enter__(self) -> None:
        if self._call:
            self._call.__enter__()

    def __exit__(self, *_: object) -> None:
        if self._call:
            self._call.__exit__()

    def keep(self, item: object) -> None:
        if self._call:
            self._items.append(Captured(item))

    def finish(self, given: object, end: BaseException) -> None:
        if self._call:
            self._call.finish(self._items, _error_of(self._call, given, end))

    async def finish_async(self, given: object, end: BaseException) -> None:
        if self._call:
            await self._call.finish_async(self._items, _error_of(self._call, given, end))


def _error_of(call: Call, given: object, end: BaseException) -> BaseException | None:
    """Returns the exception with which a generator failed, or None after noting in `call` how else it ended.

    `given` is what the generator was last sent or thrown.
    """
    has_stopped = isinstance(end, (StopIteration, StopAsyncIteration))
    if isinstance(end, GeneratorExit) or has_stopped and isinstance(given, GeneratorExit):
        call.meta["closed"] = True
        return None
    if isinstance(end, StopIteration) and end.value is not None:
        call.meta["returned"] = end.value
    return None if has_stopped else end


def _generator(start: Start) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call, inner = start(args, kwargs)
        items = _Items(call)
        resume, given = inner.send, None
        while True:
            try:
                # What the consumer does between two items is not within this step.
                with items:
                    item = resume(given)
            except BaseException as end:
                items.finish(given, end)
                if isinstance(end, StopIteration):
                    return end.value
                raise
            items.keep(item)
            try:
                resume, given = inner.send, (yield item)
            except BaseException as thrown:
                resume, given = inner.throw, thrown

    return wrapper


def _async_generator(start: Start) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call, inner = start(args, kwargs)
        await _announce(call, inner)
        items = _Items(call)
        resume, given = inner.asend, None
        while True:
            try:
                with items:
                    item = await resume(given)
            except BaseException as end:
                # The garbage collector may be closing the generator, with no event loop to await in.
                if isinstance(given, GeneratorExit):
                    items.finish(given, end)
                else:
                    await items.finish_async(given, end)
                if isinstance(end, StopAsyncIteration):
                    return
                raise
            items.keep(item)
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
