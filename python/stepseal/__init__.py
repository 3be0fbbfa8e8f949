"""An embedded, append-only Merkle log of what AI agents did and why."""

from ._evidence import Verdict, verify
from ._expected import Divergence
from ._history import Conflict, Diff, Difference, Merged
from ._log import Log, connect, open
from ._native import CheckError, Error, InputError, StorageError
from ._nodes import Change, Node, Run
from ._pages import Page, Pages
from ._reflect import Thought, self_reflection
from ._replay import Replay, ReplayMiss
from ._transaction import Receipt
from ._values import RecordedError, ReplayError, Unstored

__all__ = [
    "Change",
    "CheckError",
    "Conflict",
    "Diff",
    "Difference",
    "Divergence",
    "Error",
    "InputError",
    "Log",
    "Merged",
    "Node",
    "Page",
    "Pages",
    "Receipt",
    "RecordedError",
    "Replay",
    "ReplayError",
    "ReplayMiss",
    "Run",
    "StorageError",
    "Thought",
    "Unstored",
    "Verdict",
    "connect",
    "open",
    "self_reflection",
    "verify",
]
