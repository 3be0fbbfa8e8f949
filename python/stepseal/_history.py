"""Reading a log, and git's verbs on it."""

import dataclasses
import datetime as dt
import getpass
from collections.abc import Callable, Iterable
from typing import Any, Literal

from ._native import CheckError
from ._nodes import Change, Node, NodeName, Run, known_fields, spelled
from ._recorder import Connection
from ._transaction import Receipt

Names = str | Iterable[str] | None


@dataclasses.dataclass(frozen=True)
class Difference:
    """A step that only one side has, or a step and its changed counterpart, by index."""

    before: int | None
    after: int | None
    title: str
    changes: list[Change]


@dataclasses.dataclass(frozen=True)
class Diff:
    """How two runs or two steps differ. It is false if they do not."""

    # How many steps two runs have in common before they part.
    common: int
    differences: list[Difference]

    def __bool__(self) -> bool:
        return bool(self.differences)


@dataclasses.dataclass(frozen=True)
class Conflict:
    """A place that both sides changed, in different ways. A side that lacks it is `...`."""

    path: str
    base: Any = ...
    ours: Any = ...
    theirs: Any = ...


@dataclasses.dataclass(frozen=True)
class Merged:
    """What came of a merge. It has no receipt if there was nothing new."""

    receipt: Receipt | None
    conflicts: list[Conflict]
    # The paths without a conflict at which the arbiter gave something else.
    also_changed: list[str]


# It gets the three outputs and the conflicts, and returns, in an output's shape, what should stand at each.
Arbiter = Callable[[Any, Any, Any, list[Conflict]], Any]


def listed(names: Names) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _receipt(fields: dict[str, Any]) -> Receipt:
    return Receipt((fields["index"], fields["id"], fields["duplicate"]))


class History(Connection):
    def node(self, node: NodeName) -> Node:
        """One step, by id, key, index, tag, or the run whose head it is."""
        return Node._of(self._ask_one("node", node=spelled(node)))

    def nodes(
        self,
        run: str | None = None,
        *,
        kind: Names = None,
        name: Names = None,
        agent: Names = None,
        status: Literal["ok", "error"] | None = None,
        since: dt.datetime | None = None,
        until: dt.datetime | None = None,
        where: Names = None,
        text: str | None = None,
        last: int | None = None,
        inherited: bool = False,
    ) -> list[Node]:
        """The steps that pass all the filters, oldest first. `where` is such as "meta.confidence<0.5"."""
        start, end = (time and time.astimezone(dt.UTC).isoformat() for time in (since, until))
        names = {"kind": listed(kind), "name": listed(name), "agent": listed(agent), "where": listed(where)}
        found = self._ask(
            "nodes",
            run=run,
            status=status,
            since=start,
            until=end,
            text=text,
            last=last,
            inherited=inherited,
            **names,
        )
        return [Node._of(node) for node in found]

    def runs(self) -> list[Run]:
        """Every run, oldest first."""
        return [Run(run["run"], run["nodes"], run["head"]) for run in self._ask("runs")]

    def trace(self, node: NodeName, *, depth: int | None = None) -> list[Node]:
        """A step and all its causes, oldest first."""
        return [Node._of(cause) for cause in self._ask("trace", node=spelled(node), depth=depth)]

    def impact(self, node: NodeName, *, depth: int | None = None) -> list[Node]:
        """A step and all that depended on it, oldest first."""
        return [Node._of(effect) for effect in self._ask("impact", node=spelled(node), depth=depth)]

    def explain(self, node: NodeName) -> str:
        """What led to a step, in Markdown."""
        return str(self._ask_one("explanation", node=spelled(node)))

    def diff(self, a: NodeName, b: NodeName) -> Diff:
        """Compares two runs step by step, or two steps path by path."""
        compared = self._ask_one("diff", a=spelled(a), b=spelled(b))
        differences = [
            Difference(
                one["before"], one["after"], one["title"], [Change(**change) for change in one["changes"]]
            )
            for one in compared["differences"]
        ]
        return Diff(compared["runs"]["common"] if compared["runs"] else 0, differences)

    def fork(self, node: NodeName, run: str) -> Receipt:
        """Starts a run that inherits all that led to a step."""
        return _receipt(self._ask_one("fork", node=spelled(node), run=run))

    def merge(
        self,
        into: str,
        other: NodeName,
        *,
        strategy: Literal["ours", "theirs", "latest", "confidence"] | None = None,
        arbiter: Arbiter | None = None,
    ) -> Merged:
        """Merges one head's output into a run's. If conflicts are left, it raises and writes nothing."""
        call = {"into": into, "from": spelled(other), "strategy": strategy}
        merged = self._ask_one("merge", **call)
        conflicts = [Conflict(**known_fields(Conflict, one)) for one in merged["conflicts"]]
        if arbiter and (question := merged["question"]) is not None:
            resolution = arbiter(question["base"], question["ours"], question["theirs"], conflicts)
            merged = self._ask_one("merge", **call, resolution=resolution, question=question)
        if merged["receipt"] is None and merged["conflicts"]:
            raise CheckError(
                f"nothing was merged; both changed {', '.join(one['path'] for one in merged['conflicts'])}"
            )
        return Merged(merged["receipt"] and _receipt(merged["receipt"]), conflicts, merged["also_changed"])

    def tag(self, name: str, node: NodeName) -> Receipt:
        """Gives a step a name."""
        return _receipt(self._ask_one("tag", name=name, node=spelled(node)))

    def annotate(self, node: NodeName, text: str, *, by: str | None = None) -> Receipt:
        """Adds a remark to a step."""
        return _receipt(self._ask_one("annotate", node=spelled(node), text=text, by=by))

    def erase(
        self,
        *nodes: NodeName,
        reason: str,
        run: str | None = None,
        containing: Names = None,
        fields: Names = None,
        by: str | None = None,
    ) -> int:
        """Removes payloads for good, without asking, and says of how many steps."""
        what = {
            "nodes": list(map(spelled, nodes)),
            "run": run,
            "containing": listed(containing) or [],
            "fields": listed(fields) or [],
        }
        return int(self._ask_one("erasure", what=what, reason=reason, by=by or getpass.getuser())["nodes"])
