"""The types that reading a log returns: nodes, runs and changes."""

import dataclasses
import datetime as dt
from typing import Any, Literal, Protocol, Self

Field = Literal["input", "output", "meta"]


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


# The ways to name a node. A string is an id or a unique prefix of one, "@INDEX", a key, a run or a tag. An
# integer is an index. A `Node`, `Receipt` or `Page` stands for its id.
NodeName = str | int | _HasId


def spelled(node: NodeName) -> str:
    return node if isinstance(node, str) else f"@{node}" if isinstance(node, int) else node.id


def known_fields(cls: type, fields: dict[str, Any]) -> dict[str, Any]:
    """Returns the entries of `fields` that the dataclass `cls` declares, with `time` as a datetime."""
    known = {field.name: fields[field.name] for field in dataclasses.fields(cls) if field.name in fields}
    return known | ({"time": dt.datetime.fromisoformat(known["time"])} if known.get("time") else {})


@dataclasses.dataclass(frozen=True)
class Node:
    """A recorded step. A payload that is absent, withheld or erased is None."""

    index: int
    id: str
    run: str
    kind: str
    status: Literal["ok", "error"]
    parents: list[str]
    key: str | None = None
    name: str | None = None
    agent: str | None = None
    within: str | None = None
    time: dt.datetime | None = None
    input: Any = None
    output: Any = None
    meta: Any = None
    withheld: list[Field] = dataclasses.field(default_factory=list)
    # For each erased payload, the id of the erasure's record.
    erased: dict[Field, str] = dataclasses.field(default_factory=dict)
    # The id of the token with which a server received the step, if one did.
    writer: str | None = None
    # The log from which the node was adopted, if any.
    source: str | None = None
    # In the result of `trace` or `impact`, the node's distance in links from the starting node.
    depth: int | None = None

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        return cls(**known_fields(cls, fields))


@dataclasses.dataclass(frozen=True)
class Change:
    """One path at which two steps differ. A side that has no value there is `...`."""

    path: str
    before: Any = ...
    after: Any = ...
