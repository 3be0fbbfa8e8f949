"""Verify a Stepseal checkpoint, proof or bundle, and its cosignatures, under a policy of witnesses.md.

Prints one line of JSON and exits 0, or gives a reason and exits 1 (a failed check) or 2 (bad usage).
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

import verify
import verify_state
from verify import Key, Refused, require

MAX_TIME = 9_223_372_036
MAX_ENTRIES = 1024
ML_DSA_SIGNATURE_BYTES = 2420


class Group(NamedTuple):
    threshold: int
    members: list[str]


@dataclass
class Policy:
    logs: list[Key] = field(default_factory=list)
    witnesses: dict[str, Key] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    quorum: str = ""

    def defines(self, name: str) -> bool:
        return name in self.witnesses or name in self.groups


def subtree_message(name: str, time: int, body: list[str]) -> bytes:
    """Return what an ML-DSA-44 witness signs for a checkpoint with these signed lines."""
    witness, origin, tree = name.encode(), body[0].encode(), verify.tree_of(body)
    require(max(len(witness), len(origin)) < 256, "a name is too long for an ML-DSA-44 cosignature")
    signer = b"subtree/v1\n\0" + bytes([len(witness)]) + witness + time.to_bytes(8, "big")
    return signer + bytes([len(origin)]) + origin + bytes(8) + tree.size.to_bytes(8, "big") + tree.root


def check_ml_dsa(witness: Key, message: bytes, signature: bytes) -> None:
    try:
        MLDSA44PublicKey.from_public_bytes(witness.public).verify(signature, message)
    except InvalidSignature:
        raise Refused("a cosignature is not valid") from None


def cosigned_at(note: list[str], witness: Key) -> int | None:
    """Return the witness's time, or None if it has not cosigned. The note is a well-formed checkpoint."""
    body, signature_lines = verify.split_at_empty_line(note, 3)
    is_ml_dsa, times = len(witness.public) == verify.ML_DSA_KEY_BYTES, []
    for cosignature in verify.signatures_by(witness, signature_lines):
        time, signature = int.from_bytes(cosignature[:8], "big"), cosignature[8:]
        length = ML_DSA_SIGNATURE_BYTES if is_ml_dsa else 64
        require(len(signature) == length, "a cosignature is not a time and a signature")
        require(time <= MAX_TIME, "a cosignature's time is too late")
        if is_ml_dsa:
            check_ml_dsa(witness, subtree_message(witness.origin, time, body), signature)
        else:
            message = ["cosignature/v1", f"time {time}", *body]
            verify.check_signature(witness, message, signature, "a cosignature")
        if time or not is_ml_dsa:
            times.append(time)
    return times[0] if times else None


def parse_threshold(word: str, count: int) -> int:
    threshold = {"all": count, "any": 1}.get(word) or verify.parse_decimal(f"threshold {word}", "threshold ")
    require(1 <= threshold <= count, "a threshold is not from 1 to the number of members")
    return threshold


def add_line(policy: Policy, words: list[str]) -> None:
    match words:
        case ["witness" | "group", name, *_] if name == "none" or policy.defines(name):
            raise Refused("a name is none, or is defined twice")
        case ["log", key] | ["log", key, _]:
            policy.logs.append(verify.parse_key(key))
        case ["witness", name, key] | ["witness", name, key, _]:
            policy.witnesses[name] = verify.parse_key(key, verify.WITNESS_KEY)
        case ["group", name, threshold, *members] if members:
            require(all(map(policy.defines, members)), "a member is not defined before its use")
            policy.groups[name] = Group(parse_threshold(threshold, len(members)), members)
        case ["quorum", name]:
            require(not policy.quorum, "the policy has two quorums")
            require(name == "none" or policy.defines(name), "the quorum is not defined before its use")
            policy.quorum = name
        case _:
            raise Refused("malformed line in the policy")


def parse_policy(data: bytes) -> Policy:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refused("the policy is not UTF-8") from None
    policy = Policy()
    *ended, last = text.split("\n")
    for line in [*(line.rstrip("\r") for line in ended), last]:
        words = re.findall("[^ \t]+", line)
        if words and not words[0].startswith("#"):
            add_line(policy, words)
            entries = len(policy.logs) + len(policy.witnesses) + len(policy.groups)
            require(entries <= MAX_ENTRIES, "the policy has over 1,024 logs, witnesses and groups")
    require(policy.quorum, "the policy has no quorum")
    # Either kind of repeat would let one witness count twice.
    members = [member for group in policy.groups.values() for member in group.members]
    require(len(set(members)) == len(members), "a name is a member twice")
    for what, keys in ("logs", policy.logs), ("witnesses", list(policy.witnesses.values())):
        require(len({key.public for key in keys}) == len(keys), f"two {what} have the same public key")
    return policy


def witness_times(note: list[str], policy: Policy) -> dict[str, int]:
    """Return the time of each witness that cosigned. All are checked, since any wrong one fails the note."""
    return {name: at for name, key in policy.witnesses.items() if (at := cosigned_at(note, key)) is not None}


def meets_quorum(times: dict[str, int], policy: Policy) -> bool:
    holding = {"none", *times}
    for name, group in policy.groups.items():  # Members come before their group, so one pass is enough.
        if len(holding.intersection(group.members)) >= group.threshold:
            holding.add(name)
    return policy.quorum in holding


def check_quorum(note: list[str], policy: Policy) -> dict[str, int]:
    times = witness_times(note, policy)
    require(meets_quorum(times, policy), "the cosignatures do not meet the quorum")
    return times


def kind_of(evidence: verify_state.Evidence) -> str:
    return "bundle" if isinstance(evidence, bytes) else verify.kind_of(evidence)


def signers_of(note: list[str], keys: list[Key]) -> list[Key]:
    """Return those of the keys, one or more, under which the checkpoint verifies."""
    signers, refusal = [], Refused("the checkpoint has no signature by a trusted key")
    signature_lines = verify.split_at_empty_line(note, 3)[1]
    for key in (key for key in keys if verify.signatures_by(key, signature_lines)):
        try:
            verify.verify_checkpoint(note, key)
        except Refused as error:
            refusal = error
        else:
            signers.append(key)
    if not signers:
        raise refusal
    return signers


def verify_with_policy(
    evidence: verify_state.Evidence, old_lines: list[str], policy: Policy
) -> dict[str, Any]:
    kind, note = kind_of(evidence), verify_state.checkpoint_of(evidence)
    # Both checkpoints of a consistency proof must have this origin, or one log could extend another.
    keys = [key for key in policy.logs if [key.origin] == note[:1]]
    if kind == "fork" and not keys:  # A key answers for what it signed under a name that no trusted key has.
        keys = policy.logs
    require(keys, "the policy trusts no log of the checkpoint's origin")
    # A log may have several keys, but one must sign both halves of a fork, or a checkpoint and its epoch.
    for key in keys if kind == "fork" else signers_of(note, keys):
        try:
            if isinstance(evidence, bytes) or kind == "state":
                result = verify_state.verify_state(evidence, key)
            elif kind == "consistency":
                result = verify.verify_consistency(evidence, old_lines, key, signers_of(old_lines, keys)[0])
            else:
                result = verify.verify_evidence(evidence, old_lines, key)
        except Refused as error:
            refusal = error
        else:
            return result if kind == "fork" else result | {"cosigned": check_quorum(note, policy)}
    raise refusal


def main(argv: list[str] | None = None) -> int:
    parser = verify.evidence_parser(__doc__)
    parser.add_argument("--policy", required=True, metavar="POLICY", type=Path)
    args = parser.parse_args(argv)

    def check() -> object:
        policy = parse_policy(args.policy.read_bytes())
        evidence = verify_state.read_file(args.file)
        return verify_with_policy(evidence, verify.read_since(parser, args, kind_of(evidence)), policy)

    return verify.print_verdict(parser, check)


if __name__ == "__main__":
    sys.exit(main())
