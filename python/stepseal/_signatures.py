"""Turning a call's arguments into a step's input."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ._native import Captured
from ._sdks import is_unset_class

Function = Callable[..., Any]


def parameters_of(function: Function) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {}


def receiver_of(function: Function) -> str | None:
    """Returns the name of a method's `self` or `cls` parameter, or None if there is none.

    A built-in such as `str.upper` counts as having none, because its first parameter is its input.
    """
    if not inspect.isfunction(inspect.unwrap(function)):
        return None
    return next((name for name in list(parameters_of(function))[:1] if name in ("self", "cls")), None)


def defaults_of(function: Function) -> Callable[[], Captured]:
    """Returns a function that gives the stored form of the default arguments, by name."""

    @functools.cache
    def defaults() -> Captured:
        parameters = parameters_of(function).values()
        return Captured({one.name: one.default for one in parameters if one.default is not one.empty}, True)

    return defaults


def binder(function: Function) -> Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any] | None]:
    """Returns a function that maps a call's arguments to their parameters' names.

    That function returns None for arguments that do not fit, since `function`'s own error says so best.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:
        return lambda args, kwargs: {"args": list(args), **kwargs}
    parameters = signature.parameters
    names = list(parameters)
    is_positional = all(one.kind <= one.POSITIONAL_OR_KEYWORD for one in parameters.values())
    # An SDK's method has dozens of parameters that a call leaves unset, and they are no part of the request.
    keeps_defaults = not any(is_unset_class(type(one.default)) for one in parameters.values())

    def bind(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any] | None:
        if is_positional and keeps_defaults and not kwargs and len(args) == len(names):
            return dict(zip(names, args, strict=False))
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return None
        if keeps_defaults:
            bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            if parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments |= {name: value} if arguments.keys() & value.keys() else value
            elif parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                arguments |= {name: list(value)} if value else {}
            else:
                arguments[name] = value
        return {name: value for name, value in arguments.items() if not is_unset_class(type(value))}

    return bind
