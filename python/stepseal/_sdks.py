"""Recognising the objects of model SDKs, without importing any SDK.

OpenAI's and Anthropic's SDKs come from one generator, as do several others, so their classes are alike.
"""

import functools
import re

# The modules that a replay may import, once the program has imported their SDK. An SDK loads them on first
# use, which in a replay never comes.
LAZY_MODULES = re.compile(r"(openai|anthropic)\.(types|lib\.streaming|lib\._tools)(\.\w+)*")


def is_unset_class(cls: type) -> bool:
    """Returns whether a class is that of an SDK's marker for an argument that was not given."""
    return cls.__name__ in ("NotGiven", "Omit")


@functools.lru_cache(maxsize=1024)
def is_stream_class(cls: type) -> bool:
    """Returns whether a class is that of the stream of events which `stream=True` returns."""
    return any(
        base.__name__ in ("Stream", "AsyncStream") and _home_of(base).endswith("._streaming")
        for base in cls.__mro__
    )


def is_manager_class(cls: type) -> bool:
    """Returns whether a class is that of the context manager which an SDK's `stream()` method returns."""
    return cls.__name__.endswith("StreamManager") and ".lib.streaming." in _home_of(cls)


def _home_of(cls: type) -> str:
    """Returns the module that defines a class. An SDK changes `__module__` to that which exports it."""
    return str(getattr(vars(cls).get("__init__"), "__module__", ""))


def is_model_method(function: object) -> bool:
    """Returns whether a function is a method by which an SDK or LangChain asks a model."""
    owner = type(getattr(function, "__self__", None))
    if any(base.__name__ == "BaseLanguageModel" for base in owner.__mro__):
        return True
    is_resource = ".resources." in owner.__module__ and owner.__name__.endswith(
        ("Completions", "Responses", "Messages")
    )
    return is_resource and getattr(function, "__name__", None) in ("create", "parse", "stream")


def reports_failure(result: object) -> bool:
    """Returns whether a tool's result says that it failed, as an MCP result or a LangChain message can."""
    if isinstance(result, dict):
        return result.get("isError") is True
    match type(result).__name__:
        case "CallToolResult":
            return True in (getattr(result, "isError", None), getattr(result, "is_error", None))
        case "ToolMessage":
            return getattr(result, "status", None) == "error"
    return False
