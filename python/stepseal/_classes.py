"""Finding a stored object's class among those that the program has loaded."""

import collections
import dataclasses
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from ._sdks import LAZY_MODULES, is_manager_class, is_stream_class, is_unset_class


def is_kept_by_name(cls: type) -> bool:
    """Returns whether a class is stored by its name, as those are that replaying an SDK's stream needs."""
    is_schema = dataclasses.is_dataclass(cls) or any(
        base.__module__ == "pydantic.main" for base in cls.__mro__
    )
    return is_schema or is_stream_class(cls) or is_manager_class(cls) or is_unset_class(cls)


def loaded_module(name: str) -> Any:
    """Returns a module that the program has imported. Raises `LookupError` if it has not."""
    if name not in sys.modules:
        raise LookupError(f"import {name} first")
    return sys.modules[name]


def loaded_class(name: str, base: type) -> Any:
    """Returns the subclass of `base` that has a stored name. Raises `LookupError` if none is loaded."""
    module, _, path = name.partition(":")
    if (lazy := LAZY_MODULES.fullmatch(module)) and lazy[1] in sys.modules:
        importlib.import_module(module)
    # Pydantic makes a class such as `Page[Item]` only on first use, so its generic class may have to do.
    generic = path.partition("[")[0]
    for wanted in dict.fromkeys([path, generic]):
        found: Any = sys.modules.get(module)
        for part in wanted.split("."):
            # Unlike getattr, this runs no module's lazy imports.
            found = getattr(found, "__dict__", {}).get(part)
        if isinstance(found, type) and issubclass(found, base):
            return found
        if lazy:
            continue
        # The class may be local to a function, or its module may be `__main__` in only one of the programs.
        named = [
            cls
            for cls in _subclasses(base)
            if cls.__qualname__ == wanted and (module == "__main__" or cls.__module__ in (module, "__main__"))
        ]
        if named:
            return named[-1]
    raise LookupError(f"import {name} first")


def _subclasses(base: type) -> Iterator[type]:
    waiting = collections.deque([base])
    while waiting:
        below: list[type] = type.__subclasses__(waiting.popleft())
        yield from below
        waiting.extend(below)
