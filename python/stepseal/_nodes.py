"""What reading a log gives."""

import dataclasses
import datetime as dt
from typing import Any, Literal, Protocol, Self

Field = Literal["input", "output", "meta"]


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


# An id or a unique start of one, "@INDEX", a key, a run or a tag; an index; or a node, receipt or page.
NodeName = str | int | _HasId


def spelled(node: NodeName) -> str:
    return node if isinstance(node, str) else f"@{node}" if isinstance(node, int) else node.id


def known_fields(cls: type, fields: dict[str, Any]) -> dict[str, Any]:
    """Those that a dataclass has, with its time as a datetime."""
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
    # For each payload that is erased, the id of the record.
    erased: dict[Field, str] = dataclasses.field(default_factory=dict)
    # The log that it was adopted from.
    source: str | None = None
    # In a trace or an impact, how many links away from the start it is.
    depth: int | None = None

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        return cls(**known_fields(cls, fields))


@dataclasses.dataclass(frozen=True)
class Run:
    """A line of history."""

    name: str
    nodes: int
    head: str


@dataclasses.dataclass(frozen=True)
class Change:
    """One place at which two steps differ. A side that lacks it is `...`."""

    path: str
    before: Any = ...
    after: Any = ...
