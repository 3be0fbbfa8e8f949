"""Returning a recorded result in a replay, as a value, an awaitable or a stream."""

from __future__ import annotations

import asyncio
import heapq
import weakref
from collections.abc import AsyncGenerator, Generator
from typing import Any

from ._errors import note_failed_step
from ._expected import Expected
from ._native import ReplayError
from ._streams import replayed_stream
from ._values import RecordedError
from ._waiting import running_trio

# A replayed call waits to be cancelled for as long as all the steps so far took, and this many seconds more.
_CANCEL_GRACE = 2.0
# Enough turns of the event loop for a program to see one call end, and make its next call.
_TURNS_BETWEEN_ENDS = 24


class _Ends:
    """Makes an event loop's replayed calls end in their recorded order, since races depend on the order."""

    def __init__(self) -> None:
        self.waiting: list[tuple[int, int, asyncio.Future[None]]] = []

    def wait(self, index: int) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self._turn, _TURNS_BETWEEN_ENDS)
        heapq.heappush(self.waiting, (index, id(end := loop.create_future()), end))
        return end

    def _turn(self, left: int) -> None:
        if not left and not (end := heapq.heappop(self.waiting)[2]).cancelled():
            end.set_result(None)
        if self.waiting:
            asyncio.get_running_loop().call_soon(self._turn, left - 1 if left else _TURNS_BETWEEN_ENDS)


_ends = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Ends]()


class _Result:
    """A recorded result, with a method for each form in which a call can give it."""

    def __init__(self, expected: Expected) -> None:
        self._answer = expected.answer
        self._skipped_seconds = expected.skipped_seconds
        self._node = node = expected.node
        self.meta = node.meta if isinstance(node.meta, dict) else {}
        self._error: BaseException | None = None
        if node.status == "error" and not self.meta.get("returned_error"):
            error = self.meta.get("error")
            self._error = error if isinstance(error, BaseException) else RecordedError(error or node.output)

    def value(self) -> Any:
        if (events := self._answer.events()) is not None:
            return replayed_stream(self.meta["stream"], events, self._end_stream, self._end_stream_async)
        self._raise_error()
        return self._node.output

    async def awaited(self) -> Any:
        if "stream" not in self.meta:
            await self._wait_for_turn()
        return self.value()

    def yielded(self) -> Generator[Any, None, Any]:
        for item in self._node.output or ():  # noqa: UP028, since a list cannot take what is sent
            yield item
        self._end_stream()
        return self.meta.get("returned")

    async def yielded_async(self) -> AsyncGenerator[Any]:
        for item in self._node.output or ():
            yield item
        await self._end_stream_async()

    def _raise_error(self) -> None:
        if self._error:
            note_failed_step(self._error, self._node.key)
            raise self._error

    def _end_stream(self) -> None:
        if self.meta.get("closed"):
            raise ReplayError(f"{self._node.name} was closed here in the recording, at @{self._node.index}")
        self._raise_error()

    async def _end_stream_async(self) -> None:
        await self._wait_for_turn()
        self._end_stream()

    async def _wait_for_turn(self) -> None:
        node, loop, trio = self._node, asyncio._get_running_loop(), running_trio()
        # The recorded call was cancelled by its caller, whose timeout or cancellation must come again.
        if isinstance(self._error, trio.Cancelled if trio else asyncio.CancelledError):
            await (trio or asyncio).sleep(self._skipped_seconds + _CANCEL_GRACE)
            raise ReplayError(f"{node.name} was cancelled in the recording, at @{node.index}, and is not now")
        if loop:
            await _ends.setdefault(loop, _Ends()).wait(node.index)
        elif trio:
            await trio.lowlevel.checkpoint()


def answer(expected: Expected, form: str | None) -> Any:
    """Returns or raises a call's recorded result, in the form (such as a coroutine) that it now takes."""
    result = _Result(expected)
    match form or result.meta.get("form"):
        case "coroutine":
            return result.awaited()
        case "generator":
            return result.yielded()
        case "async generator":
            return result.yielded_async()
    return result.value()
