"""Verify a Stepseal checkpoint, or a proof of inclusion, of consistency or of a fork, with the log's key.

Prints one line of JSON and exits 0, or gives a reason and exits 1 (a failed check) or 2 (bad usage).
"""

import argparse
import json
import math
import os
import re
import struct
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import msgpack  # type: ignore[import-untyped]
from blake3 import blake3
from nacl.exceptions import CryptoError
from nacl.signing import VerifyKey

Node = dict[str, Any]  # In the JSON form of node.md.

MAX_TEXT_BYTES = 96 * 2**20
HEADER_TEXTS = ("run", "key", "kind", "name", "agent", "within")
PAYLOADS = ("input", "output", "meta")
EMPTY_ROOT = sha256(b"").digest()
# Unicode's White_Space, spelled out because Python's own idea of it also takes in U+001C to U+001F.
WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
CONTROL = r"\x00-\x1f\x7f-\x9f"
KEY_NAME = f"[^+{WHITE_SPACE}{CONTROL}]+"
DECIMAL = "(0|[1-9][0-9]{0,19})"
LOG_KEY, WITNESS_KEY, ML_DSA_KEY = 1, 4, 6
ML_DSA_KEY_BYTES = 1312
ERASURE, SUMMARY = "stepseal.erasure", "stepseal.erasure-summary"


class Refused(Exception):
    """A check failed. The reason never quotes the input, so it is one line and safe to print."""


class Key(NamedTuple):
    origin: str
    id: bytes
    public: bytes


class Checkpoint(NamedTuple):
    size: int
    root: bytes


class Record(NamedTuple):
    position: int
    id: str
    log_id: bytes
    payloads: list[str]
    ranges: list[tuple[int, int]]  # Each has its first and its last node.
    is_summary: bool

    def touches(self, first: int, end: int) -> bool:
        return any(low < end and first <= high for low, high in self.ranges)


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refused(reason)


def fields(pattern: str, text: str, what: str) -> tuple[str, ...]:
    if match := re.fullmatch(pattern, text):
        return match.groups()
    raise Refused(f"malformed {what}")


def read_lines(path: str) -> list[str]:
    with open(path, "rb") as file:
        return split_lines(file.read(MAX_TEXT_BYTES + 1))


def decode_text(data: bytes) -> str:
    require(len(data) <= MAX_TEXT_BYTES, "the text is over 96 MiB")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Refused("the text is not UTF-8") from None


def split_lines(data: bytes) -> list[str]:
    """Return a text's lines, after undoing what mail and editors do to them."""
    text = re.sub("\r{0,2}\n|\r", "\n", decode_text(data))
    is_quoted = text.rstrip(WHITE_SPACE).rpartition("\n")[2].lstrip(WHITE_SPACE).startswith(">")
    dropped = WHITE_SPACE + (">" if is_quoted else "")
    rest = text.lstrip(dropped + "\ufeff")
    margin = text.removesuffix(rest).rpartition("\n")[2].rpartition("\ufeff")[2]
    first, *later = rest.split("\n")
    bare_margin = margin.rstrip(WHITE_SPACE)
    later = ["" if line == bare_margin else line.removeprefix(margin) for line in later]
    lines = []
    for line in [first, *later]:
        if line.startswith("-- ") and line.rstrip(WHITE_SPACE) == "--":
            break
        lines.append(line.rstrip(WHITE_SPACE))
    return "\n".join(lines).rstrip(dropped).split("\n")


def exact_lines(note: bytes, what: str = "checkpoint") -> list[str]:
    """Return the lines of a text inside a binary file, which no mail or editor has touched."""
    text = decode_text(note).lstrip(WHITE_SPACE + "\ufeff").rstrip(WHITE_SPACE)
    lines = [line.rstrip(WHITE_SPACE) for line in text.split("\n")]
    require(note == "\n".join([*lines, ""]).encode(), f"the {what}'s text is not exact")
    return lines


def split_at_empty_line(lines: list[str], least_before: int) -> tuple[list[str], list[str]]:
    require("" in lines and lines.index("") >= least_before, "a line is missing")
    return lines[: lines.index("")], lines[lines.index("") + 1 :]


def parse_decimal(line: str, prefix: str = "") -> int:
    number = int(fields(prefix + DECIMAL, line, f"{prefix or 'size '}line")[0])
    require(number < 2**64, "a decimal is not below 2^64")
    return number


def parse_base64(text: str) -> bytes:
    try:
        data = b64decode(text)
    except ValueError:
        raise Refused("malformed base64") from None
    require(b64encode(data).decode() == text, "malformed base64")
    return data


def parse_hash(line: str) -> bytes:
    digest = parse_base64(line)
    require(len(digest) == 32, "a hash is not 32 bytes")
    return digest


def parse_key(text: str, key_type: int = LOG_KEY) -> Key:
    origin, key_id, encoded = fields(rf"({KEY_NAME})\+([0-9a-f]{{8}})\+(.+)", text, "verifier key")
    typed_key = parse_base64(encoded)
    require(len(origin.encode()) <= 1024, "the key's origin is over 1,024 bytes")
    form = (typed_key[0], len(typed_key) - 1)
    if key_type == LOG_KEY:
        require(form == (LOG_KEY, 32), "the key is not a log's Ed25519 key")
    else:
        forms = (WITNESS_KEY, 32), (ML_DSA_KEY, ML_DSA_KEY_BYTES)
        require(form in forms, "the key is not a witness's Ed25519 or ML-DSA-44 key")
    require(sha256(f"{origin}\n".encode() + typed_key).hexdigest()[:8] == key_id, "the key's id is wrong")
    return Key(origin, bytes.fromhex(key_id), typed_key[1:])


def read_key(argument: str) -> Key:
    is_literal = "+" in argument and not os.path.exists(argument)
    return parse_key(argument.strip(WHITE_SPACE) if is_literal else "\n".join(read_lines(argument)))


def check_value(value: Any, depth: int = 1) -> None:
    """Refuse what MessagePack can spell in shortest form but node.md leaves out."""
    if isinstance(value, list | dict):
        require(depth <= 128, "a value nests over 128 deep")
        if isinstance(value, dict):
            require(all(isinstance(key, str) for key in value), "a map key is not text")
        for item in value.values() if isinstance(value, dict) else value:
            check_value(item, depth + 1)
    elif isinstance(value, msgpack.ExtType):
        require(value.code == 73 and re.fullmatch(b"-?[1-9][0-9]*", value.data), "malformed extension value")
        require(len(value.data) > 20 or not -(2**63) <= int(value.data) < 2**64, "a big integer is not big")
    elif isinstance(value, float):
        require(not math.isnan(value) or struct.pack(">d", value).hex() == "7ff8000000000000", "a stray NaN")
    else:
        require(value is None or isinstance(value, int | str | bytes), "malformed extension value")


def decode(stored: bytes, what: str) -> Any:
    try:
        value = msgpack.unpackb(stored)
    except ValueError:
        raise Refused(f"the {what} is not one MessagePack value") from None
    check_value(value)
    # The packer writes shortest forms and float 64, so this catches other spellings and repeated map keys.
    require(msgpack.packb(value) == stored, f"the {what} is not in its one encoding")
    return value


def decode_header(stored: bytes) -> dict[str, Any]:
    items = decode(stored, "header")
    require(isinstance(items, list) and len(items) in (8, 9), "the header is not an array of eight or nine")
    *texts, time, failed = items[:8]
    header = {name: text for name, text in zip(HEADER_TEXTS, texts, strict=True) if text is not None}
    if len(items) == 9:
        require(items[8], "the header's writer is nil or empty")
        header["writer"] = items[8]
    require(all(isinstance(t, str) and len(t.encode()) <= 1024 for t in header.values()), "bad header text")
    require(header.get("run") and header.get("kind") and header.get("key") != "", "empty run, kind or key")
    if time is not None:
        require(type(time) is int and -(2**63) <= time < 2**63, "the time is not a signed 64-bit integer")
        seconds, nanoseconds = divmod(time, 10**9)
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
        header["time"] = f"{moment:%Y-%m-%dT%H:%M:%S}.{nanoseconds:09}".rstrip("0").rstrip(".") + "Z"
    require(isinstance(failed, bool), "the status is not a boolean")
    return header | {"status": "error" if failed else "ok"}


def commitment(salt: bytes, payload: bytes) -> bytes:
    return blake3(payload, key=b"stepseal 1 field" + salt).digest()


def content_hash(nonce: bytes, commitments: dict[str, bytes], header: bytes) -> bytes:
    present = sum(1 << PAYLOADS.index(name) for name in commitments)
    joined = b"".join(commitments.get(name, b"") for name in PAYLOADS)
    return blake3(bytes([present]) + joined + header, key=b"stepseal 1 node " + nonce).digest()


def node_id(content: bytes, parents: bytes) -> bytes:
    return blake3(content + parents, key=b"stepseal 1 id   " + bytes(16)).digest()


def open_disclosure(disclosure: bytes) -> dict[str, Any]:
    """Return the node in the JSON form of node.md. Its id is computed here, never read."""
    match decode(disclosure, "disclosure"):
        case [version, *_] if type(version) is not int or version not in (1, 3):  # True and 1.0 both equal 1.
            raise Refused("the disclosure's version is not 1 or 3")
        case [version, header, parents, nonce, slots]:
            node = open_parts(header, parents, nonce, slots)
        case _:
            raise Refused("malformed disclosure")
    require((version == 3) == ("writer" in node), "the disclosure's version does not fit its header")
    return node


def open_parts(header: Any, parents: Any, nonce: Any, slots: Any) -> dict[str, Any]:
    """Return the node with these items of a disclosure. Bundles and cold files give it no version."""
    match header, parents, nonce, slots:
        case bytes(), bytes(), bytes(), [_, _, _] if len(nonce) == 16:
            node = decode_header(header)
        case _:
            raise Refused("malformed disclosure")
    require(len(parents) % 32 == 0 and len(parents) <= 32 * 65535, "the parents are not up to 65,535 ids")
    node["parents"] = [parents[start : start + 32].hex() for start in range(0, len(parents), 32)]
    require(node["parents"] == sorted(set(node["parents"])), "the parents are not strictly ascending")

    commitments, revealed_bytes = {}, 0
    for name, slot in zip(PAYLOADS, slots, strict=True):
        match slot:
            case [bytes(digest), None] if len(digest) == 32:
                commitments[name] = digest
                node.setdefault("withheld", []).append(name)
            case [bytes(salt), bytes(payload)] if len(salt) == 16:
                revealed_bytes += len(payload)
                require(revealed_bytes <= 2**26, "the payloads are over 2^26 bytes")
                commitments[name] = commitment(salt, payload)
                node[name] = decode(payload, name)
                if holds_bytes(node[name]):
                    node.setdefault("tagged", []).append(name)
                    node[name] = tag_bytes(node[name])
            case _:
                require(slot is None, f"malformed {name} in the disclosure")
    return {"id": node_id(content_hash(nonce, commitments, header), parents).hex()} | node


def holds_bytes(value: Any) -> bool:
    if isinstance(value, list | dict):
        return any(map(holds_bytes, value.values() if isinstance(value, dict) else value))
    return isinstance(value, bytes)


def tag_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        return {"$" + key if key.startswith("$") else key: tag_bytes(item) for key, item in value.items()}
    if isinstance(value, list):
        return [tag_bytes(item) for item in value]
    return {"$bytes": b64encode(value).decode()} if isinstance(value, bytes) else value


def to_json(value: Any) -> str:
    """Like json.dumps, but big integers keep their stored digits: int() refuses more than 4,300."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(to_json, value)) + "]"
    return str(value.data, "ascii") if isinstance(value, msgpack.ExtType) else json.dumps(value)


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def branch_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def left_size(size: int) -> int:
    return 1 << ((size - 1).bit_length() - 1)


def root_from_path(leaf: bytes, index: int, size: int, path: list[bytes]) -> bytes:
    """Undo PATH of RFC 6962, whose last hash is the half of the tree that the leaf is not in."""
    if size == 1:
        require(not path, "the proof has too many hashes")
        return leaf
    require(path, "the proof has too few hashes")
    split = left_size(size)
    if index < split:
        return branch_hash(root_from_path(leaf, index, split, path[:-1]), path[-1])
    return branch_hash(path[-1], root_from_path(leaf, index - split, size - split, path[:-1]))


def roots_from_proof(old_size: int, size: int, hashes: list[bytes]) -> tuple[bytes, bytes]:
    """Undo SUBPROOF of RFC 6962, giving the old root and the new."""
    require(hashes, "the proof has too few hashes")
    if old_size == size:
        require(len(hashes) == 1, "the proof has too many hashes")
        return hashes[0], hashes[0]
    split = left_size(size)
    if old_size <= split:
        old_root, left = roots_from_proof(old_size, split, hashes[:-1])
        return old_root, branch_hash(left, hashes[-1])
    old_right, right = roots_from_proof(old_size - split, size - split, hashes[:-1])
    return branch_hash(hashes[-1], old_right), branch_hash(hashes[-1], right)


def check_consistency(old: Checkpoint, new: Checkpoint, hashes: list[bytes]) -> None:
    require(old.size <= new.size, "the old checkpoint is larger than the new")
    if old.size in (0, new.size):
        require(not hashes, "the proof has too many hashes")
        require(old.size > 0 or old.root == EMPTY_ROOT, "the old root is not that of no entries")
        require(old.size < new.size or old.root == new.root, "checkpoints of one size have different roots")
        return
    if old.size.bit_count() == 1:  # The old tree is a subtree of the new, so the proof leaves its root out.
        hashes = [old.root, *hashes]
    roots = roots_from_proof(old.size, new.size, hashes)
    require(roots == (old.root, new.root), "the hashes do not lead from the old root to the new")


def parse_signature_line(line: str) -> tuple[str, bytes, bytes]:
    """Return a signature line's name, its key id, and what follows the id."""
    name, encoded = fields(f"\u2014 ({KEY_NAME}) (.+)", line, "signature line")
    id_and_signature = parse_base64(encoded)
    require(len(id_and_signature) > 4, "malformed signature line")
    return name, id_and_signature[:4], id_and_signature[4:]


def signatures_by(key: Key, signature_lines: list[str]) -> list[bytes]:
    """Return what follows the id in each of the key's lines. The other lines need only be well formed."""
    parsed = map(parse_signature_line, signature_lines)
    return [signature for name, key_id, signature in parsed if (name, key_id) == (key.origin, key.id)]


def check_signature(key: Key, lines: list[str], signature: bytes, what: str) -> None:
    check_signed_bytes(key, "".join(line + "\n" for line in lines).encode(), signature, what)


def check_signed_bytes(key: Key, message: bytes, signature: bytes, what: str) -> None:
    try:
        VerifyKey(key.public).verify(message, signature)
    except CryptoError:
        raise Refused(f"{what} is not valid") from None


def split_checkpoint(lines: list[str]) -> tuple[list[str], list[str]]:
    """Return a checkpoint's signed lines and its signature lines, of which none is verified."""
    require(len(lines) <= 128, "the checkpoint is over 128 lines")
    require(not re.search(f"[{CONTROL}]", "".join(lines)), "the checkpoint has a control character")
    return split_at_empty_line(lines, 3)


def tree_of(body: list[str]) -> Checkpoint:
    return Checkpoint(parse_decimal(body[1]), parse_hash(body[2]))


def verify_checkpoint(lines: list[str], key: Key, origin: str | None = None) -> Checkpoint:
    """Verify a checkpoint. Only in a fork may its origin be other than the key's name."""
    body, signature_lines = split_checkpoint(lines)
    require(body[0] == (origin or key.origin), "the checkpoint has another origin")
    signatures = signatures_by(key, signature_lines)
    require(signatures, "the checkpoint has no signature by this key")
    for signature in signatures:
        check_signature(key, body, signature, "the checkpoint's signature")
    return tree_of(body)


def split_extra(extra: bytes) -> tuple[bytes, list[Any]]:
    """Return the array of five, and the records that version 2 carries beside it."""
    match decode(extra, "disclosure"):
        case [int(2), disclosure, list(carried)]:  # A bare 2 would match 2.0 too.
            require(1 <= len(carried) <= 3, "the proof does not carry one to three records")
            return msgpack.packb(disclosure), carried
        case [int(2), *_]:
            raise Refused("malformed disclosure of version 2")
        case [int(version), *_] if version > 3:
            raise Refused("the disclosure's version is newer than 3")
    return extra, []


def open_proof(lines: list[str], key: Key) -> tuple[Node, list[Any]]:
    """Return the node, which is proven, and the carried records, which are not yet checked."""
    (version, extra, index_line, *path), note = split_at_empty_line(lines, 3)
    require(version == "c2sp.org/tlog-proof@v1", "the proof's version is not v1")
    size, root = verify_checkpoint(note, key)
    disclosure, carried = split_extra(parse_base64(fields("extra (.+)", extra, "extra line")[0]))
    node = open_disclosure(disclosure)
    index = parse_decimal(index_line, "index ")
    require(index < size, "the index is outside the tree")
    reached = root_from_path(leaf_hash(bytes.fromhex(node["id"])), index, size, list(map(parse_hash, path)))
    require(reached == root, "the path does not lead from the node to the root")
    return {"index": index, "size": size} | node, carried


def parse_record(node: Node) -> Record:
    """Read an erasure record or a summary, which have one form."""
    require(node["kind"] in (ERASURE, SUMMARY) and not node["parents"], "the node is no erasure record")
    (log_id,) = fields(r"stepseal\.([0-9a-f]{32})/erasure", node["run"], "run of an erasure record")
    payloads, ranges = node.get("name", "").split(","), []
    require(set(payloads) <= set(PAYLOADS), "malformed payloads of an erasure record")
    for part in node.get("within", "").split(","):
        low, high = fields(f"{DECIMAL}(?:-{DECIMAL})?", part, "range of nodes")
        ranges.append((int(low), int(high or low)))
    require(all(low <= high < node["index"] for low, high in ranges), "a range is backwards or too late")
    return Record(node["index"], node["id"], bytes.fromhex(log_id), payloads, ranges, node["kind"] == SUMMARY)


def open_carried(proof: bytes, voucher: bytes, keys: list[Key]) -> Record:
    """The keys are trusted and have the file's origin. The same one must sign the proof and the voucher."""
    lines, refusal = exact_lines(proof, "carried proof"), Refused("no key is trusted")
    for key in keys:
        try:
            node, carried = open_proof(lines, key)
            require(not carried, "a carried proof carries records itself")
            record = parse_record(node)
            message = b"\0stepseal 1 epoch" + record.log_id + voucher[:32]
            check_signed_bytes(key, message, voucher[32:], "a carried record's voucher")
        except Refused as error:
            refusal = error
        else:
            return record
    raise refusal


def open_records(carried: list[Any], key: Key) -> list[Record]:
    """Open the records of a proof or a bundle, with the key that signed its checkpoint."""
    records = []
    for items in carried:
        match items:
            case [str(proof), bytes(voucher)] if len(voucher) == 96:
                records.append(open_carried(proof.encode(), voucher, [key]))
            case _:
                raise Refused("malformed carried record")
    require(not any(record.is_summary for record in records), "only a cold file may carry a summary")
    return records


def covered(index: int, records: Iterable[Record]) -> dict[str, str]:
    """For each payload that is covered, return the id of the first record in the log to cover it."""
    touching = sorted((record for record in records if record.touches(index, index + 1)), reverse=True)
    return {name: record.id for record in touching for name in record.payloads}


def report_erased(node: Node, by: dict[str, str]) -> None:
    withheld = node.pop("withheld", [])
    if erased := {name: by[name] for name in withheld if name in by}:
        node["erased"] = erased
    if others := [name for name in withheld if name not in by]:
        node["withheld"] = others


def verify_inclusion(lines: list[str], key: Key) -> Node:
    node, carried = open_proof(lines, key)
    report_erased(node, covered(node["index"], open_records(carried, key)))
    return node


def verify_consistency(
    lines: list[str], old_lines: list[str], key: Key, old_key: Key | None = None
) -> dict[str, Any]:
    (old_line, *hashes), note = split_at_empty_line(lines, 1)
    old, new = verify_checkpoint(old_lines, old_key or key), verify_checkpoint(note, key)
    require(parse_decimal(old_line, "old ") == old.size, "the proof does not start at the old checkpoint")
    check_consistency(old, new, list(map(parse_hash, hashes)))
    return {"old_size": old.size, "size": new.size}


def verify_fork(lines: list[str], key: Key) -> dict[str, Any]:
    (version, prefix_line, *hashes), notes = split_at_empty_line(lines, 2)
    require(version == "stepseal fork v1", "the proof's version is not v1")
    body, rest = split_at_empty_line(notes, 3)
    signature_lines, smaller_note = split_at_empty_line(rest, 1)
    larger = verify_checkpoint([*body, "", *signature_lines], key, body[0])
    smaller = verify_checkpoint(smaller_note, key, body[0])
    require(smaller.size <= larger.size, "the larger checkpoint is not the first")
    prefix = parse_hash(fields("prefix (.+)", prefix_line, "prefix line")[0])
    check_consistency(Checkpoint(smaller.size, prefix), larger, list(map(parse_hash, hashes)))
    require(prefix != smaller.root, "the checkpoints agree")
    other_origin = {} if body[0] == key.origin else {"origin": body[0]}
    return {"forked": True, "smaller_size": smaller.size, "size": larger.size} | other_origin


def kind_of(lines: list[str]) -> Literal["consistency", "checkpoint", "fork", "state", "inclusion"]:
    if lines[0].startswith("old "):
        return "consistency"
    # A log may be named like a proof's first line, but only a checkpoint has a number on its second.
    if re.fullmatch(DECIMAL, "".join(lines[1:2])):
        return "checkpoint"
    if lines[0] == "stepseal state v1":
        return "state"
    return "fork" if lines[0] == "stepseal fork v1" else "inclusion"


def verify_evidence(lines: list[str], old_lines: list[str], key: Key) -> dict[str, Any]:
    """Verify any text but a state proof. Only a consistency proof has a use for the old checkpoint."""
    match kind_of(lines):
        case "consistency":
            return verify_consistency(lines, old_lines, key)
        case "checkpoint":
            return {"size": verify_checkpoint(lines, key).size}
        case "fork":
            return verify_fork(lines, key)
        case "state":
            raise Refused("a state proof needs verify_state.py")
        case "inclusion":
            return verify_inclusion(lines, key)


def evidence_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file", metavar="FILE", help="a checkpoint or a proof")
    # A list, so that a second --since cannot silently replace the first.
    parser.add_argument("--since", action="append", default=[], metavar="OLD_CHECKPOINT")
    return parser


def read_since(parser: argparse.ArgumentParser, args: argparse.Namespace, kind: str) -> list[str]:
    """Return the lines of OLD_CHECKPOINT, if evidence of this kind needs one."""
    if kind != "consistency":
        if args.since:
            parser.error("--since goes only with a consistency proof")
        return []
    if len(args.since) != 1:
        parser.error("a consistency proof needs exactly one --since")
    return read_lines(args.since[0])


def print_verdict(parser: argparse.ArgumentParser, check: Callable[[], object]) -> int:
    """Print what `check` returns as JSON, or why it refused, and return the exit status."""
    try:
        result = check()
    except (OSError, UnicodeEncodeError) as error:
        parser.error(str(error))
    except (Refused, MemoryError) as error:
        print(f"refused: {str(error) or 'out of memory'}", file=sys.stderr)
        return 1
    print(to_json(result))
    return 0


def main(argv: list[str] | None = None) -> int:
    parser = evidence_parser(__doc__)
    parser.add_argument("--key", required=True, metavar="VKEY", help="a verifier key, or a file with one")
    args = parser.parse_args(argv)

    def check() -> object:
        key, lines = read_key(args.key), read_lines(args.file)
        return verify_evidence(lines, read_since(parser, args, kind_of(lines)), key)

    return print_verdict(parser, check)


if __name__ == "__main__":
    sys.exit(main())
