"""The types that stand for stored values which are not plain JSON."""

import dataclasses
import sys
import types
import warnings
from typing import Any

# The key that says which of Python's types a stored map stands for.
TAG = "$py"
Fields = dict[str, Any]
# The built-in types whose subclasses are stored as their plain value.
BASES: tuple[type[Any], ...] = (dict, list, str, bytes, int, float, tuple, set, frozenset)
VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"
# The most elements of a numpy array that are stored as a list. A larger array is stored as its bytes.
MAX_LISTED = 256


class Tagged(dict[str, Any]):
    """A stored object that has not been rebuilt: a dictionary of its fields, with its class under "$py".

    `stepseal.rebuild` turns it into the object. Recording it stores the same value again.
    """


class RecordedError(Exception):
    """Raised in a replay in place of a recorded exception whose class this program has not loaded."""


class UnstoredWarning(UserWarning):
    """A step's output could not be stored whole, so a replay would return a placeholder in it."""


@dataclasses.dataclass(frozen=True)
class Unstored:
    """A placeholder for an object that could not be stored, and was only described.

    If the object was an HTTP response, the placeholder still has its `status_code`.
    """

    what: str
    # A hash of the object's content or public data, which distinguishes it from others of its type.
    digest: str | None = dataclasses.field(default=None, compare=False, repr=False)
    status: dict[str, int] = dataclasses.field(default_factory=dict, compare=False, repr=False)
    # Whether the object had content that could not be hashed, so that no replayed call can match it.
    opaque: bool = dataclasses.field(default=False, compare=False, repr=False)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("status", ()):
            return self.status[name]
        raise AttributeError(f"{name!r} was not recorded: this stands for {vars(self).get('what')}")


def name_of(cls: type) -> str:
    """Returns the name under which a class is stored."""
    return f"{cls.__module__}:{cls.__qualname__}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issues a warning that points at the nearest caller outside this package."""
    frame: types.FrameType | None = sys._getframe()
    level = 1
    while frame and str(frame.f_globals.get("__name__")).startswith("stepseal."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
