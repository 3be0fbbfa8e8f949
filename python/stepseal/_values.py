"""Converting the Python types that JSON lacks to maps with the key `$py`, and back.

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
import hashlib
import inspect
import pathlib
import sys
import time
import types
import uuid
import zoneinfo
from collections.abc import Callable, Iterator
from typing import Any, cast

from ._native import Captured, Error

TAG = "$py"
Tagged = dict[str, Any]

# The most elements of a numpy array that are stored as a list. A larger array is stored as its bytes.
_MAX_LISTED = 256
# While this is set, a value that cannot be rebuilt is an error. Otherwise it stays a dictionary.
must_rebuild = contextvars.ContextVar("stepseal_must_rebuild", default=False)


class ReplayError(Error):
    """A recording cannot give what the program asks for."""


class RecordedError(Exception):
    """Raised in a replay in place of a recorded exception whose class this program has not loaded."""


@dataclasses.dataclass(frozen=True)
class Unstored:
    """A placeholder for an object that could not be stored, and was only described.

    If the object was an HTTP response, the placeholder still has its `status_code`.
    """

    what: str
    # A hash of the object's public data, which distinguishes it from others of its type.
    digest: str | None = dataclasses.field(default=None, compare=False, repr=False)
    status: dict[str, int] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("status", ()):
            return self.status[name]
        raise AttributeError(f"{name!r} was not recorded: this stands for {vars(self).get('what')}")


def tag(value: object, is_input: bool) -> Tagged:
    """Returns the tagged map that stands for a value which is not plain JSON.

    It never raises, since recording must not crash an agent.
    """
    try:
        tagged = _tag(value)
    except Exception:
        return {TAG: "unstored", "what": f"a {name_of(type(value))}"}
    # LangGraph gives each message a random id, which would keep any replayed call from matching.
    if is_input and tagged[TAG].startswith("model langchain_core.messages."):
        tagged |= {"id": None, "$unset": []}
    return tagged


_is_describing = contextvars.ContextVar("stepseal_is_describing", default=False)


def described(value: object) -> Unstored:
    """Returns a placeholder for an object, without its repr or text, which may hold a client's secrets."""
    if inspect.isroutine(value) or isinstance(value, type):
        return Unstored(f"the {type(value).__name__} {value.__qualname__}")
    what = f"a {name_of(type(value))}"
    if _is_describing.get() or inspect.ismodule(value):
        return Unstored(what)
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    fields = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    data = {name: item for name, item in fields.items() if name[0] != "_" and _is_data(item)}
    describing = _is_describing.set(True)
    try:
        digest = hashlib.sha256(Captured(data, True).stored()).hexdigest()[:16] if data else None
    finally:
        _is_describing.reset(describing)
    # Code that catches an HTTP client's error reads the response's status code.
    return Unstored(
        what, digest, {"status_code": code} if type(code := data.get("status_code")) is int else {}
    )


def _is_data(value: object) -> bool:
    return (
        isinstance(value, (*_BASES, enum.Enum))
        or dataclasses.is_dataclass(value)
        or hasattr(type(value), "model_fields")
    )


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
            factory = getattr(value, "default_factory", None)
            named = factory.__name__ if factory in _BASES else None
            return {TAG: f"subclass {name_of(cls)}", "value": plain} | _given(
                factory=named, attributes=_attributes(value)
            )
    return _tag(described(value))


def _given(**fields: object) -> Tagged:
    return {name: item for name, item in fields.items() if item}


def _attributes(value: object) -> Tagged:
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if name[0] != "_"}


_BASES: tuple[type[Any], ...] = (dict, list, str, bytes, int, float, tuple, set, frozenset)


def _tag_array(numpy: Any, value: Any) -> Tagged:
    array = numpy.asarray(value)
    if isinstance(value, numpy.ndarray) and type(value) is not numpy.ndarray:
        return _tag(described(value))
    is_listed = array.dtype.kind == "O" or array.dtype.char in "?bhilqBHILQefdU" and array.size <= _MAX_LISTED
    if array.dtype.hasobject and not is_listed:
        return _tag(described(value))
    return {
        TAG: "ndarray" if isinstance(value, numpy.ndarray) else "numpy",
        "dtype": numpy.lib.format.dtype_to_descr(array.dtype),
        "shape": list(array.shape),
        "value": array.ravel().tolist() if is_listed else array.tobytes(),
    }


_VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"


def _tag_exception(error: BaseException) -> Tagged:
    # An OSError keeps its file's name out of `args`.
    args = OSError.__reduce__(error)[1] if isinstance(error, OSError) else error.args
    fields = {name: item for name, item in vars(error).items() if not name.startswith("__")}
    fields |= {"__cause__": error.__cause__} if error.__cause__ else {}
    fields |= _given(name=error.name, path=error.path) if isinstance(error, ImportError) else {}
    if name_of(type(error)) == _VALIDATION_ERROR:
        invalid: Any = error
        args = (invalid.title, invalid.errors(include_url=False, include_context=False))
    return {
        TAG: f"exception {name_of(type(error))}",
        "message": str(error),
        "args": list(args),
        **{f".{name}": item for name, item in fields.items()},
    }


def untag(tagged: Tagged) -> object:
    """Rebuilds the value that a tagged map stands for. The values inside the map are rebuilt already.

    If that fails, it raises `ReplayError` while `must_rebuild` is set, and otherwise returns the map.
    """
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
            instant = dt.datetime.fromisoformat(value).replace(fold=fields.get("fold", 0))
            return instant.astimezone(zoneinfo.ZoneInfo(fields["zone"])) if "zone" in fields else instant
        case "time":
            clock = dt.time.fromisoformat(value).replace(fold=fields.get("fold", 0))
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
            return Unstored(**fields)
        case "struct_time":
            return time.struct_time(value)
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
            instance, declared = object.__new__(cls), {field.name for field in dataclasses.fields(cls)}
            for key, item in fields.items():
                if key in declared:
                    object.__setattr__(instance, key, item)
                else:
                    vars(instance)[key] = item
            return instance
        case "model":
            return _untag_model(_loaded(name, _module("pydantic").BaseModel), fields)
        case "url":
            return _loaded(name, _module("pydantic.networks")._BaseUrl)(fields["value"])
        case "namedtuple":
            cls = _loaded(name, tuple)
            return tuple.__new__(cls, [fields[field] for field in cls._fields])
        case "subclass":
            instance = _untag_subclass(name, fields["value"])
            getattr(instance, "__dict__", {}).update(fields.get("attributes", {}))
            if isinstance(instance, collections.defaultdict) and "factory" in fields:
                instance.default_factory = next(base for base in _BASES if base.__name__ == fields["factory"])
            return instance
        case "exception":
            return _untag_exception(name, fields)
    raise LookupError("it is of no known sort")


def _untag_model(cls: Any, fields: Tagged) -> object:
    """Rebuilds a pydantic model. `model_construct` would do, but it mistakes field names for aliases."""
    model, unset = cls.__new__(cls), fields.pop("$unset", ())
    extra = {name: item for name, item in fields.items() if name not in cls.model_fields}
    state = {
        "__dict__": {name: item for name, item in fields.items() if name not in extra},
        "__pydantic_fields_set__": fields.keys() - unset,
        "__pydantic_extra__": extra if cls.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": None,
    }
    model.__setstate__(state)
    model.model_post_init(None)
    return model


def _untag_subclass(name: str, value: Any) -> object:
    base = next(base for base in _BASES if type(value) is base)
    cls = _loaded(name, base)
    if base not in (dict, list, set):
        return base.__new__(cls, value)
    instance = base.__new__(cls)
    (collections.OrderedDict if issubclass(cls, collections.OrderedDict) else base).__init__(instance, value)
    return instance


def _untag_exception(name: str, fields: Tagged) -> BaseException:
    if name == _VALIDATION_ERROR and (core := sys.modules.get("pydantic_core")):
        title, faults = fields["args"]
        known = [fault | {"type": core.PydanticCustomError(fault["type"], fault["msg"])} for fault in faults]
        return cast(BaseException, core.ValidationError.from_exception_data(title, known))
    try:
        cls = _loaded(name, BaseException)
        builtin = next(
            base for base in cls.__mro__ if base.__module__ == "builtins" and issubclass(base, BaseException)
        )
        error: BaseException = builtin.__new__(cls, *fields["args"])
        builtin.__init__(error, *fields["args"])
    except (LookupError, TypeError):
        return RecordedError(f"{name}: {fields['message']}")
    for key, item in fields.items():
        if key == ".__cause__" or key in (".name", ".path") and isinstance(error, ImportError):
            object.__setattr__(error, key[1:], item)
        elif key.startswith("."):
            vars(error)[key[1:]] = item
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
    # The class may be local to a function, or its module may be `__main__` only when recording or replaying.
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
