"""The connection to one log."""

from collections.abc import Callable
from typing import Any

from ._native import Handle, InputError, NodeFile


class Connection:
    """The connection to a log in a folder or at a server, or to a file of nodes that can only be replayed.

    A forked child opens the log again on first use.
    """

    def __init__(self, source: Callable[[], Handle] | NodeFile) -> None:
        self._source = source
        self._own_handle = None if isinstance(source, NodeFile) else source()
        self._paths = self._own_handle.paths() if self._own_handle else None
        self._is_inherited = False
        self._is_closed = False

    @property
    def _handle(self) -> Handle:
        if self._own_handle is None or isinstance(self._source, NodeFile):
            raise InputError("this log was opened from a file of nodes, which can only be replayed")
        self._is_closed = False
        if self._is_inherited:
            self._own_handle = self._source()
            self._is_inherited = False
        return self._own_handle

    def _ask(self, path: str, /, **parameters: Any) -> list[Any]:
        return self._handle.ask(f"/v1/{path}", given(parameters))[0]

    def _ask_one(self, path: str, /, **parameters: Any) -> Any:
        return self._ask(path, **parameters)[0]


def given(parameters: dict[str, Any]) -> dict[str, Any]:
    """Returns the parameters of a request that are not None."""
    return {name: value for name, value in parameters.items() if value is not None}
