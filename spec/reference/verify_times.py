"""Verify a Stepseal checkpoint, proof or bundle together with the times that it carries, as in times.md.

The other verifiers pass over the line of times. Times are in nanoseconds since 1970.
Prints one line of JSON and exits 0, or gives a reason and exits 1 (a failed check) or 2 (bad usage).
"""

import argparse
import sys
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.x509 import Certificate

import verify
import verify_policy
import verify_state
import verify_timestamp
from verify import Checkpoint, Key, Refused, require
from verify_policy import Policy

LINE_NAME, LINE_ID = "stepseal/times", b"time"
RECORD_BYTES, SIGNED_BYTES = 236, 232  # An epoch's record, with and without its CRC.
SETTINGS_BYTES = (9, 25)  # Without and with a secret's check.
MAX_TIMESTAMP_BYTES = 32768


class Trust(NamedTuple):
    policy: Policy
    roots: list[Certificate]

    def keys_of(self, origin: str) -> list[Key]:
        return [key for key in self.policy.logs if key.origin == origin]


class Epoch(NamedTuple):
    number: int
    time: int
    tree: Checkpoint
    public: bytes

    def is_signed_by(self, keys: list[Key]) -> bool:
        return any(key.public == self.public for key in keys)


class Anchor(NamedTuple):
    tree: Checkpoint
    time: int | None  # The outside time.
    is_timestamp: bool


def check_voucher(key: Key, log_id: bytes, voucher: bytes, what: str) -> None:
    verify.check_signed_bytes(key, b"\0stepseal 1 epoch" + log_id + voucher[:32], voucher[32:], what)


def open_epoch(signed: bytes, log_id: bytes) -> Epoch:
    """Check a signed epoch with the key that it names itself, which the caller may not trust."""
    lengths = [settings + previous for settings in SETTINGS_BYTES for previous in (0, RECORD_BYTES)]
    require(len(signed) - SIGNED_BYTES in lengths, "malformed signed epoch")
    record = signed[-SIGNED_BYTES:]
    number, size = int.from_bytes(record[:8], "little"), int.from_bytes(record[32:40], "little")
    time, public = int.from_bytes(record[8:16], "little", signed=True), record[72:104]
    voucher = sha256(signed[:-64]).digest() + signed[-64:]
    check_voucher(Key("", b"", public), log_id, voucher, "an epoch's signature")
    return Epoch(number, time, Checkpoint(size, record[40:72]), public)


def cosigned_time(note: list[str], policy: Policy) -> int | None:
    """Return the latest time of the policy's witnesses, if they meet its quorum."""
    times = verify_policy.witness_times(note, policy)
    return max(times.values()) * 10**9 if times and verify_policy.meets_quorum(times, policy) else None


def is_anchor(items: Any) -> bool:
    match items:
        case [str(), None | bytes() as response]:
            return len(response or b"") <= MAX_TIMESTAMP_BYTES
    return False


def open_anchor(items: Any, origin: str, trust: Trust) -> Anchor:
    """Check who dated an anchor. The caller must show that its tree is of the proven history."""
    require(is_anchor(items), "malformed anchor")
    text, response = items[0].encode(), items[1]
    note = verify.exact_lines(text, "anchor")
    body, signature_lines = verify.split_checkpoint(note)
    require(list(map(verify.parse_signature_line, signature_lines)), "an anchor has no signature line")
    require(body[0] == origin, "an anchor has another origin")
    if response is None:
        return Anchor(verify.tree_of(body), cosigned_time(note, trust.policy), False)
    time = verify_timestamp.verify_timestamp(response, text, trust.roots) if trust.roots else None
    return Anchor(verify.tree_of(body), time, True)


def parse_times(data: bytes) -> list[Any] | None:
    """Return the array of two that a line of times holds, or None if the bytes are anything else."""
    try:
        items = verify.decode(data, "line of times")
    except Refused:
        return None
    match items:
        case [None | [bytes(), bytes(), bytes()] as sealed, list(anchors)] if len(anchors) <= 4:
            if all(isinstance(pair, list) and len(pair) == 2 for pair in anchors):
                is_whole = all(is_anchor(anchor) and isinstance(hashes, bytes) for anchor, hashes in anchors)
                return [sealed, anchors] if is_whole else None
    return None


def find_times(note: list[str]) -> list[Any]:
    """Return the array in a checkpoint's line of times. No line is the same as one that holds nothing."""
    found = []
    for name, key_id, data in map(verify.parse_signature_line, verify.split_checkpoint(note)[1]):
        items = parse_times(data) if key_id == LINE_ID else None
        require(items or name != LINE_NAME, "malformed line of times")
        require(not items or name == LINE_NAME, "a line of times has another name")
        if items:
            found.append(items)
    require(len(found) <= 1, "the checkpoint has two lines of times")
    return found[0] if found else [None, []]


def check_prefix(tree: Checkpoint, checkpoint: Checkpoint, hashes: bytes) -> None:
    verify.check_consistency(tree, checkpoint, verify_state.split_hashes(hashes, "a proof's hashes"))


def open_times(note: list[str], trust: Trust) -> tuple[Epoch | None, list[Anchor]]:
    """Return a verified checkpoint's epoch and anchors. Its own cosignatures are the first anchor."""
    checkpoint, (sealed, pairs), epoch = verify.tree_of(note), find_times(note), None
    if sealed:
        log_id, signed, hashes = sealed
        require(len(log_id) == 16, "malformed log id in the line of times")
        epoch = open_epoch(signed, log_id)
        check_prefix(epoch.tree, checkpoint, hashes)
    anchors = [Anchor(checkpoint, cosigned_time(note, trust.policy), False)]
    for items, hashes in pairs:
        anchors.append(open_anchor(items, note[0], trust))
        check_prefix(anchors[-1].tree, checkpoint, hashes)
    return epoch, anchors


def earliest(anchors: Iterable[Anchor]) -> int | None:
    return min((anchor.time for anchor in anchors if anchor.time is not None), default=None)


def check_timestamped(counting: list[Anchor], trust: Trust) -> None:
    is_timestamped = any(anchor.is_timestamp for anchor in counting)
    require(is_timestamped or not trust.roots, "no timestamp covers the evidence")


def size_to_cover(verdict: dict[str, Any]) -> int:
    """Return the least size that an epoch or an anchor needs to count for the evidence with this verdict."""
    shown = verdict["nodes"][-1] if verdict.get("nodes") else verdict.get("node") or verdict.get("snapshot")
    newest = shown or verdict
    return int(newest["index"] + 1 if "index" in newest else verdict["size"])


def verify_with_times(evidence: verify_state.Evidence, old_lines: list[str], trust: Trust) -> dict[str, Any]:
    """Return the verdict under the policy, with the time of sealing and the earliest outside time."""
    verdict = verify_policy.verify_with_policy(evidence, old_lines, trust.policy)
    if verify_policy.kind_of(evidence) == "fork":
        return verdict
    note, size = verify_state.checkpoint_of(evidence), size_to_cover(verdict)
    epoch, anchors = open_times(note, trust)
    counting = [anchor for anchor in anchors if anchor.tree.size >= size]
    check_timestamped(counting, trust)
    is_sealed = epoch and epoch.tree.size >= size and epoch.is_signed_by(trust.keys_of(note[0]))
    return verdict | {"sealed": epoch.time if epoch and is_sealed else None, "outside": earliest(counting)}


def add_trust_options(parser: argparse.ArgumentParser) -> None:
    logs = parser.add_mutually_exclusive_group(required=True)
    logs.add_argument("--key", action="append", metavar="VKEY", help="a verifier key, or a file with one")
    logs.add_argument("--policy", metavar="POLICY", type=Path)
    parser.add_argument("--roots", metavar="PEM_FILE", type=Path, help="demand a timestamp under these roots")


def read_trust(args: argparse.Namespace) -> Trust:
    roots = verify_timestamp.parse_roots(args.roots.read_bytes()) if args.roots else []
    if args.policy:
        return Trust(verify_policy.parse_policy(args.policy.read_bytes()), roots)
    return Trust(Policy(logs=list(map(verify.read_key, args.key)), quorum="none"), roots)


def main(argv: list[str] | None = None) -> int:
    parser = verify.evidence_parser(__doc__)
    add_trust_options(parser)
    args = parser.parse_args(argv)

    def check() -> object:
        trust, evidence = read_trust(args), verify_state.read_file(args.file)
        old_lines = verify.read_since(parser, args, verify_policy.kind_of(evidence))
        return verify_with_times(evidence, old_lines, trust)

    return verify.print_verdict(parser, check)


if __name__ == "__main__":
    sys.exit(main())
