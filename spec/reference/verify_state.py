"""Verify a Stepseal state proof or bundle with the log's key, as state.md defines them.

Prints one line of JSON and exits 0, or gives a reason and exits 1 (a failed check) or 2 (bad usage).
"""

import argparse
import sys
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgpack  # type: ignore[import-untyped]
from blake3 import blake3

import verify
from verify import Checkpoint, Key, Node, Refused, require

Evidence = bytes | list[str]  # A bundle, or the lines of a text.

BUNDLE_START = b"stepseal bundle 1\n"
WRITERS_START = b"stepseal bundle 2\n"
MAX_BUNDLE_BYTES = 2**30
RUN, TAG, PAGE = range(3)
NO_ENTRIES = bytes(32)


class Snapshot(NamedTuple):
    log_id: bytes
    size: int
    root: bytes
    called: str | None


class Claim(NamedTuple):
    sort: int
    source: int
    name: str
    value: bytes | None
    other: bytes | None
    siblings: list[bytes]
    epoch: bytes


def entry_key(log_id: bytes, sort: int, source: int, name: str) -> bytes:
    message = bytes([sort]) + source.to_bytes(8, "little") + name.encode()
    return blake3(message, key=b"stepseal 1 name " + log_id).digest()


def value_digest(value: bytes) -> bytes:
    return blake3(value, key=b"stepseal 1 value" + bytes(16)).digest()


def entry_hash(key: bytes, digest: bytes) -> bytes:
    return blake3(key + digest, key=b"stepseal 1 entry" + bytes(16)).digest()


def split_hash(zeros: bytes, ones: bytes) -> bytes:
    return blake3(zeros + ones, key=b"stepseal 1 split" + bytes(16)).digest()


def bit(key: bytes, depth: int) -> int:
    return key[depth // 8] >> (7 - depth % 8) & 1


def tree_root(ids: list[bytes]) -> bytes:
    if len(ids) < 2:
        return verify.leaf_hash(ids[0]) if ids else verify.EMPTY_ROOT
    split = verify.left_size(len(ids))
    return verify.branch_hash(tree_root(ids[:split]), tree_root(ids[split:]))


def id_of(node: Node) -> bytes:
    return bytes.fromhex(node["id"])


def run_value(nodes: list[Node]) -> bytes:
    return len(nodes).to_bytes(8, "little") + tree_root(list(map(id_of, nodes)))


def is_u64(item: Any) -> bool:
    return type(item) is int and 0 <= item < 2**64  # Not isinstance, which takes True for 1.


def is_nil_or_bytes(item: Any, length: int) -> bool:
    return item is None or (isinstance(item, bytes) and len(item) == length)


def split_hashes(data: bytes, what: str) -> list[bytes]:
    require(len(data) % 32 == 0, f"{what} are not 32 bytes each")
    return [data[start : start + 32] for start in range(0, len(data), 32)]


def join_parents(known: list[bytes], others: bytes) -> bytes:
    ids = split_hashes(others, "the other parents")
    require(ids == sorted(set(ids)), "the other parents are not strictly ascending")
    parents = sorted(known + ids)
    require(len(set(parents)) == len(parents), "a parent is repeated")
    require(len(parents) <= 65535, "a node has over 65,535 parents")
    return b"".join(parents)


def parse_snapshot(node: Node) -> Snapshot:
    require(node["kind"] == "stepseal.snapshot", "the node is not a snapshot")
    (log_id,) = verify.fields(r"stepseal\.([0-9a-f]{32})/snapshot", node["run"], "run of a snapshot")
    size, root = verify.fields(verify.DECIMAL + " (.+)", node.get("name", ""), "name of a snapshot")
    require(int(size) <= node["index"], "the snapshot's size is above its index")
    key, prefix = node.get("key", ""), node["run"] + "/"
    called = key.removeprefix(prefix) if key.startswith(prefix) else None
    return Snapshot(bytes.fromhex(log_id), int(size), verify.parse_hash(root), called)


def parse_claim(items: Any) -> Claim:
    match items:
        case [sort, source, str(name), value, other, list(siblings), bytes(epoch)] if len(epoch) == 96:
            require(is_u64(sort) and sort <= PAGE, "the claim's sort is not 0, 1 or 2")
        case _:
            raise Refused("malformed claim")
    require(is_u64(source) and (sort == RUN or source == 0), "malformed source in the claim")
    require(len(name.encode()) <= 1024, "the claim's name is over 1,024 bytes")
    require(is_nil_or_bytes(value, 40 if sort == RUN else 32), "malformed value in the claim")
    require(is_nil_or_bytes(other, 64), "malformed other entry in the claim")
    require(value is None or other is None, "the claim has both a value and another entry")
    require(len(siblings) <= 256, "the claim has over 256 siblings")
    require(all(is_nil_or_bytes(sibling, 32) for sibling in siblings), "malformed sibling in the claim")
    return Claim(sort, source, name, value, other, [sibling or NO_ENTRIES for sibling in siblings], epoch)


def root_from_claim(claim: Claim, log_id: bytes) -> bytes:
    key, depths = entry_key(log_id, claim.sort, claim.source, claim.name), range(len(claim.siblings))
    reached = NO_ENTRIES
    if claim.value is not None:
        reached = entry_hash(key, value_digest(claim.value))
    elif claim.other is not None:
        other_key = claim.other[:32]
        require(other_key != key, "the other entry has the claim's own key")
        require(all(bit(other_key, d) == bit(key, d) for d in depths), "the other entry is off the path")
        reached = entry_hash(other_key, claim.other[32:])
    for depth in reversed(depths):
        sibling = claim.siblings[depth]
        reached = split_hash(sibling, reached) if bit(key, depth) else split_hash(reached, sibling)
    return reached


def check_claim(claim: Claim, node: Node, key: Key) -> Snapshot:
    """The node must already be proven to be under a checkpoint that this key signed."""
    snapshot = parse_snapshot(node)
    message = b"\0stepseal 1 epoch" + snapshot.log_id + claim.epoch[:32]
    verify.check_signed_bytes(key, message, claim.epoch[32:], "the signature of the snapshot's log id")
    reached = root_from_claim(claim, snapshot.log_id)
    require(reached == snapshot.root, "the claim does not lead to the snapshot's root")
    return snapshot


def describe(claim: Claim, node: Node, snapshot: Snapshot) -> dict[str, Any]:
    """Name the snapshot too, since a claim holds for its size and not for the checkpoint's."""
    value: object = None if claim.value is None else claim.value.hex()
    if claim.value is not None and claim.sort == RUN:
        value = {"nodes": int.from_bytes(claim.value[:8], "little"), "root": claim.value[8:].hex()}
    return {
        "log": snapshot.log_id.hex(),
        "snapshot": {"index": node["index"], "size": snapshot.size, "called": snapshot.called},
        "sort": ("run", "tag", "page")[claim.sort],
        "source": claim.source,
        "name": claim.name,
        "value": value,
    }


def with_uncovered(verdict: dict[str, Any]) -> dict[str, Any]:
    """Start a claim's verdict with the number of nodes under the checkpoint that its snapshot leaves out."""
    count = verdict["size"] - verdict["snapshot"]["size"] - 1
    return {"uncovered": count} | verdict if count else verdict


def open_entry_node(items: Any, checkpoint: Checkpoint) -> Node:
    match items:
        case [index, disclosure, bytes(path)] if is_u64(index):
            node = {"index": index} | verify.open_disclosure(msgpack.packb(disclosure))
        case _:
            raise Refused("malformed node of the entry")
    require(index < checkpoint.size, "the entry's index is outside the tree")
    hashes = split_hashes(path, "the path's hashes")
    reached = verify.root_from_path(verify.leaf_hash(id_of(node)), index, checkpoint.size, hashes)
    require(reached == checkpoint.root, "the path does not lead from the entry's node to the root")
    return node


def verify_state_proof(lines: list[str], key: Key) -> dict[str, Any]:
    require(verify.kind_of(lines) == "state", "the file is neither a state proof nor a bundle")
    node, carried = verify.open_proof(lines[2:], key)
    records = verify.open_records(carried, key)  # They are for the entry's node, not for the snapshot.
    encoded = verify.fields("claim (.+)", lines[1], "claim line")[0]
    pair = verify.decode(verify.parse_base64(encoded), "claim line")
    require(isinstance(pair, list) and len(pair) == 2, "the claim line is not an array of two")
    claim = parse_claim(pair[0])
    result = {"size": node["size"]} | describe(claim, node, check_claim(claim, node, key))
    if pair[1] is not None:
        result["node"] = open_entry_node(pair[1], verify.verify_checkpoint(checkpoint_of(lines), key))
        require(id_of(result["node"]) == claim.value, "the entry's node is not the claim's value")
        verify.report_erased(result["node"], verify.covered(result["node"]["index"], records))
    return with_uncovered(result)


def split_bundle(data: bytes) -> tuple[list[str], Any, Any, list[Any], bytes, list[Any]]:
    """Return the six items, with the checkpoint as its lines."""
    require(data.startswith((BUNDLE_START, WRITERS_START)), "the file is not a bundle")
    require(len(data) <= MAX_BUNDLE_BYTES, "the bundle is over 2^30 bytes")
    match verify.decode(data[len(BUNDLE_START) :], "bundle"):
        case [str(note), claim, None | list() as hops, list(nodes), bytes(hashes), list(carried)] if nodes:
            require(claim is None or hops is None, "the bundle has both a claim and hops")
            return verify.exact_lines(note.encode()), claim, hops, nodes, hashes, carried
    raise Refused("malformed bundle")


def open_node(items: Any, earlier: list[Node]) -> tuple[int, Node]:
    """Return how many indexes a bundle's node passes over, and the node."""
    match items:
        case [gap, header, list(places), bytes(others), nonce, slots] if is_u64(gap):
            is_earlier = all(is_u64(place) and 1 <= place <= len(earlier) for place in places)
        case _:
            raise Refused("malformed node in the bundle")
    require(is_earlier, "a parent is not an earlier node")
    require(places == sorted(set(places)), "the parents' places are not strictly ascending")
    parents = join_parents([id_of(earlier[-place]) for place in places], others)
    return gap, verify.open_parts(header, parents, nonce, slots)


def open_nodes(packed: list[Any]) -> list[Node]:
    nodes: list[Node] = []
    index = -1
    for items in packed:
        gap, node = open_node(items, nodes)
        index += gap + 1
        nodes.append({"index": index} | node)
    return nodes


def subtree_root(nodes: list[Node], start: int, end: int, hashes: Iterator[bytes]) -> bytes:
    """The nodes are those whose indexes are from start up to end, in order."""
    if not nodes:
        given = next(hashes, b"")
        require(given, "the bundle has too few hashes")
        return given
    if end - start == 1:
        return verify.leaf_hash(id_of(nodes[0]))
    split = start + verify.left_size(end - start)
    cut = bisect_left(nodes, split, key=lambda node: node["index"])
    left = subtree_root(nodes[:cut], start, split, hashes)
    return verify.branch_hash(left, subtree_root(nodes[cut:], split, end, hashes))


def check_run(claim: Claim, nodes: list[Node], key: Key) -> dict[str, Any]:
    *members, last = nodes
    snapshot = check_claim(claim, last, key)
    require(claim.sort == RUN, "the bundle's claim is not of a run")
    require(claim.value == run_value(members), "the nodes are not the claim's value")
    require(all(node["run"] == claim.name for node in members), "a node is of another run")
    require(all(node["index"] < snapshot.size for node in members), "a node is not below the snapshot's size")
    return describe(claim, last, snapshot)


def check_descent(hops: list[Any], nodes: list[Node]) -> None:
    require(len(nodes) == 2, "a bundle with hops does not have two nodes")
    reached = id_of(nodes[0])
    for hop in hops:
        match hop:
            # At any other length, a content hash and a parent could pass for each other.
            case [bytes(content), bytes(others)] if len(content) == 32:
                reached = verify.node_id(content, join_parents([reached], others))
            case _:
                raise Refused("malformed hop")
    require(reached.hex() in nodes[1]["parents"], "the hops do not lead to a parent of the second node")


def check_causes(packed: list[Any]) -> None:
    require(not any(items[3] for items in packed), "a node has a parent outside the bundle")
    parents = {at - place for at, items in enumerate(packed) for place in items[2]}
    require(len(parents) == len(packed) - 1, "a node is no cause of the last")


def verify_bundle(data: bytes, key: Key) -> dict[str, Any]:
    note, claim, hops, packed, joined, carried = split_bundle(data)
    size, root = verify.verify_checkpoint(note, key)
    nodes, hashes = open_nodes(packed), iter(split_hashes(joined, "the bundle's hashes"))
    has_writer = any("writer" in node for node in nodes)
    require(data.startswith(WRITERS_START) == has_writer, "the bundle's version does not fit its nodes")
    require(nodes[-1]["index"] < size, "an index is outside the tree")
    reached = subtree_root(nodes, 0, size, hashes)
    require(next(hashes, None) is None, "the bundle has too many hashes")
    require(reached == root, "the nodes and hashes do not lead to the root")
    records = verify.open_records(carried, key)
    for node in nodes:
        verify.report_erased(node, verify.covered(node["index"], records))
    if claim is not None:
        facts = check_run(parse_claim(claim), nodes, key)
        return with_uncovered({"proves": "run", "size": size} | facts | {"nodes": nodes[:-1]})
    if hops is not None:
        check_descent(hops, nodes)
        return {"proves": "descent", "size": size, "hops": len(hops), "nodes": nodes}
    check_causes(packed)
    return {"proves": "causes", "size": size, "nodes": nodes}


def checkpoint_of(evidence: Evidence) -> list[str]:
    """Return the lines of the newest checkpoint, unverified. In a fork the other one follows them."""
    if isinstance(evidence, bytes):
        return split_bundle(evidence)[0]
    is_bare = verify.kind_of(evidence) == "checkpoint"
    return evidence if is_bare else verify.split_at_empty_line(evidence, 1)[1]


def read_file(path: str) -> Evidence:
    with open(path, "rb") as file:
        start = file.read(len(BUNDLE_START))
        if start in (BUNDLE_START, WRITERS_START):
            return start + file.read(MAX_BUNDLE_BYTES)
        return verify.split_lines(start + file.read(verify.MAX_TEXT_BYTES))


def verify_state(evidence: Evidence, key: Key) -> dict[str, Any]:
    return verify_bundle(evidence, key) if isinstance(evidence, bytes) else verify_state_proof(evidence, key)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", metavar="FILE", help="a state proof or a bundle")
    parser.add_argument("--key", required=True, metavar="VKEY", help="a verifier key, or a file with one")
    args = parser.parse_args(argv)

    def check() -> object:
        key = verify.read_key(args.key)
        return verify_state(read_file(args.file), key)

    return verify.print_verdict(parser, check)


if __name__ == "__main__":
    sys.exit(main())
