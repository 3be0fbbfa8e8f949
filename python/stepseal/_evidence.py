"""Making proofs, and checking them with the key alone."""

import dataclasses
import datetime as dt
import os
from collections.abc import Sequence
from typing import Any, Literal, Unpack

from . import _native
from ._connection import Connection
from ._history import Names, listed
from ._nodes import Node, NodeName, spelled
from ._queries import StepFilters, filter_parameters


@dataclasses.dataclass(frozen=True)
class Citation:
    """Another log's step, as a citation in the evidence proves it under that log's key."""

    # The index of the citing node, in the log that the evidence is of.
    index: int
    # The key that signed the cited step. Unless it is among the keys that were given, it could be anyone's.
    key: str
    key_given: bool
    # The cited step, with the payloads that the evidence proves.
    node: Node


@dataclasses.dataclass(frozen=True)
class Verdict:
    """What a successful verification has proven."""

    what: Literal["inclusion", "consistency", "checkpoint", "state", "bundle", "period", "segment", "log"]
    summary: str
    # What needs attention although the check has passed, such as steps that may be backdated.
    warnings: list[str]
    # What the check does not show.
    caveats: list[str]
    # The size and root of the signed checkpoint on which the evidence rests.
    size: int
    root: str
    # The nodes that the evidence shows, with the payloads that it reveals.
    nodes: list[Node]
    # The keys that were given and signed none of it.
    unused_keys: list[str]
    # The other logs' steps that the evidence cites, and the indexes of citations whose proofs do not hold.
    citations: list[Citation]
    false_citations: list[int]
    # For a snapshot or an unfinished period, the number of later nodes under the checkpoint.
    uncovered: int | None = None
    # False if the evidence stops short of the end of its period.
    complete: bool = True
    # When the newest step says that it happened, when the log says that it signed it, and by when a trusted
    # witness or timestamp authority had seen it.
    claimed: dt.datetime | None = None
    sealed: dt.datetime | None = None
    outside: dt.datetime | None = None


# A file's contents, or its `Path`.
File = str | bytes | os.PathLike[str]


def verify(
    evidence: File | Sequence[File],
    key: File,
    *,
    since: str | None = None,
    policy: str | None = None,
    tsa_root: str | bytes | None = None,
) -> Verdict:
    """Checks a proof, bundle, checkpoint or cold file, given as its contents or as a `Path`.

    A list of bundles of consecutive periods is checked as one period. `key` is one or more verifier keys,
    one per line, or the `Path` of a file of them. `since` is the text of an old checkpoint, and `policy`
    is the text of a tlog-policy file. `tsa_root` has the root certificates, in PEM or DER, of the timestamp
    authorities of which one must have dated the evidence.

    Raises `CheckError` if the check fails, and `ForkError`, a kind of it, for a valid proof of a fork.
    Raises `InputError` if the evidence is of no known kind, the key or policy is malformed, or the evidence
    needs an old checkpoint or a consistency proof that is missing.
    """
    files = [evidence] if isinstance(evidence, (str, bytes, bytearray, os.PathLike)) else evidence
    for file in files:
        if isinstance(file, str) and "\n" not in file:
            raise _native.InputError(
                f"{file[:80]!r} is no proof, checkpoint or bundle; to name a file, give a `Path`"
            )
    report: dict[str, Any] = _native.verify(
        [file.encode() if isinstance(file, str) else file for file in files],
        key.encode() if isinstance(key, str) else key,
        since,
        policy,
        tsa_root.encode() if isinstance(tsa_root, str) else tsa_root,
    )
    for name in ("claimed", "sealed", "outside"):
        report[name] = report[name] and dt.datetime.fromisoformat(report[name])
    return _verdict(report)


def _verdict(report: dict[str, Any]) -> Verdict:
    report["nodes"] = [Node._of(node) for node in report["nodes"]]
    report["citations"] = [
        Citation(index, key, key_given, Node._of(node)) for index, key, key_given, node in report["citations"]
    ]
    return Verdict(**report)


class Evidence(Connection):
    @property
    def key(self) -> str:
        """The log's current verifier key, which is public and is all that an auditor needs."""
        return str(self._ask_one("keys").split()[-1])

    def checkpoint(self) -> str:
        """Seals the log, and returns the text of the signed checkpoint, which states its size and root.

        Raises `Error` if the log cannot be sealed, as when its signing key is missing.
        """
        self._ask("seal")
        return str(self._ask_one("checkpoint"))

    def snapshot(self, name: str | None = None) -> str:
        """Appends a snapshot, which commits to the state of every run, tag and page, and returns its id.

        Raises `Error` if the name is not allowed or the log cannot be written.
        """
        return str(self._ask_one("snapshot", name=name)["id"])

    def prove(self, node: NodeName, *, reveal: Names = None) -> str:
        """Returns a proof that a step is in the log. The proof shows only the payloads named in `reveal`.

        Raises `InputError` if `node` does not name exactly one step.
        """
        return str(self._ask_one("proof", node=spelled(node), reveal=listed(reveal)))

    def prove_since(self, checkpoint: str) -> str:
        """Returns a proof that the log has only grown since an old checkpoint, given as text.

        Raises `CheckError` if the log does not extend that checkpoint.
        """
        return str(self._ask_one("consistency", since=checkpoint))

    def prove_state(
        self, sort: Literal["page", "run", "tag"], name: str, *, at: str | None = None, reveal: Names = None
    ) -> str:
        """Returns a proof of what a page, run or tag was at a snapshot, or that it did not exist.

        Raises `InputError` if `at` names no snapshot, or if `reveal` is given for a run.
        """
        return str(self._ask_one("state", sort=sort, name=name, at=at, reveal=listed(reveal)))

    def bundle(
        self,
        run: str | None = None,
        *,
        causes: NodeName | None = None,
        period: str | None = None,
        reveal: Names = None,
        at: str | None = None,
        **filters: Unpack[StepFilters],
    ) -> bytes:
        """Returns the bytes of a bundle: one file that proves a whole run, a step's causes, or a period.

        A `period` is a month such as "2026-03", or `FROM..TO` with dates or epochs. The filters choose the
        steps whose payloads `reveal` shows.

        Raises `InputError` if the run, the step `causes`, the snapshot `at` or the period does not exist.
        """
        pieces = self._ask(
            "bundle",
            causes=None if causes is None else spelled(causes),
            period=period,
            reveal=listed(reveal),
            at=at,
            **filter_parameters(run, filters, StepFilters),
        )
        return b"".join(pieces)

    def verify(self, key: str | None = None, *, since: str | None = None) -> Verdict:
        """Audits the whole log from its stored bytes.

        Without `key` it trusts the key that the log names, and the verdict's caveats say so. Raises
        `CheckError` if the audit fails, and `Error` if the log is at a server or cannot be read.
        """
        return _verdict(self._handle.audit(key, since))
