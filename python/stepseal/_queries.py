"""Listing, searching, following, adding up and exporting a log's steps."""

import contextlib
import datetime as dt
import os
import pathlib
import secrets
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypedDict, Unpack

from ._connection import Connection, given
from ._history import Names, listed
from ._native import NoRunError
from ._nodes import Node, known_fields
from ._totals import Group, Run, Stats

# How many bytes of nodes an iterator reads at a time.
_PAGE_BYTES = 4 << 20
_FIRST_PAGE_NODES = 4096


class StepFilters(TypedDict, total=False):
    """The tests that a step must all pass. `where` takes conditions such as "meta.confidence<0.5"."""

    kind: Names
    name: Names
    agent: Names
    writer: Names
    status: Literal["ok", "error"] | None
    since: dt.datetime | None
    until: dt.datetime | None
    where: Names


class Filters(StepFilters, total=False):
    """The tests that a step must all pass, with a search of its text."""

    text: str | None
    match_case: bool
    inherited: bool


def filter_parameters(run: str | None, filters: StepFilters, known: type = Filters) -> dict[str, Any]:
    """Returns the parameters of a request for filters. Raises `TypeError` for one that `known` lacks."""
    if unknown := filters.keys() - known.__annotations__.keys():
        raise TypeError(f"there is no filter {min(unknown)!r}")
    parameters: dict[str, Any] = given({"run": run, **filters})
    for name in parameters.keys() & {"kind", "name", "agent", "writer", "where"}:
        parameters[name] = listed(parameters[name])
    for name in parameters.keys() & {"since", "until"}:
        parameters[name] = parameters[name].astimezone(dt.UTC).isoformat()
    return parameters


class Queries(Connection):
    def nodes(
        self, run: str | None = None, *, last: int | None = None, **filters: Unpack[Filters]
    ) -> list[Node]:
        """Returns the steps that pass all the filters, oldest first, or only the `last` so many of them.

        Raises `InputError` if the run does not exist or a condition is malformed.
        """
        return [Node._of(node) for node in self._ask("nodes", last=last, **filter_parameters(run, filters))]

    def search(self, text: str, /, run: str | None = None, **filters: Unpack[Filters]) -> list[Node]:
        """Returns the steps that have a text in a payload, in any case and behind any escapes, oldest first.

        Raises `InputError` if the text is empty or has over 4,096 characters.
        """
        filters["text"] = text
        return self.nodes(run, **filters)

    def iter_nodes(self, run: str | None = None, **filters: Unpack[Filters]) -> Iterator[Node]:
        """Returns an iterator over the steps that `nodes` would return now, which reads a few at a time."""
        return self._between(0, self._size(), filter_parameters(run, filters))

    def follow(
        self, run: str | None = None, *, start: int | None = None, **filters: Unpack[Filters]
    ) -> Iterator[Node]:
        """Returns an endless iterator that waits for each new step which passes the filters.

        It begins at the index `start`, or else with the first step that is appended after this call. The run
        need not exist yet.
        """
        return self._follow(self._size() if start is None else start, filter_parameters(run, filters))

    def _follow(self, start: int, parameters: dict[str, Any]) -> Iterator[Node]:
        while True:
            # The wait is short, since Python handles no signal during it.
            self._ask("follow", **{"from": start, "wait": 1, "limit": 0})
            end = max(start, self._size())
            with contextlib.suppress(NoRunError):
                yield from self._between(start, end, parameters)
            start = end

    def _size(self) -> int:
        newest = self._ask("nodes", last=1, headers=True)
        return newest[0]["index"] + 1 if newest else 0

    def _between(self, start: int, end: int, parameters: dict[str, Any]) -> Iterator[Node]:
        """Yields the matching steps with an index in a range, a page at a time.

        Each page looks at about twice as many nodes as the last one got through, so that no node is looked at
        many times, however few match.
        """
        span = _FIRST_PAGE_NODES
        while start < end:
            stop = min(end, start + span)
            page, is_cut = self._handle.ask(
                "/v1/nodes", {**parameters, "from": start, "to": stop}, _PAGE_BYTES
            )
            stop = page[-1]["index"] + 1 if is_cut else stop
            span, start = 2 * (stop - start), stop
            yield from map(Node._of, page)

    def runs(self, *, last: int | None = None, **filters: Unpack[StepFilters]) -> list[Run]:
        """Returns the runs, oldest first, or those with a step that passes all the filters.

        Each has the figures of all its own steps. With `last`, only that many of the newest are returned.
        """
        parameters = filter_parameters(None, filters, StepFilters)
        return [Run._of(run) for run in self._ask("runs", last=last, **parameters)]

    def stats(
        self, run: str | None = None, *, by: Group | Iterable[Group] = (), **filters: Unpack[StepFilters]
    ) -> list[Stats]:
        """Adds up the steps that pass all the filters, in a row for each group, or in one without `by`.

        Raises `InputError` if the run does not exist or a group is unknown.
        """
        rows = self._ask("stats", by=listed(by), **filter_parameters(run, filters, StepFilters))
        return [Stats(**known_fields(Stats, row)) for row in rows]

    def messages(self, run: str) -> list[dict[str, Any]]:
        """Returns the conversation of a run's latest take, as chat messages in OpenAI's form.

        Raises `InputError` if the run does not exist.
        """
        return list(self._ask_one("messages", run=run))

    def export(
        self,
        path: str | os.PathLike[str],
        run: str | None = None,
        *,
        format: Literal["nodes", "csv", "parquet"] | None = None,
        **filters: Unpack[StepFilters],
    ) -> int:
        """Writes the log, or a run with its causes, to a file, and returns the number of nodes.

        The format is a table if the file's name ends in `.csv` or `.parquet`. Otherwise it is JSON Lines,
        which a replay and `stepseal append` can read. If the export fails, an older file stays as it was.
        """
        target = pathlib.Path(path)
        partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        try:
            count = self._handle.export(partial, format, target, filter_parameters(run, filters, StepFilters))
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        return count
