"""Reading a log, and git-like operations on it: diff, fork, merge and tag."""

import dataclasses
import getpass
from collections.abc import Callable, Iterable
from typing import Any, Literal

from ._connection import Connection
from ._native import CheckError
from ._nodes import Change, Node, NodeName, known_fields, spelled
from ._transaction import Receipt

Names = str | Iterable[str] | None


@dataclasses.dataclass(frozen=True)
class Difference:
    """One difference in a `Diff`: a step that only one side has, or a pair of steps that differ.

    `before` and `after` are the steps' indexes, or None for a side that lacks the step.
    """

    before: int | None
    after: int | None
    title: str
    changes: list[Change]


@dataclasses.dataclass(frozen=True)
class Diff:
    """The differences between two runs or two steps. A `Diff` is falsy if there are none."""

    # How many steps two runs have in common before they diverge.
    common: int
    differences: list[Difference]

    def __bool__(self) -> bool:
        return bool(self.differences)


@dataclasses.dataclass(frozen=True)
class Conflict:
    """A path that both sides of a merge changed, in different ways. A side with no value there is `...`."""

    path: str
    base: Any = ...
    ours: Any = ...
    theirs: Any = ...


@dataclasses.dataclass(frozen=True)
class Merged:
    """The result of a merge. `receipt` is None if there was nothing new to merge."""

    receipt: Receipt | None
    conflicts: list[Conflict]
    # The paths that had no conflict, but whose values the arbiter changed anyway.
    also_changed: list[str]


# A function that settles merge conflicts. It gets the outputs (base, ours and theirs) and the conflicts, and
# returns a value shaped like an output, with the result at each conflicting path.
Arbiter = Callable[[Any, Any, Any, list[Conflict]], Any]


def listed(names: Names) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _receipt(fields: dict[str, Any]) -> Receipt:
    return Receipt((fields["index"], fields["id"], fields["duplicate"]))


class History(Connection):
    def node(self, node: NodeName) -> Node:
        """Returns one step, named by its id, key, index or tag, or by the run whose head it is.

        Raises `InputError` if `node` does not name exactly one step.
        """
        return Node._of(self._ask_one("node", node=spelled(node)))

    def trace(self, node: NodeName, *, depth: int | None = None) -> list[Node]:
        """Returns a step and its causes, oldest first, following at most `depth` links if that is given.

        Raises `InputError` if `node` does not name exactly one step.
        """
        return [Node._of(cause) for cause in self._ask("trace", node=spelled(node), depth=depth)]

    def impact(self, node: NodeName, *, depth: int | None = None) -> list[Node]:
        """Returns a step and the steps that depended on it, oldest first, up to `depth` links away.

        Raises `InputError` if `node` does not name exactly one step.
        """
        return [Node._of(effect) for effect in self._ask("impact", node=spelled(node), depth=depth)]

    def explain(self, node: NodeName) -> str:
        """Returns an account in Markdown of what led to a step.

        Raises `InputError` if `node` does not name exactly one step.
        """
        return str(self._ask_one("explanation", node=spelled(node)))

    def diff(self, a: NodeName, b: NodeName) -> Diff:
        """Compares two runs step by step, or two steps path by path.

        Raises `InputError` if `a` or `b` names no run or step.
        """
        compared = self._ask_one("diff", a=spelled(a), b=spelled(b))
        differences = [
            Difference(
                one["before"], one["after"], one["title"], [Change(**change) for change in one["changes"]]
            )
            for one in compared["differences"]
        ]
        return Diff(compared["runs"]["common"] if compared["runs"] else 0, differences)

    def fork(self, node: NodeName, run: str) -> Receipt:
        """Starts a new run that inherits all that led to a step.

        Raises `InputError` if the step does not exist, or if the name `run` is empty or taken.
        """
        return _receipt(self._ask_one("fork", node=spelled(node), run=run))

    def merge(
        self,
        into: str,
        other: NodeName,
        *,
        strategy: Literal["ours", "theirs", "latest", "confidence"] | None = None,
        arbiter: Arbiter | None = None,
    ) -> Merged:
        """Merges the output of `other`, a run's head or a step, into that of the run `into`.

        Raises `CheckError`, and writes nothing, if conflicts remain that `strategy` or `arbiter` did not
        settle. Raises `InputError` if either side does not exist.
        """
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
        """Puts a tag on a step, or moves the tag there if it is on another.

        Raises `InputError` if the step does not exist, or if a new tag's name is empty or taken.
        """
        return _receipt(self._ask_one("tag", name=name, node=spelled(node)))

    def annotate(self, node: NodeName, text: str, *, by: str | None = None) -> Receipt:
        """Adds a remark to a step. Raises `InputError` if `node` does not name exactly one step."""
        return _receipt(self._ask_one("annotate", node=spelled(node), text=text, by=by))

    def cite(self, proof: str, key: str, *, run: str | None = None, name: str | None = None) -> Receipt:
        """Records another log's step by its proof, as a step that this log's steps can have as a parent.

        `key` is the other log's verifier key. With `run`, the citation extends that run, and `name` becomes
        its key. Raises `CheckError` if the proof does not verify, and `InputError` if it proves no step.
        """
        return _receipt(self._ask_one("cite", proof=proof, key=key, run=run, **{"as": name}))

    def erase(
        self,
        *nodes: NodeName,
        reason: str,
        run: str | None = None,
        containing: Names = None,
        fields: Names = None,
        by: str | None = None,
        despite_retention: bool = False,
        confirm_clock: bool = False,
    ) -> int:
        """Erases payloads permanently, without asking, and returns the number of steps affected.

        Raises `InputError` if no nodes, run or text are given, if the reason is empty or repeats the text to
        erase, if a run's name is given as a node, or if a legal hold covers a selected step. It is also
        raised for a step within the log's retention period, unless `despite_retention` is set, and for one
        that is past it only by a jump of the clock, unless `confirm_clock` is.
        """
        what = {
            "nodes": list(map(spelled, nodes)),
            "run": run,
            "containing": listed(containing) or [],
            "fields": listed(fields) or [],
            "despite_retention": despite_retention,
            "confirm_clock": confirm_clock,
        }
        return int(self._ask_one("erasure", what=what, reason=reason, by=by or getpass.getuser())["nodes"])
