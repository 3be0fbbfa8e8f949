"""Converting stored maps with the key `$py` back to Python values.

Anyone who may append can store any map. So each field's type is checked, and no value is built that takes
much more time or memory than its stored form.
"""

import collections
import contextlib
import contextvars
import datetime as dt
import decimal
import enum
import fractions
import pathlib
import time
import types
import uuid
import zoneinfo
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ._classes import loaded_module
from ._instances import build_instance
from ._native import Captured, ReplayError
from ._values import MAX_LISTED, TAG, Fields, Tagged, Unstored

T = TypeVar("T")

# Filling a set takes quadratic time in the number of its items that have one hash.
_MAX_EQUAL_HASHES = 64

_AS_TEXT: dict[str, Callable[[str], object]] = {
    "decimal": decimal.Decimal,
    "fraction": lambda text: fractions.Fraction(*map(int, text.split("/"))),
    "complex": complex,
    "uuid": uuid.UUID,
    "path": pathlib.Path,
    "pure_path": pathlib.PurePath,
    "date": dt.date.fromisoformat,
}


class Building(enum.Enum):
    """Whether instances of the program's own classes are built."""

    NEVER = enum.auto()
    IF_LOADED = enum.auto()
    ALWAYS = enum.auto()


_building = contextvars.ContextVar("stepseal_building", default=Building.NEVER)


@contextlib.contextmanager
def building(choice: Building) -> Iterator[None]:
    """Sets whether the values that are read in the block become instances of the program's classes."""
    token = _building.set(choice)
    try:
        yield
    finally:
        _building.reset(token)


def rebuild(value: Any) -> Any:
    """Returns a copy of a payload in which each `Tagged` map has become the object that it stands for.

    A map stays as it is if the program has not loaded its class.
    """
    with building(Building.IF_LOADED):
        return Captured(value).restored()


def untag(tagged: Fields) -> object:
    """Returns the value that a tagged map stands for. The values inside the map are converted already.

    If that fails, it returns the map as a `Tagged`, or raises `ReplayError` if instances must be built.
    """
    try:
        sort, _, name = tagged[TAG].partition(" ")
        fields = {key: item for key, item in tagged.items() if key != TAG}
        if not name:
            return _build(sort, fields)
        if _building.get() is not Building.NEVER:
            return build_instance(sort, name, fields)
    except Exception as error:
        if _building.get() is Building.ALWAYS:
            raise ReplayError(f"a recorded {tagged[TAG]} cannot be rebuilt: {error}") from error
    return Tagged(tagged)


def _exactly(cls: type[T], value: object) -> T:
    if type(value) is not cls:
        raise TypeError(f"it has a {type(value).__name__} in place of a {cls.__name__}")
    return value


def _hashable(items: list[Any]) -> list[Any]:
    if max(collections.Counter(map(hash, items)).values(), default=0) > _MAX_EQUAL_HASHES:
        raise ValueError("too many of its items have one hash")
    return items


def _build(sort: str, fields: Fields) -> object:
    value: Any = fields.get("value")
    if sort in _AS_TEXT:
        return _AS_TEXT[sort](_exactly(str, value))
    match sort:
        case "tuple":
            return tuple(_exactly(list, fields["items"]))
        case "set":
            return set(_hashable(_exactly(list, fields["items"])))
        case "frozenset":
            return frozenset(_hashable(_exactly(list, fields["items"])))
        case "dict":
            entries = [_exactly(list, entry) for entry in _exactly(list, fields["items"])]
            _hashable([key for key, _ in entries])
            return dict(entries)
        case "deque":
            return collections.deque(_exactly(list, fields["items"]), fields["maxlen"])
        case "datetime":
            instant = dt.datetime.fromisoformat(value).replace(fold=fields.get("fold", 0))
            return instant.astimezone(zoneinfo.ZoneInfo(fields["zone"])) if "zone" in fields else instant
        case "time":
            clock = dt.time.fromisoformat(value).replace(fold=fields.get("fold", 0))
            return clock.replace(tzinfo=zoneinfo.ZoneInfo(fields["zone"])) if "zone" in fields else clock
        case "timedelta":
            return dt.timedelta(*_exactly(list, value))
        case "str":
            return value.decode(errors="surrogatepass")
        case "int":
            return int(value, 16)
        case "bytearray":
            return bytearray(_exactly(bytes, value))
        case "range":
            return range(*_exactly(list, value))
        case "namespace":
            return types.SimpleNamespace(**fields)
        case "unstored":
            return Unstored(**fields)
        case "struct_time":
            return time.struct_time(tuple(_exactly(list, value)))
        case "ndarray" | "numpy":
            array = _build_array(loaded_module("numpy"), fields)
            return array if sort == "ndarray" else array[()]
    raise LookupError("it is of no known sort")


def _build_array(numpy: Any, fields: Fields) -> Any:
    if not _is_plain(fields["dtype"]):
        raise TypeError("its type is not plain data")
    dtype = numpy.lib.format.descr_to_dtype(fields["dtype"])
    shape = [_exactly(int, length) for length in _exactly(list, fields["shape"])]
    if isinstance(fields["value"], bytes):
        return numpy.frombuffer(fields["value"], dtype).copy().reshape(shape)
    items = _exactly(list, fields["value"])
    if dtype.kind != "O":
        # Each character of the longest text takes four bytes in every item.
        longest = max((len(item) for item in items if type(item) is str), default=0)
        if len(items) > MAX_LISTED or dtype.itemsize > MAX_LISTED + 4 * longest or not _is_plain(items):
            raise ValueError("it is far larger than its stored form")
    return numpy.fromiter(items, dtype, len(items)).reshape(shape)


def _is_plain(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return all(map(_is_plain, value))
    return type(value) in (str, int, float, bool)
