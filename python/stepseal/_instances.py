"""Building instances of the program's own classes from their stored fields, without their constructors."""

import collections
import dataclasses
import enum
import sys
from typing import Any, cast

from ._classes import is_kept_by_name, loaded_class, loaded_module
from ._http import build_request, build_response
from ._values import BASES, VALIDATION_ERROR, Fields, RecordedError

# The fields that must be lists, for each sort of class.
_LISTS = {"model": ["$unset"], "exception": ["args"]}


def build_instance(sort: str, name: str, fields: Fields) -> object:
    """Returns the object of the class `name` that has these fields. `sort` is the kind of class."""
    # Anything else might be a range, which is far larger than its stored form.
    if not all(type(fields.get(key, [])) is list for key in _LISTS.get(sort, ())):
        raise TypeError("a list is missing")
    match sort:
        case "class" if is_kept_by_name(cls := loaded_class(name, object)):
            return cls
        case "request":
            return build_request(name, fields)
        case "response":
            return build_response(name, fields)
        case "enum":
            return loaded_class(name, enum.Enum)(fields["value"])
        case "dataclass":
            cls = loaded_class(name, object)
            instance, declared = object.__new__(cls), {field.name for field in dataclasses.fields(cls)}
            for key, item in fields.items():
                if key in declared:
                    object.__setattr__(instance, key, item)
                else:
                    vars(instance)[key] = item
            return instance
        case "model":
            return _build_model(loaded_class(name, loaded_module("pydantic").BaseModel), fields)
        case "url":
            return loaded_class(name, loaded_module("pydantic.networks")._BaseUrl)(fields["value"])
        case "namedtuple":
            cls = loaded_class(name, tuple)
            return tuple.__new__(cls, [fields[field] for field in cls._fields])
        case "subclass":
            instance = _build_subclass(name, fields["value"])
            getattr(instance, "__dict__", {}).update(fields.get("attributes", {}))
            if isinstance(instance, collections.defaultdict) and "factory" in fields:
                instance.default_factory = next(base for base in BASES if base.__name__ == fields["factory"])
            return instance
        case "exception":
            return _build_exception(name, fields)
    raise LookupError("it is of no known sort")


def _build_model(cls: Any, fields: Fields) -> object:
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


def _build_subclass(name: str, value: Any) -> object:
    base = next(base for base in BASES if type(value) is base)
    cls = loaded_class(name, base)
    if base not in (dict, list, set):
        return base.__new__(cls, value)
    instance = base.__new__(cls)
    (collections.OrderedDict if issubclass(cls, collections.OrderedDict) else base).__init__(instance, value)
    return instance


def _build_exception(name: str, fields: Fields) -> BaseException:
    if any(type(argument) is range for argument in fields["args"]):
        return RecordedError(f"{name}: {fields['message']}")
    if name == VALIDATION_ERROR and (core := sys.modules.get("pydantic_core")):
        title, faults = fields["args"]
        known = [fault | {"type": core.PydanticCustomError(fault["type"], fault["msg"])} for fault in faults]
        return cast(BaseException, core.ValidationError.from_exception_data(title, known))
    try:
        cls = loaded_class(name, BaseException)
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
