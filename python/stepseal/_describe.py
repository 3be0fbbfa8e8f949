"""Describing objects that cannot be stored, so that a replay can still tell one from another.

A description never holds an object's repr or text, which may have a client's secrets.
"""

import contextlib
import contextvars
import dataclasses
import enum
import functools
import hashlib
import inspect
import io
import logging
import os
import re
import stat
import tempfile
import types
import weakref
from collections.abc import Mapping, MappingView, Sequence, Set
from typing import Any

from ._native import Captured
from ._values import BASES, Fields, Unstored, name_of

_MAX_FILE_BYTES = 64 << 20
# The most objects that are looked at for one description, and how deep they may lie in one another.
_MAX_OBJECTS = 10_000
_MAX_DEPTH = 8
# An object with one of these has content that its attributes may not show.
_CONTENT_PROTOCOLS = ("__iter__", "__aiter__", "__await__", "__array__", "__array_interface__")


class _OpaqueError(Exception):
    """An object has content that cannot be read without changing it."""


@dataclasses.dataclass
class _Walk:
    """The state of one description: the ids of the objects on the way down, and how many were looked at."""

    is_shallow: bool
    path: list[int] = dataclasses.field(default_factory=list)
    count: int = 0


_walk = contextvars.ContextVar[_Walk | None]("stepseal_walk", default=None)


def described(value: Any, *, is_shallow: bool = False) -> Unstored:
    """Returns a placeholder for an object, with a hash of its content or its data.

    With `is_shallow`, only the object's own public data is hashed.
    """
    if _has_name(value):
        what = f"the {type(value).__name__} {value.__qualname__}"
    else:
        what = f"a {name_of(type(value))}"
    walk = _walk.get() or _Walk(is_shallow)
    if inspect.ismodule(value) or id(value) in walk.path or walk.is_shallow and walk.path:
        return Unstored(what)
    walk.count += 1
    if walk.count > _MAX_OBJECTS or len(walk.path) >= _MAX_DEPTH:
        return Unstored(what, opaque=True)
    token = _walk.set(walk)
    walk.path.append(id(value))
    try:
        content = _public_data(value) if walk.is_shallow else _content(value, is_nested=len(walk.path) > 1)
        captured = Captured(content, True)
    except _OpaqueError:
        return Unstored(what, opaque=True)
    finally:
        walk.path.pop()
        _walk.reset(token)
    digest = hashlib.sha256(captured.stored()).hexdigest()[:16] if content else None
    # Code that catches an HTTP client's error reads the response's status code.
    code = content.get("status_code")
    return Unstored(what, digest, {"status_code": code} if type(code) is int else {}, bool(captured.opaque))


_instance_names: dict[int, str] = {}


def instance_name(instance: object) -> str:
    """Returns a name for the object whose method is called: its type, and a hash of its public data.

    The data is that of the first call. Later steps may change it, and a replay does not repeat such changes.
    """
    if (name := _instance_names.get(id(instance))) is None:
        what = contextvars.Context().run(described, instance, is_shallow=True)
        name = f"{what.what} {what.digest or ''}".strip()
        with contextlib.suppress(TypeError):
            weakref.finalize(instance, _instance_names.pop, id(instance), None).atexit = False
            _instance_names[id(instance)] = name
    return name


def _has_name(value: object) -> bool:
    return (isinstance(value, type) or inspect.isroutine(value)) and hasattr(value, "__qualname__")


def _content(value: Any, is_nested: bool) -> Fields:
    """Returns what tells an object from others of its type. Raises `_OpaqueError` if that is hidden."""
    match value:
        case types.FunctionType():
            return _function_content(value)
        case types.MethodType():
            return {"self": instance_name(value.__self__)}
        case _ if _has_name(value):
            return {}
        # Even a hash of a secret could be used to test guesses at it.
        case _ if hasattr(type(value), "get_secret_value"):
            return {}
        case functools.partial():
            return {"function": value.func, "args": value.args, "keywords": value.keywords}
        case re.Pattern():
            return {"pattern": value.pattern, "flags": value.flags}
        case logging.Logger():
            return {"name": value.name}
        case tempfile.SpooledTemporaryFile():
            return _file_content(value._file)
        case tempfile._TemporaryFileWrapper():
            return _file_content(value.file)
        case io.IOBase():
            return _file_content(value)
        case Mapping():
            return {"entries": dict(value)}
        case MappingView() | Sequence():
            return {"items": list(value)}  # type: ignore[arg-type]
        case Set():
            return {"items": set(value)}
    if any(hasattr(type(value), name) for name in _CONTENT_PROTOCOLS):
        raise _OpaqueError
    # A context manager, such as a client, a connection or a lock, is a means of making a call, not its input.
    if hasattr(type(value), "__enter__") or hasattr(type(value), "__aenter__"):
        return _public_data(value)
    return _attribute_content(value, is_nested)


def _attribute_content(value: object, is_nested: bool) -> Fields:
    attributes = _attributes(value)
    public: Fields = {}
    for name, item in attributes.items():
        if name.startswith("_") or item is None:
            continue
        if _is_data(item):
            public[name] = item
        elif not callable(item) and (inner := Captured(item, True)).stored() != _undistinguished(item):
            public[name] = inner
    if public:
        return public
    if type(value).__new__ is object.__new__ and all(
        item is None or _is_data(item) for item in attributes.values()
    ):
        return attributes
    if is_nested:
        return {}
    raise _OpaqueError


def _undistinguished(value: object) -> bytes:
    """Returns the stored form of an object about which nothing but its type is known."""
    return Captured(Unstored(f"a {name_of(type(value))}")).stored()


def _attributes(value: object) -> Fields:
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    given = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return given | dict(getattr(value, "__dict__", {}))


def _public_data(value: object) -> Fields:
    return {name: item for name, item in _attributes(value).items() if name[0] != "_" and _is_data(item)}


def _is_data(value: object) -> bool:
    return (
        isinstance(value, (*BASES, enum.Enum))
        or dataclasses.is_dataclass(value)
        or hasattr(type(value), "model_fields")
    )


def _function_content(function: types.FunctionType) -> Fields:
    """Returns what tells apart functions of one name: a lambda's words, and a closure's constants."""
    code = function.__code__
    words = [*code.co_names, *code.co_consts] if code.co_name == "<lambda>" else []
    for cell in function.__closure__ or ():
        # A variable that has no value yet has an empty cell.
        with contextlib.suppress(ValueError):
            words.append(cell.cell_contents)
    constants = [word for word in words if type(word) in (str, bytes, int, float, bool)]
    return {"constants": constants} if constants else {}


def _file_content(file: Any) -> Fields:
    """Returns a file's position and a hash of all its content, without moving the position."""
    try:
        if not file.readable():
            return {"name": str(getattr(file, "name", ""))}
        if isinstance(file, io.StringIO):
            content = file.getvalue().encode(errors="surrogatepass")
        elif isinstance(file, io.BytesIO):
            content = file.getvalue()
        else:
            file.flush()
            found = os.fstat(file.fileno())
            if not stat.S_ISREG(found.st_mode) or found.st_size > _MAX_FILE_BYTES:
                raise _OpaqueError
            content = os.pread(file.fileno(), found.st_size, 0)
        return {"position": file.tell(), "content": hashlib.sha256(content).digest()}
    except (OSError, ValueError) as error:
        raise _OpaqueError from error
