"""Python's types that JSON lacks, as maps with the key `$py`, and back.

Stored data never chooses what is imported: a class is looked for only among those that the program has
loaded, and is filled in without its constructor.
"""

import collections
import contextvars
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import pathlib
import sys
import types
import uuid
import zoneinfo
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from ._native import Captured, Error

TAG = "$py"
Tagged = dict[str, Any]

# A larger array is stored as its bytes.
_MOST_LISTED = 256
# While this is set, a value that cannot be rebuilt is an error. Otherwise it stays a dictionary.
must_rebuild = contextvars.ContextVar("stepseal_must_rebuild", default=False)


class ReplayError(Error):
    """A recording cannot give what the program asks for."""


class RecordedError(Exception):
    """Stands in a replay for an exception whose class this program has not loaded."""


@dataclasses.dataclass(frozen=True)
class Unstored:
    """Stands for an object that could only be described."""

    what: str

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{name!r} was not recorded: this stands for {self.__dict__.get('what')}")


def tag(value: object) -> Tagged:
    """What stands for a value that is not plain. It never raises, since recording must not crash an agent."""
    try:
        return _tag(value)
    except Exception:
        return _described(value)


def _described(value: object) -> Tagged:
    # A repr may hold a client's credentials.
    return {TAG: "unstored", "what": f"a {name_of(type(value))}"}


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


_AS_TEXT: dict[str, Callable[[str], object]] = {
    "decimal": decimal.Decimal,
    "fraction": fractions.Fraction,
    "complex": complex,
    "uuid": uuid.UUID,
    "path": pathlib.Path,
    "pure_path": pathlib.PurePath,
    "date": dt.date.fromisoformat,
}
_TEXT_TAGS = {
    decimal.Decimal: "decimal",
    fractions.Fraction: "fraction",
    complex: "complex",
    uuid.UUID: "uuid",
    type(pathlib.Path()): "path",
    type(pathlib.PurePath()): "pure_path",
    dt.date: "date",
}
_COLLECTIONS: dict[str, Callable[[Any], object]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
}


def _tag(value: Any) -> Tagged:
    cls, numpy, pydantic = type(value), sys.modules.get("numpy"), sys.modules.get("pydantic")
    if cls in _TEXT_TAGS:
        return {TAG: _TEXT_TAGS[cls], "value": str(value)}
    if cls in (dt.datetime, dt.time):
        zone = value.tzinfo.key if isinstance(value.tzinfo, zoneinfo.ZoneInfo) else None
        return {TAG: cls.__name__, "value": value.isoformat(), **({"zone": zone} if zone else {})}
    if cls is dt.timedelta:
        return {TAG: "timedelta", "value": [value.days, value.seconds, value.microseconds]}
    if cls is Unstored:
        return {TAG: "unstored", "what": value.what}
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        return _tag_array(numpy, value)
    if isinstance(value, enum.Enum):
        return {TAG: f"enum {name_of(cls)}", "value": value.value}
    if isinstance(value, BaseException):
        return _tag_exception(value)
    if dataclasses.is_dataclass(cls):
        fields = (field.name for field in dataclasses.fields(cls))
        return {TAG: f"dataclass {name_of(cls)}"} | {
            name: getattr(value, name) for name in fields if hasattr(value, name)
        }
    if pydantic and isinstance(value, pydantic.BaseModel):
        unset = sorted(cls.model_fields.keys() - value.model_fields_set)
        return {TAG: f"model {name_of(cls)}", **dict(value), **({"$unset": unset} if unset else {})}
    if isinstance(value, tuple) and hasattr(cls, "_fields"):
        return {TAG: f"namedtuple {name_of(cls)}", **dict(zip(cls._fields, value, strict=True))}
    if cls is types.SimpleNamespace:
        return {TAG: "namespace", **vars(value)}
    return _tag_builtin(value)


def _tag_builtin(value: Any) -> Tagged:
    cls = type(value)
    if cls is str:
        return {TAG: "str", "value": value.encode(errors="surrogatepass")}
    if cls is int:
        return {TAG: "int", "value": hex(value)}
    if cls in (bytearray, memoryview):
        return {TAG: "bytearray", "value": bytes(value)}
    if cls in (set, frozenset):
        # A set's own order differs from one process to the next.
        return {TAG: cls.__name__, "items": sorted(map(Captured, value), key=Captured.stored)}
    if cls is tuple:
        return {TAG: "tuple", "items": list(value)}
    if cls is collections.deque:
        return {TAG: "deque", "items": list(value), "maxlen": value.maxlen}
    if cls is range:
        return {TAG: "range", "value": [value.start, value.stop, value.step]}
    if cls is dict:
        return {TAG: "dict", "items": [list(entry) for entry in value.items()]}
    for base in _BASES:
        if isinstance(value, base):
            plain = str.__str__(value) if base is str else base(value)
            return {TAG: f"subclass {name_of(cls)}", "value": plain}
    return _described(value)


_BASES: tuple[type[Any], ...] = (dict, list, str, bytes, int, float, tuple, set, frozenset)


def _tag_array(numpy: Any, value: Any) -> Tagged:
    array = numpy.asarray(value)
    if isinstance(value, numpy.ndarray) and type(value) is not numpy.ndarray:
        return _described(value)
    is_listed = (
        array.dtype.kind == "O" or array.dtype.char in "?bhilqBHILQefdU" and array.size <= _MOST_LISTED
    )
    if array.dtype.hasobject and not is_listed:
        return _described(value)
    return {
        TAG: "ndarray" if isinstance(value, numpy.ndarray) else "numpy",
        "dtype": numpy.lib.format.dtype_to_descr(array.dtype),
        "shape": list(array.shape),
        "value": array.ravel().tolist() if is_listed else array.tobytes(),
    }


def _tag_exception(error: BaseException) -> Tagged:
    # An OSError keeps its file's name out of `args`.
    args = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    fields = {name: item for name, item in vars(error).items() if not name.startswith("__")}
    return {
        TAG: f"exception {name_of(type(error))}",
        "message": str(error),
        "args": list(args),
        **{f".{name}": item for name, item in fields.items()},
    }


def untag(tagged: Tagged) -> object:
    """The value that a tagged map stands for. All that it holds is rebuilt already."""
    try:
        sort, _, name = tagged[TAG].partition(" ")
        fields = {key: item for key, item in tagged.items() if key != TAG}
        return _untag_instance(sort, name, fields) if name else _untag_builtin(sort, fields)
    except Exception as error:
        if must_rebuild.get():
            raise ReplayError(f"a recorded {tagged[TAG]} cannot be rebuilt: {error}") from error
        return tagged


def _untag_builtin(sort: str, fields: Tagged) -> object:
    value: Any = fields.get("value")
    if sort in _AS_TEXT:
        return _AS_TEXT[sort](value)
    if sort in _COLLECTIONS:
        return _COLLECTIONS[sort](fields["items"])
    match sort:
        case "datetime":
            instant = dt.datetime.fromisoformat(value)
            return instant.astimezone(zoneinfo.ZoneInfo(fields["zone"])) if "zone" in fields else instant
        case "time":
            clock = dt.time.fromisoformat(value)
            return clock.replace(tzinfo=zoneinfo.ZoneInfo(fields["zone"])) if "zone" in fields else clock
        case "timedelta":
            return dt.timedelta(*value)
        case "str":
            return value.decode(errors="surrogatepass")
        case "int":
            return int(value, 16)
        case "bytearray":
            return bytearray(memoryview(value))
        case "deque":
            return collections.deque(fields["items"], fields["maxlen"])
        case "range":
            return range(*value)
        case "namespace":
            return types.SimpleNamespace(**fields)
        case "unstored":
            return Unstored(fields["what"])
        case "ndarray" | "numpy":
            array = _untag_array(_module("numpy"), fields)
            return array if sort == "ndarray" else array[()]
    raise LookupError("it is of no known sort")


def _untag_array(numpy: Any, fields: Tagged) -> Any:
    dtype, value = numpy.lib.format.descr_to_dtype(fields["dtype"]), fields["value"]
    flat = (
        numpy.frombuffer(value, dtype).copy()
        if isinstance(value, bytes)
        else numpy.fromiter(value, dtype, len(value))
    )
    return flat.reshape(fields["shape"])


def _untag_instance(sort: str, name: str, fields: Tagged) -> object:
    match sort:
        case "enum":
            return _loaded(name, enum.Enum)(fields["value"])
        case "dataclass":
            cls = _loaded(name, object)
            instance = object.__new__(cls)
            for field in dataclasses.fields(cls):
                if field.name in fields:
                    object.__setattr__(instance, field.name, fields[field.name])
            return instance
        case "model":
            cls, unset = _loaded(name, _module("pydantic").BaseModel), fields.pop("$unset", ())
            return cls.model_construct(fields.keys() - unset, **fields)
        case "namedtuple":
            cls = _loaded(name, tuple)
            return tuple.__new__(cls, [fields[field] for field in cls._fields])
        case "subclass":
            return _untag_subclass(name, fields["value"])
        case "exception":
            return _untag_exception(name, fields)
    raise LookupError("it is of no known sort")


def _untag_subclass(name: str, value: Any) -> object:
    base = next(base for base in _BASES if type(value) is base)
    cls = _loaded(name, base)
    if base not in (dict, list, set):
        return base.__new__(cls, value)
    instance = base.__new__(cls)
    (collections.OrderedDict if issubclass(cls, collections.OrderedDict) else base).__init__(instance, value)
    return instance


def _untag_exception(name: str, fields: Tagged) -> BaseException:
    try:
        cls = _loaded(name, BaseException)
        builtin = next(
            base for base in cls.__mro__ if base.__module__ == "builtins" and issubclass(base, BaseException)
        )
        error: BaseException = builtin.__new__(cls, *fields["args"])
        builtin.__init__(error, *fields["args"])
    except (LookupError, TypeError):
        return RecordedError(f"{name}: {fields['message']}")
    vars(error).update({key[1:]: item for key, item in fields.items() if key.startswith(".")})
    return error


def _module(name: str) -> Any:
    if name not in sys.modules:
        raise LookupError(f"import {name} first")
    return sys.modules[name]


def _loaded(name: str, base: type) -> Any:
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        # Unlike getattr, this runs no module's lazy imports.
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type) and issubclass(found, base):
        return found
    # It may be local to a function, or its module may be the script on one side only.
    named = [
        cls
        for cls in _subclasses(base)
        if cls.__qualname__ == path and (module == "__main__" or cls.__module__ in (module, "__main__"))
    ]
    if not named:
        raise LookupError(f"import {name} first")
    return named[-1]


def _subclasses(base: type) -> Iterator[type]:
    waiting = collections.deque([base])
    while waiting:
        below: list[type] = type.__subclasses__(waiting.popleft())
        yield from below
        waiting.extend(below)
