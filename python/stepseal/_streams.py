"""Recording the streams that model SDKs return, as they are read, and building them again in a replay."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Generator, Iterator
from typing import Any, Self

from ._calls import Call
from ._native import Captured, ReplayError, stored_stream
from ._sdks import is_manager_class, is_stream_class, is_unset_class
from ._values import Unstored
from ._waiting import Work, awaiting, blocking, may_await

_ENDS = (StopIteration, StopAsyncIteration)


class _Tape:
    """The events that have been read from a stream. Its step is written when the stream ends or is closed."""

    def __init__(self, call: Call) -> None:
        self._call: Call | None = call
        self._process = os.getpid()
        self._events: list[Captured] = []
        self._types: list[type | None] = []
        # What a replay needs to build the stream, apart from its events.
        self.shape: dict[str, Any] = {}
        call.log._open_streams.add(self)

    def keep(self, event: Any) -> None:
        is_model = hasattr(event, "model_dump")
        fields = (
            event.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
            if is_model
            else event
        )
        self._events.append(Captured(fields))
        self._types.append(type(event) if is_model else None)

    def finishing(self, end: BaseException | None) -> Work[None]:
        """Writes the step, once. `end` is the exception that ended the stream, or None if it was closed."""
        call, self._call = self._call, None
        if call is None or self._process != os.getpid():
            return
        output, packed = stored_stream(self._events)
        types = list(dict.fromkeys(self._types))
        order = [types.index(cls) for cls in self._types]
        call.meta["stream"] = {**self.shape, "types": types, "order": order, "packed": packed}
        if end is None:
            call.meta["closed"] = True
        yield from call.finishing(output, None if isinstance(end, _ENDS) else end)

    async def finish_async(self, end: BaseException | None) -> None:
        if may_await(end):
            await awaiting(self.finishing(end))
        else:
            blocking(self.finishing(end))

    def abandon(self) -> None:
        blocking(self.finishing(None))

    __del__ = abandon


class _Proxy:
    """A stand-in for an SDK's object, which passes `isinstance` and has the object's other attributes."""

    def __init__(self, inner: Any, cls: type, tape: _Tape | None) -> None:
        self._inner = inner
        self._cls = cls
        self._tape = tape

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._cls

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def _finish(self, end: BaseException | None) -> None:
        if self._tape:
            blocking(self._tape.finishing(end))

    async def _finish_async(self, end: BaseException | None) -> None:
        if self._tape:
            await self._tape.finish_async(end)


class _Stream(_Proxy):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            event = next(self._inner)
        except BaseException as end:
            self._finish(end)
            raise
        if self._tape:
            self._tape.keep(event)
        return event

    def close(self) -> None:
        try:
            self._inner.close()
        finally:
            self._finish(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _AsyncStream(_Proxy):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            event = await anext(self._inner)
        except BaseException as end:
            await self._finish_async(end)
            raise
        if self._tape:
            self._tape.keep(event)
        return event

    async def close(self) -> None:
        try:
            await self._inner.close()
        finally:
            await self._finish_async(None)

    aclose = close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Manager(_Proxy):
    def __enter__(self) -> Any:
        try:
            return self._inner.__enter__()
        except BaseException as error:
            self._finish(error)
            raise

    def __exit__(self, *details: object) -> Any:
        try:
            return self._inner.__exit__(*details)
        finally:
            self._finish(None)


class _AsyncManager(_Proxy):
    async def __aenter__(self) -> Any:
        try:
            return await self._inner.__aenter__()
        except BaseException as error:
            await self._finish_async(error)
            raise

    async def __aexit__(self, *details: object) -> Any:
        try:
            return await self._inner.__aexit__(*details)
        finally:
            await self._finish_async(None)


class _Later:
    """An awaitable that starts a coroutine only when it is awaited, so that it may also never be."""

    def __init__(self, start: Callable[[], Awaitable[Any]]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, Any]:
        return self._start().__await__()


def _is_async(cls: type) -> bool:
    return hasattr(cls, "__aenter__")


def _tapped(stream: Any, tape: _Tape) -> _Proxy:
    cls = stream.__class__
    tape.shape |= {"class": cls, "response": Captured(getattr(stream, "response", None))}
    return (_AsyncStream if _is_async(cls) else _Stream)(stream, cls, tape)


def recorded_stream(call: Call, result: Any) -> _Proxy | None:
    """Returns a stand-in that records an SDK's stream as it is read, or None for any other result."""
    cls = result.__class__
    if is_stream_class(cls):
        return _tapped(result, _Tape(call))
    if not is_manager_class(cls):
        return None
    # A manager's helpers, such as `text_stream`, all read the raw stream that its request returns. That
    # request is private, and is the one thing here that rests on more than an SDK's documented interface.
    manager = result._inner if issubclass(type(result), _Proxy) else result
    prefix = f"_{cls.__name__}__"
    options = {name.removeprefix(prefix): item for name, item in vars(manager).items()}
    if (request := options.pop("api_request", None)) is None:
        return None
    options.pop("stream", None)
    tape = _Tape(call)
    tape.shape["manager"] = {
        "class": cls,
        "options": {name: item for name, item in options.items() if not is_unset_class(type(item))},
        "unset": {name: type(item) for name, item in options.items() if is_unset_class(type(item))},
    }

    async def tapped_async() -> _Proxy:
        return _tapped(await request, tape)

    tapped = _Later(tapped_async) if _is_async(cls) else lambda: _tapped(request(), tape)
    setattr(manager, f"{prefix}api_request", tapped)
    return (_AsyncManager if _is_async(cls) else _Manager)(result, cls, tape)


class _Playback:
    """The source of a replayed stream's events. After the last, it calls the function that ends the step."""

    def __init__(self, events: Iterator[Any], response: object, end: Callable[[], Any]) -> None:
        self._events = events
        self._end: Callable[[], Any] | None = end
        self.response = response

    def _take_end(self) -> Callable[[], Any] | None:
        end, self._end = self._end, None
        return end

    def __next__(self) -> Any:
        for event in self._events:
            return event
        if end := self._take_end():
            end()
        raise StopIteration

    def close(self) -> Any:
        self._events = iter(())
        self._end = None


class _AsyncPlayback(_Playback):
    async def __anext__(self) -> Any:
        for event in self._events:
            return event
        if end := self._take_end():
            await end()
        raise StopAsyncIteration

    async def close(self) -> None:
        super().close()


def replayed_stream(
    shape: dict[str, Any],
    events: list[Any],
    end: Callable[[], object],
    end_async: Callable[[], Awaitable[object]],
) -> object:
    """Returns the stream or manager that a step recorded. `end` and `end_async` raise its error, if any."""
    types = [shape["types"][position] for position, _ in zip(shape["order"], events, strict=False)]
    built = (
        cls.model_construct(**fields) if cls else fields for cls, fields in zip(types, events, strict=True)
    )

    def stream() -> _Proxy:
        cls = shape["class"]
        if _is_async(cls):
            return _AsyncStream(_AsyncPlayback(built, shape["response"], end_async), cls, None)
        return _Stream(_Playback(built, shape["response"], end), cls, None)

    if (manager := shape.get("manager")) is None:
        return stream()
    options = manager["options"] | {
        name: cls() for name, cls in manager["unset"].items() if is_unset_class(cls)
    }
    if not is_manager_class(manager["class"]) or any(isinstance(item, Unstored) for item in options.values()):
        raise ReplayError("a recorded stream cannot be rebuilt, since its output format could not be stored")

    # If there is no stream, then the request failed or was never made.
    def request() -> _Proxy:
        if "class" not in shape:
            end()
        return stream()

    async def request_async() -> _Proxy:
        if "class" not in shape:
            await end_async()
        return stream()

    return manager["class"](_Later(request_async) if _is_async(manager["class"]) else request, **options)
