"""Converting the Python types that JSON lacks to maps with the key `$py`."""

import collections
import dataclasses
import datetime as dt
import decimal
import enum
import fractions
import pathlib
import sys
import time
import types
import uuid
import zoneinfo
from typing import Any

from ._classes import is_kept_by_name
from ._describe import described
from ._http import tag_http
from ._native import Captured
from ._values import BASES, MAX_LISTED, TAG, VALIDATION_ERROR, Fields, Tagged, Unstored, name_of


def tag(value: object, is_input: bool) -> Fields:
    """Returns the tagged map that stands for a value which is not plain JSON.

    It never raises, since recording must not crash an agent.
    """
    try:
        if isinstance(value, type) and not is_input and is_kept_by_name(value):
            return {TAG: f"class {name_of(value)}"}
        tagged = _tag(value)
    except Exception:
        return {TAG: "unstored", "what": f"a {name_of(type(value))}", "opaque": True}
    # LangGraph gives each message a random id, which would keep any replayed call from matching.
    if is_input and str(tagged[TAG]).startswith("model langchain_core.messages."):
        tagged |= {"id": None, "$unset": []}
    return tagged


_TEXT_TAGS = {
    decimal.Decimal: "decimal",
    fractions.Fraction: "fraction",
    complex: "complex",
    uuid.UUID: "uuid",
    type(pathlib.Path()): "path",
    type(pathlib.PurePath()): "pure_path",
    dt.date: "date",
}


def _tag(value: Any) -> Fields:
    cls, numpy, pydantic = type(value), sys.modules.get("numpy"), sys.modules.get("pydantic")
    if cls is Tagged and TAG in value:
        return dict(value)
    if cls in _TEXT_TAGS:
        return {TAG: _TEXT_TAGS[cls], "value": str(value)}
    if cls in (dt.datetime, dt.time):
        zone = value.tzinfo.key if isinstance(value.tzinfo, zoneinfo.ZoneInfo) else None
        return {TAG: cls.__name__, "value": value.isoformat()} | _given(zone=zone, fold=value.fold)
    if cls is dt.timedelta:
        return {TAG: "timedelta", "value": [value.days, value.seconds, value.microseconds]}
    if cls is Unstored:
        return {TAG: "unstored"} | _given(**vars(value))
    if cls is time.struct_time:
        return {TAG: "struct_time", "value": list(value)}
    if pydantic and isinstance(value, getattr(sys.modules.get("pydantic.networks"), "_BaseUrl", ())):
        return {TAG: f"url {name_of(cls)}", "value": str(value)}
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        return _tag_array(numpy, value)
    if isinstance(value, enum.Enum):
        return {TAG: f"enum {name_of(cls)}", "value": value.value}
    if isinstance(value, BaseException):
        return _tag_exception(value)
    if dataclasses.is_dataclass(cls):
        fields = (field.name for field in dataclasses.fields(cls))
        given = {name: getattr(value, name) for name in fields if hasattr(value, name)}
        return {TAG: f"dataclass {name_of(cls)}"} | given | _attributes(value)
    if pydantic and isinstance(value, pydantic.BaseModel):
        unset = sorted(cls.model_fields.keys() - value.model_fields_set)
        return {TAG: f"model {name_of(cls)}", **dict(value)} | _given(**{"$unset": unset})
    if isinstance(value, tuple) and hasattr(cls, "_fields"):
        return {TAG: f"namedtuple {name_of(cls)}", **dict(zip(cls._fields, value, strict=True))}
    if cls is types.SimpleNamespace:
        return {TAG: "namespace", **vars(value)}
    return tag_http(value) or _tag_builtin(value)


def _tag_builtin(value: Any) -> Fields:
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
    for base in BASES:
        if isinstance(value, base):
            plain = str.__str__(value) if base is str else base(value)
            factory = getattr(value, "default_factory", None)
            named = factory.__name__ if factory in BASES else None
            return {TAG: f"subclass {name_of(cls)}", "value": plain} | _given(
                factory=named, attributes=_attributes(value)
            )
    return _tag(described(value))


def _given(**fields: object) -> Fields:
    return {name: item for name, item in fields.items() if item}


def _attributes(value: object) -> Fields:
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}


def _tag_array(numpy: Any, value: Any) -> Fields:
    array = numpy.asarray(value)
    if isinstance(value, numpy.ndarray) and type(value) is not numpy.ndarray:
        return _tag(described(value))
    is_small = array.size <= MAX_LISTED and array.itemsize <= MAX_LISTED
    is_listed = array.dtype.kind == "O" or array.dtype.char in "?bhilqBHILQefdU" and is_small
    if array.dtype.hasobject and not is_listed:
        return _tag(described(value))
    return {
        TAG: "ndarray" if isinstance(value, numpy.ndarray) else "numpy",
        "dtype": numpy.lib.format.dtype_to_descr(array.dtype),
        "shape": list(array.shape),
        "value": array.ravel().tolist() if is_listed else array.tobytes(),
    }


def _tag_exception(error: BaseException) -> Fields:
    # An OSError keeps its file's name out of `args`.
    args = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    fields = {name: item for name, item in vars(error).items() if not name.startswith("__")}
    fields |= {"__cause__": error.__cause__} if error.__cause__ else {}
    fields |= _given(name=error.name, path=error.path) if isinstance(error, ImportError) else {}
    if name_of(type(error)) == VALIDATION_ERROR:
        invalid: Any = error
        args = (invalid.title, invalid.errors(include_url=False, include_context=False))
    return {
        TAG: f"exception {name_of(type(error))}",
        "message": str(error),
        "args": list(args),
        **{f".{name}": item for name, item in fields.items()},
    }
