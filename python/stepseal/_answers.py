"""Returning a recorded result in a replay, as a value, an awaitable or a stream."""

from __future__ import annotations

import asyncio
import heapq
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from ._expected import Expected
from ._values import RecordedError, ReplayError

# How many seconds longer than in the recording a replayed call waits to be cancelled.
_CANCEL_PATIENCE = 2.0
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


def answer(expected: Expected, form: str | None) -> Any:
    """Returns or raises a call's recorded result, in the form (such as a coroutine) that it now takes."""
    node = expected.node
    meta = node.meta if isinstance(node.meta, dict) else {}
    error = meta.get("error") if node.status == "error" else None
    if node.status == "error" and not isinstance(error, BaseException):
        error = RecordedError(error or node.output)

    def result() -> Any:
        if error:
            raise error
        return node.output

    async def awaited() -> Any:
        # The recorded call was cancelled by its caller, whose timeout or cancellation must come again.
        if isinstance(error, asyncio.CancelledError):
            await asyncio.sleep(meta.get("seconds", 0) + _CANCEL_PATIENCE)
            raise ReplayError(f"{node.name} was cancelled in the recording, at @{node.index}, and is not now")
        await _ends.setdefault(asyncio.get_running_loop(), _Ends()).wait(node.index)
        return result()

    def items() -> Generator[Any, None, Any]:
        for item in node.output or ():  # noqa: UP028, since a list cannot take what is sent
            yield item
        if meta.get("closed"):
            raise ReplayError(f"{node.name} was closed here in the recording, at @{node.index}")
        return meta.get("returned")

    def yielded() -> Generator[Any, None, Any]:
        returned = yield from items()
        result()
        return returned

    async def streamed() -> AsyncGenerator[Any]:
        for item in items():
            yield item
        await awaited()

    forms: dict[str | None, Callable[[], Any | Awaitable[Any]]] = {
        "coroutine": awaited,
        "generator": yielded,
        "async generator": streamed,
    }
    return forms.get(form or meta.get("form"), result)()
