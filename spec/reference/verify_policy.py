"""Verify a Stepseal checkpoint, proof or bundle, and its cosignatures, under a policy of witnesses.md.

Prints one line of JSON and exits 0, or gives a reason and exits 1 (a failed check) or 2 (bad usage).
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import verify
import verify_state
from verify import Key, Refused, require

MAX_TIME = 9_223_372_036
MAX_ENTRIES = 1024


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


def cosigned_at(note: list[str], witness: Key) -> int | None:
    """Return the witness's time, or None if it has not cosigned. The note is a verified checkpoint."""
    body, signature_lines = verify.split_at_empty_line(note, 3)
    times = []
    for cosignature in verify.signatures_by(witness, signature_lines):
        require(len(cosignature) == 8 + 64, "a cosignature is not a time and a signature")
        time = int.from_bytes(cosignature[:8], "big")
        require(time <= MAX_TIME, "a cosignature's time is too late")
        message = ["cosignature/v1", f"time {time}", *body]
        verify.check_signature(witness, message, cosignature[8:], "a cosignature")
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


def check_quorum(note: list[str], policy: Policy) -> dict[str, int]:
    """Return the time of each witness that cosigned. All are checked, since any wrong one fails the note."""
    times = {name: at for name, key in policy.witnesses.items() if (at := cosigned_at(note, key)) is not None}
    holding = {"none", *times}
    for name, group in policy.groups.items():  # Members come before their group, so one pass is enough.
        if len(holding.intersection(group.members)) >= group.threshold:
            holding.add(name)
    require(policy.quorum in holding, "the cosignatures do not meet the quorum")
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
    try:
        policy = parse_policy(args.policy.read_bytes())
        evidence = verify_state.read_file(args.file)
        result = verify_with_policy(evidence, verify.read_since(parser, args, kind_of(evidence)), policy)
    except OSError as error:
        parser.error(str(error))
    except (Refused, MemoryError) as error:
        print(f"refused: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    print(verify.to_json(result))
    return 0


if __name__ == "__main__":
    sys.exit(main())
