"""The figures of runs and of other groups of steps."""

import dataclasses
import datetime as dt
from typing import Any, Literal

from ._nodes import known_fields

Group = Literal["run", "agent", "kind", "name", "model", "day", "hour"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Totals:
    """The figures of some steps together. A sum is None if no step has that figure."""

    steps: int = 0
    tool_calls: int = 0
    failures: int = 0
    # All the tokens that models read. `cached_tokens` is a part of them.
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    # The number of steps that have a duration.
    timed: int = 0
    total_seconds: float | None = None
    mean_seconds: float | None = None
    max_seconds: float | None = None
    # The number of steps whose figures may be missing from the sums, as when their meta is erased.
    unmeasured: int = 0


@dataclasses.dataclass(frozen=True)
class Run(Totals):
    """A named line of history, like a git branch, with its number of nodes, its head and its figures."""

    name: str
    nodes: int
    head: str
    start: dt.datetime | None = None
    # The time from `start` until the last step ended.
    seconds: float | None = None
    outcome: Literal["finished", "failed", "unfinished"] | None = None

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> "Run":
        start = fields.get("start") and dt.datetime.fromisoformat(fields["start"])
        return cls(**known_fields(cls, fields | {"name": fields["run"], "start": start}))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stats(Totals):
    """The totals of one group of steps. A label is None if they were not grouped by it, or do not have it."""

    run: str | None = None
    agent: str | None = None
    kind: str | None = None
    name: str | None = None
    model: str | None = None
    # The day, or the start of the hour, in UTC and as RFC 3339.
    day: str | None = None
    hour: str | None = None
