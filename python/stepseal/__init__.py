"""An embedded, append-only Merkle log of what AI agents did and why."""

from ._decode import rebuild
from ._evidence import Citation, Verdict, verify
from ._expected import Divergence
from ._history import Conflict, Diff, Difference, Merged
from ._log import Log, connect, open
from ._native import CheckError, Error, ForkError, InputError, ReplayError, StorageError
from ._nodes import Change, Node
from ._pages import Page, Pages
from ._reflect import Thought, self_reflection
from ._replay import Replay, ReplayMiss, UnfinishedError
from ._totals import Run, Stats
from ._transaction import Receipt
from ._values import RecordedError, Tagged, Unstored, UnstoredWarning

__all__ = [
    "Change",
    "CheckError",
    "Citation",
    "Conflict",
    "Diff",
    "Difference",
    "Divergence",
    "Error",
    "ForkError",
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
    "Stats",
    "StorageError",
    "Tagged",
    "Thought",
    "UnfinishedError",
    "Unstored",
    "UnstoredWarning",
    "Verdict",
    "connect",
    "open",
    "rebuild",
    "self_reflection",
    "verify",
]
