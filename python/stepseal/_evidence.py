"""Making proofs, and checking them with the key alone."""

import dataclasses
import os
import pathlib
from typing import Literal

from . import _native
from ._history import Names, listed
from ._nodes import Node, NodeName, spelled
from ._recorder import Connection


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What a piece of evidence has proven. A proof of a fork holds too: it convicts the log."""

    what: Literal["inclusion", "consistency", "checkpoint", "fork", "state", "bundle", "segment", "log"]
    summary: str
    # What the check does not show.
    caveats: list[str]
    # Of the signed checkpoint on which it rests.
    size: int
    root: str
    # Those that it shows, with the payloads that it reveals.
    nodes: list[Node]


def verify(
    evidence: str | bytes | os.PathLike[str], key: str, *, since: str | None = None, policy: str | None = None
) -> Verdict:
    """Checks a proof, bundle, checkpoint or cold file, as its contents or a Path. It raises if that fails.

    `key` is verifier keys, one a line, `since` an old checkpoint, and `policy` a tlog-policy's text.
    """
    if isinstance(evidence, os.PathLike):
        evidence = pathlib.Path(evidence).read_bytes()
    report = _native.verify(evidence.encode() if isinstance(evidence, str) else evidence, key, since, policy)
    return Verdict(nodes=[Node._of(node) for node in report.pop("nodes")], **report)


class Evidence(Connection):
    @property
    def key(self) -> str:
        """The verifier key, which is all that an auditor needs."""
        return str(self._ask_one("keys").split()[-1])

    def checkpoint(self) -> str:
        """Seals, and gives the signed size and root."""
        self._ask("seal")
        return str(self._ask_one("checkpoint"))

    def snapshot(self, name: str | None = None) -> str:
        """Appends the root of what every run, tag and page is now, and gives the id of that node."""
        return str(self._ask_one("snapshot", name=name)["id"])

    def prove(self, node: NodeName, *, reveal: Names = None) -> str:
        """A proof that a step is in the log. It shows only the payloads that are named."""
        return str(self._ask_one("proof", node=spelled(node), reveal=listed(reveal)))

    def prove_since(self, checkpoint: str) -> str:
        """A proof that the log has only grown since an old checkpoint."""
        return str(self._ask_one("consistency", since=checkpoint))

    def prove_state(
        self, sort: Literal["page", "run", "tag"], name: str, *, at: str | None = None, reveal: Names = None
    ) -> str:
        """A proof of what a page, run or tag was at a snapshot, or that there was none."""
        return str(self._ask_one("state", sort=sort, name=name, at=at, reveal=listed(reveal)))

    def bundle(
        self,
        run: str | None = None,
        *,
        causes: NodeName | None = None,
        reveal: Names = None,
        at: str | None = None,
    ) -> bytes:
        """One file's bytes that prove a whole run, or a step with all its causes."""
        return bytes(
            self._ask_one(
                "bundle",
                run=run,
                causes=None if causes is None else spelled(causes),
                reveal=listed(reveal),
                at=at,
            )
        )

    def verify(self, key: str | None = None, *, since: str | None = None) -> Verdict:
        """Audits the whole log from its stored bytes. It raises if that fails.

        Without `key` it takes the log's word for its key, and the verdict's caveats say so.
        """
        return Verdict(**self._handle.audit(key, since))
