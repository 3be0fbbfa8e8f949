"""Verify bundles of a period, alone or joined, in memory, and draw samples, as periods.md defines them.

Times are in nanoseconds since 1970.
Prints one line of JSON and exits 0, or gives a reason and exits 1 (a failed check) or 2 (bad usage).
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from hashlib import sha256
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgpack  # type: ignore[import-untyped]

import verify
import verify_cold
import verify_policy
import verify_privacy
import verify_state
import verify_times
from verify import Checkpoint, Node, Refused, require
from verify_times import RECORD_BYTES, SETTINGS_BYTES, SIGNED_BYTES, Anchor, Epoch, Trust

PERIOD_START = b"stepseal bundle 2 period\n"
MAX_VALUE_BYTES = 2**26 + 2**22
MAX_PLACE = 65536
MAX_WAITING = 16
TOKEN, REVOCATION = "stepseal.token", "stepseal.revocation"


class Head(NamedTuple):
    note: str
    log_id: bytes
    voucher: bytes
    from_time: int | None
    to_time: int | None
    settings: bytes
    previous: bytes
    before: bytes
    frontier: bytes
    end: int
    hashes: bytes


@dataclass
class Tree:
    """The tree so far, as the roots of its complete subtrees, largest first."""

    size: int
    subtrees: list[bytes]

    def add(self, node_id: bytes) -> None:
        self.subtrees.append(verify.leaf_hash(node_id))
        self.size += 1
        while len(self.subtrees) > self.size.bit_count():
            self.subtrees[-2:] = [verify.branch_hash(*self.subtrees[-2:])]

    def root(self) -> bytes:
        upwards = self.subtrees[::-1] or [verify.EMPTY_ROOT]
        return reduce(lambda right, left: verify.branch_hash(left, right), upwards)


@dataclass
class Period:
    """What one bundle has shown so far."""

    head: Head
    origin: str
    checkpoint: Checkpoint
    tree: Tree
    epochs: list[Epoch]  # BEFORE, and each that has been the current one since.
    last_record: bytes  # That of the last epoch, without its CRC.
    closing: Epoch | None = None
    waiting: list[Anchor] = field(default_factory=list)
    covering: list[Anchor] = field(default_factory=list)  # The checkpoint's anchors that count.
    anchors: list[Anchor] = field(default_factory=list)  # Those among the values.
    records: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)


def read_values(data: bytes) -> Iterator[Any]:
    """Yield a bundle's values from the head on, up to the nil that must end the file."""
    require(data.startswith(PERIOD_START), "the file is not a bundle of a period")
    stored = data.removeprefix(PERIOD_START)
    unpacker = msgpack.Unpacker(BytesIO(stored))
    while (start := unpacker.tell()) < len(stored):
        try:
            unpacker.skip()
        except (ValueError, msgpack.UnpackException):
            raise Refused("a value in the bundle is cut short or malformed") from None
        require(unpacker.tell() - start <= MAX_VALUE_BYTES, "a value is over 2^26 + 2^22 bytes")
        if (value := verify.decode(stored[start : unpacker.tell()], "bundle's value")) is None:
            require(unpacker.tell() == len(stored), "bytes follow the bundle's end")
            return
        yield value
    raise Refused("the bundle has no end")


def parse_head(items: Any) -> Head:
    match items:
        case [str(), bytes(), bytes(), _, _, bytes(), bytes(), bytes(), bytes(), int(), bytes()]:
            head = Head(*items)
        case _:
            raise Refused("malformed head")
    require((len(head.log_id), len(head.voucher)) == (16, 96), "malformed log id or voucher")
    for time in head.from_time, head.to_time:
        require(time is None or (type(time) is int and -(2**63) <= time < 2**63), "malformed FROM or TO")
    is_split = (len(head.previous), len(head.before)) in ((0, SIGNED_BYTES), (SIGNED_BYTES, RECORD_BYTES))
    require(is_split and len(head.settings) in SETTINGS_BYTES, "malformed epoch before the period")
    require(verify_state.is_u64(head.end), "malformed END")
    return head


def check_checkpoint(note: list[str], head: Head, trust: Trust) -> None:
    """Check that one trusted key signed both the checkpoint and the voucher, and that the quorum is met."""
    for key in verify_policy.signers_of(note, trust.keys_of(note[0])):
        try:
            verify_times.check_voucher(key, head.log_id, head.voucher, "the voucher")
        except Refused as error:
            refusal = error
        else:
            verify_policy.check_quorum(note, trust.policy)
            return
    raise refusal


def open_head(head: Head, trust: Trust) -> Period:
    """Take steps 1 to 4."""
    note = verify.exact_lines(head.note.encode())
    check_checkpoint(note, head, trust)
    before = verify_times.open_epoch(head.settings + head.previous + head.before, head.log_id)
    tree = Tree(before.tree.size, verify_state.split_hashes(head.frontier, "the frontier's hashes"))
    require(len(tree.subtrees) == tree.size.bit_count(), "the frontier has too few or too many hashes")
    require(tree.root() == before.tree.root, "the frontier does not give the root of the epoch before")
    is_first = before.number == 0
    require(is_first == (tree.size == 0) == (not head.previous), "only epoch 0 is empty and follows no other")
    if head.from_time is not None:
        require(is_first or before.time < head.from_time, "the epoch before is not before the period")
        require(head.to_time is None or head.from_time <= head.to_time, "FROM is above TO")
    period = Period(head, note[0], verify.tree_of(note), tree, [before], head.before[-SIGNED_BYTES:])
    _, anchors = verify_times.open_times(note, trust)
    period.covering = [anchor for anchor in anchors if anchor.tree.size >= head.end]
    return period


def is_token_record(node: Node, log_id: bytes) -> bool:
    is_own = node["run"] == f"stepseal.{log_id.hex()}/token" and "source" not in node
    return is_own and node["kind"] in (TOKEN, REVOCATION) and "within" in node


def take_record(period: Period, items: list[Any]) -> None:
    node, log_id = verify_state.open_entry_node(items, period.checkpoint), period.head.log_id
    is_erasure = any(not record.is_summary for record in verify_privacy.own_records([node], log_id))
    require(is_erasure or is_token_record(node, log_id), "a record is no token or erasure record of this log")
    period.records.append(node)


def take_epoch(period: Period, stored: bytes) -> None:
    head, current = period.head, period.epochs[-1]
    require(period.tree.size == current.tree.size, "an epoch comes before the nodes of the one before end")
    require(not period.closing, "an epoch follows the closing epoch")
    epoch = verify_times.open_epoch(head.settings + period.last_record + stored, head.log_id)
    require(current.tree.size < epoch.tree.size <= period.checkpoint.size, "an epoch's size is out of range")
    period.last_record = stored[-SIGNED_BYTES:]
    if period.tree.size == head.end:
        period.closing = epoch
    else:
        period.epochs.append(epoch)


def take_anchor(period: Period, items: list[Any], trust: Trust) -> None:
    anchor = verify_times.open_anchor(items, period.origin, trust)
    require(period.tree.size < anchor.tree.size <= period.head.end, "an anchor's size is out of range")
    require(len(period.waiting) < MAX_WAITING, "over 16 anchors wait at once")
    period.waiting.append(anchor)
    period.anchors.append(anchor)


def take_node(period: Period, items: list[Any]) -> None:
    tree, current = period.tree, period.epochs[-1]
    require(tree.size < current.tree.size, "a node is in no epoch")
    gap, node = verify_state.open_node(items, period.nodes)
    require(gap == 0, "a node passes over an index")
    require(all(place <= MAX_PLACE for place in items[2]), "a parent's place is above 65,536")
    outside = verify_times.earliest(period.waiting + period.covering)
    period.nodes.append({"index": tree.size} | node | {"sealed": current.time, "outside": outside})
    tree.add(verify_state.id_of(node))
    for what, expected in [("its epoch", current.tree), *(("an anchor", one.tree) for one in period.waiting)]:
        is_right = expected.size != tree.size or expected.root == tree.root()
        require(is_right, f"the nodes do not lead to the root of {what}")
    period.waiting = [anchor for anchor in period.waiting if anchor.tree.size > tree.size]


def take_value(period: Period, value: Any, trust: Trust) -> None:
    """Take step 5 for one value."""
    match value:
        case bytes() if len(value) == RECORD_BYTES:
            take_epoch(period, value)
        case [_, _]:
            take_anchor(period, value, trust)
        case [_, _, _]:
            take_record(period, value)
        case [_, _, _, _, _, _]:
            take_node(period, value)
        case _:
            raise Refused("a value in the bundle is of no known type")


def check_end(period: Period) -> None:
    """Take steps 6 and 7."""
    head, last = period.head, period.epochs[-1].tree
    require(period.tree.size == last.size == head.end, "the nodes and epochs do not stop at END")
    verify_times.check_prefix(last, period.checkpoint, head.hashes)
    if period.closing:
        if head.to_time is None or period.closing.time <= head.to_time:
            raise Refused("the closing epoch is not after the period")
        size = period.closing.tree.size
        seen = verify_times.earliest(anchor for anchor in period.covering if anchor.tree.size >= size)
        require(seen is None or head.to_time - seen <= 15 * 60 * 10**9, "the period was closed too early")


def name_adopted(nodes: list[Node], log_id: bytes) -> None:
    left, name = 0, ""
    for node in nodes:
        if left:
            node["source"], left = name, left - 1
        else:
            left, name = verify_cold.adoption_of(node, log_id)


def open_period(data: bytes, trust: Trust) -> Period:
    """Verify one bundle of a period."""
    values = read_values(data)
    period = open_head(parse_head(next(values, None)), trust)
    for value in values:
        take_value(period, value, trust)
    check_end(period)
    verify_times.check_timestamped(period.anchors + period.covering, trust)
    last = period.closing or period.epochs[-1]
    require(last.is_signed_by(trust.keys_of(period.origin)), "no trusted key signed the last epoch")
    name_adopted(period.nodes, period.head.log_id)
    return period


def check_join(earlier: Period, later: Period) -> None:
    last, before = earlier.epochs[-1], later.epochs[0]
    require(earlier.head.log_id == later.head.log_id, "the bundles are of different logs")
    require(before.tree.size <= last.tree.size, "there is a gap between two periods")
    require(before.tree.size >= last.tree.size, "two periods overlap")
    require((before.tree, before.time) == (last.tree, last.time), "two periods disagree on their epoch")


def check_extends(first: Period, nodes: list[Node], old: Checkpoint) -> None:
    """Check that the tree so far had an old checkpoint's size and root at some point."""
    size = first.epochs[0].tree.size
    require(size <= old.size <= size + len(nodes), "the old checkpoint's size is outside the period")
    tree = Tree(size, verify_state.split_hashes(first.head.frontier, "the frontier's hashes"))
    for node in nodes[: old.size - size]:
        tree.add(verify_state.id_of(node))
    require(tree.root() == old.root, "the period does not extend the old checkpoint")


def start_of(period: Period) -> int:
    return period.epochs[0].time if period.head.from_time is None else period.head.from_time


def end_of(period: Period) -> int:
    last, to_time = period.epochs[-1].time, period.head.to_time
    if to_time is None:
        return last
    return to_time if period.closing else min(last, to_time)


def count_strays(period: Period) -> int:
    """Count the epochs inside a period whose times are outside it."""
    return sum(not start_of(period) <= epoch.time <= end_of(period) for epoch in period.epochs[1:])


def tokens_of(known: list[Node], log_id: bytes) -> dict[str, dict[str, Any]]:
    """Return what the first record of each token's creation says, and where the token was first revoked."""
    tokens: dict[str, dict[str, Any]] = {}
    for node in (node for node in known if is_token_record(node, log_id)):
        token_id, *lines = node["within"].split("\n")
        token = tokens.setdefault(token_id, {})
        if node["kind"] == REVOCATION:
            token.setdefault("revoked", node["index"])
        elif "created" not in token:
            roles = lines[0].split(",") if lines else []
            token |= {"created": node["index"], "name": node.get("name"), "roles": roles, "agents": lines[1:]}
    return tokens


def apply_records(periods: list[Period], nodes: list[Node]) -> dict[str, dict[str, Any]]:
    """Mark the nodes' erased payloads and the writers that are known tokens, and return the tokens."""
    log_id, records = periods[0].head.log_id, [record for period in periods for record in period.records]
    by_index = {node["index"]: node for node in records + nodes}  # Only a node shows that it is adopted.
    known = [by_index[index] for index in sorted(by_index)]
    erasures = [record for record in verify_privacy.own_records(known, log_id) if not record.is_summary]
    tokens = tokens_of(known, log_id)
    for node in nodes:
        verify.report_erased(node, verify.covered(node["index"], erasures))
        created = tokens.get(node["writer"], {}).get("created") if "writer" in node else None
        if created is not None and created < node["index"] and "source" not in node:
            node["token"] = node["writer"]
    return tokens


def verify_periods(bundles: list[bytes], trust: Trust, old_lines: list[str] | None = None) -> dict[str, Any]:
    """Verify one or more bundles, in any order, and return the verdict on the period that they make."""
    periods = [open_period(data, trust) for data in bundles]
    # Empty periods can tie on both sizes, and then only their times order them.
    periods.sort(key=lambda period: (period.epochs[0].tree.size, period.head.end, start_of(period)))
    for earlier, later in pairwise(periods):
        check_join(earlier, later)
    first, last, nodes = periods[0], periods[-1], [node for period in periods for node in period.nodes]
    if old_lines is not None:
        verify_policy.signers_of(old_lines, trust.keys_of(first.origin))
        check_extends(first, nodes, verify.tree_of(old_lines))
    is_unfinished = last.head.to_time is not None and not last.closing
    return {
        "proves": "period",
        "log": first.head.log_id.hex(),
        "size": last.checkpoint.size,
        "first": first.epochs[0].tree.size,
        "end": last.head.end,
        "from": start_of(first),
        "to": end_of(last),
        "unfinished": is_unfinished,
        "uncovered": last.checkpoint.size - last.head.end if is_unfinished else 0,
        "stray_epochs": sum(map(count_strays, periods)),
        "tokens": apply_records(periods, nodes),
        "nodes": nodes,
    }


def sample(steps: list[Node], count: int, seed: str) -> list[Node]:
    """Return a sample of the steps, which the caller has filtered, in the log's order."""
    ranked = sorted(steps, key=lambda step: sha256(f"{seed}:{step['id']}".encode()).digest())
    return sorted(ranked[:count], key=lambda step: step["index"])


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", metavar="FILE", nargs="+", type=Path, help="a bundle of a period")
    verify_times.add_trust_options(parser)
    parser.add_argument("--since", action="append", default=[], metavar="OLD_CHECKPOINT")
    parser.add_argument("--sample", type=int, metavar="N", help="list only N nodes, and no log's own records")
    parser.add_argument("--seed", metavar="SEED", help="the seed of the sample")
    args = parser.parse_args(argv)
    if len(args.since) > 1:
        parser.error("--since goes at most once")
    if (args.sample is None) != (args.seed is None) or (args.sample or 0) < 0:
        parser.error("--sample needs a number that is not negative, and goes with --seed")

    def check() -> object:
        bundles = [file.read_bytes() for file in args.files]
        old_lines = verify.read_lines(args.since[0]) if args.since else None
        result = verify_periods(bundles, verify_times.read_trust(args), old_lines)
        if args.sample is not None:
            steps = [node for node in result["nodes"] if not node["kind"].startswith("stepseal.")]
            result["nodes"] = sample(steps, args.sample, args.seed)
        return result

    return verify.print_verdict(parser, check)


if __name__ == "__main__":
    sys.exit(main())
