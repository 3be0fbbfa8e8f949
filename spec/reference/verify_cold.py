"""Check a Stepseal cold file alone, in memory, as cold.md defines it, and print each node's index and id."""

import argparse
import re
import struct
from functools import reduce
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import msgpack  # type: ignore[import-untyped]
import zstandard
from blake3 import blake3
from xxhash import xxh3_64_intdigest

import verify
import verify_policy
import verify_privacy
from verify import Refused, require
from verify_privacy import COVER_BYTES, ERASED, NEVER, SALTED, Slots

HEADERS = {number: bytes.fromhex("5c2a4d18 10000000") + b"stepseal cold %d\n" % number for number in (1, 2)}
HEADER_BYTES = 24
PLAIN_START, EXTENDED_START = bytes.fromhex("5c2a4d18"), bytes.fromhex("5d2a4d18")  # Of a directory.
BODY_FRAME = 2**19
MAX_TAILS = 2**26 + 2**16 + 128  # Of one block.
STREAMS = ("heads", "seeds", "bodies", "outside", "ids", "covers")


class ColdFile(NamedTuple):
    log_id: bytes
    generation: int
    first: int
    joins: list[int]
    tree: verify.Checkpoint
    check: bytes  # That of the secret, or empty.
    outside: dict[int, bytes]
    nodes: list[dict[str, Any]]


class Reader:
    def __init__(self, data: bytes, what: str, at: int = 0) -> None:
        self.data, self.what, self.at = data, what, at

    def left(self) -> int:
        return len(self.data) - self.at

    def take(self, count: int) -> bytes:
        require(count <= self.left(), f"a read passes the end of {self.what}")
        self.at += count
        return self.data[self.at - count : self.at]

    def fixed(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def varint(self) -> int:
        number = 0
        for shift in range(0, 63, 7):
            byte = self.fixed(1)
            number |= (byte & 127) << shift
            if byte < 128:
                require(byte or not shift, f"a varint in {self.what} is not in its shortest form")
                return number
        raise Refused(f"a varint in {self.what} is not below 2^63")


def split_file(data: bytes) -> tuple[bool, Reader, Reader]:
    """Return whether the directory is extended, the frames, and the directory but for 8 bytes at each end."""
    version = next((number for number, header in HEADERS.items() if data.startswith(header)), 0)
    require(version, "the header is not that of a cold file of format 1 or 2")
    length = int.from_bytes(data[-8:-4], "little")
    require(16 <= length <= len(data) - HEADER_BYTES, "the directory's length does not fit the file")
    require(crc32(data[-length:-4]) == int.from_bytes(data[-4:], "little"), "the directory's CRC is wrong")
    directory = Reader(data[-length:-8], "the directory")
    start = directory.take(4)
    is_extended = version == 2 and start == EXTENDED_START
    require(is_extended or start == PLAIN_START, "the directory is not of the header's format")
    require(directory.fixed(4) == length - 8, "malformed directory")
    return is_extended, Reader(data[HEADER_BYTES:-length], "the frames"), directory


def read_extension(directory: Reader, generation: int, first: int) -> tuple[int, list[int]]:
    """Return the number of carried records and the joins, which only an extended directory has."""
    carried_count, summed_to = directory.varint(), directory.varint()
    distances = [directory.varint() for _ in range(directory.varint())]
    require(distances or summed_to or carried_count != generation, "the directory is extended without need")
    require(all(distances), "a join's distance is 0")
    return carried_count, [first + distance for distance in accumulate(distances)]


def decompress(frame: bytes, size: int) -> bytes:
    try:
        declared = zstandard.frame_content_size(frame)
        require(declared != -1, "a frame declares no content size")
        require(declared == size, "a frame has the wrong size")
        content = zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError:
        raise Refused("a frame is not one zstd frame of its size") from None
    require(len(content) == size, "a frame has the wrong size")
    return content


def read_streams(frames: Reader, directory: Reader, lengths: list[int], secret: bytes | None) -> list[Reader]:
    """Without the secret, a sealed stream comes back empty."""
    streams, left = [bytearray() for _ in STREAMS], list(lengths)
    sealed = ("seeds", "bodies") if lengths[STREAMS.index("covers")] else ()
    while directory.left():
        number, stored, crc = directory.fixed(1), frames.take(directory.varint()), directory.fixed(4)
        require(number < len(STREAMS) and left[number], "a frame is surplus, or of no stream of this file")
        require(crc32(stored) == crc, "a frame's CRC is wrong")
        size = min(BODY_FRAME if STREAMS[number] == "bodies" else 2**17, left[number])
        left[number] -= size
        if STREAMS[number] not in sealed:
            streams[number] += decompress(stored, size)
        elif secret:
            streams[number] += decompress(verify_privacy.unseal(secret, stored), size)
    require(not frames.left(), "the frames do not reach the directory")
    require(not any(left), "a stream is shorter than the directory implies")
    return list(map(Reader, map(bytes, streams), STREAMS))


def expand_tail(bodies: Reader, room: int) -> bytes:
    start, length, tail, reads = bodies.at, bodies.varint(), bytearray(), 0
    require(length <= room, "a block's tails are longer than it says")
    frames = {start // BODY_FRAME}
    stack = [(bodies, 0, length)]  # Runs of pieces: where, how many bytes to pass over, how many to spell.
    while stack:
        run, skip, wanted = stack.pop()
        reads += 1
        require(reads <= 4 + length // 8, "a tail reads too many pieces")
        offset, (size, is_copy) = run.at, divmod(run.varint(), 2)
        require(size > 0, "a piece is empty")
        require(run is not bodies or size <= wanted, "a tail's pieces spell more than its length")
        at, inner_skip = (run.varint(), run.varint()) if is_copy else (run.at, 0)
        require(not is_copy or at < offset, "a copy does not point back")
        frames |= {offset // BODY_FRAME, (run.at - 1) // BODY_FRAME}
        used = max(0, min(size - skip, wanted))
        if used < wanted:
            stack.append((run, max(0, skip - size), wanted - used))
        run.at += 0 if is_copy else size
        require(run.left() >= 0, "a literal passes the end of bodies")
        if used and is_copy:
            stack.append((Reader(run.data, run.what, at), inner_skip + skip, used))
        elif used:
            tail += run.data[at + skip : at + skip + used]
            frames.update(range((at + skip) // BODY_FRAME, (at + skip + used - 1) // BODY_FRAME + 1))
    require(len(frames) <= min(6 + length // 1024, 512), "a tail is spread over too many frames")
    return bytes(tail)


def read_remnants(tail: Reader, payloads: list[bytes | None]) -> Slots:
    states = verify_privacy.states_of(tail.fixed(1))
    require(max(states) == ERASED, "the remnants erase nothing, or have a state that only a cover has")
    slots: Slots = []
    for state, payload in zip(states, payloads, strict=True):
        require((state == SALTED) == (payload is not None), "the payloads are not those with a salt")
        slots.append(None if state == NEVER else [tail.take(16 if state == SALTED else 32), payload])
    return slots


def open_node(header: bytes, parents: bytes, seed: bytes, stored_tail: bytes) -> tuple[dict[str, Any], bytes]:
    """Return the node, which has the form and id of a disclosure of all that is left of it, and its cover."""
    tail = Reader(stored_tail, "a tail")
    present = tail.fixed(1)
    payloads = [tail.take(tail.varint()) if present & bit else None for bit in (1, 2, 4)]
    if present & 8:
        nonce, kept = seed, {"remains": (seed + stored_tail[tail.at :]).hex()}
        slots = read_remnants(tail, payloads)
    else:
        salts = Reader(blake3(b"", key=b"stepseal 1 salts" + seed).digest(64), "the salts")
        nonce, kept = salts.take(16), {"seed": seed.hex()}
        pairs = [[salts.take(16), payload] for payload in payloads]
        slots = [None if pair[1] is None else pair for pair in pairs]
    require(present < 16 and not tail.left(), "malformed tail")
    node = verify.open_parts(header, parents, nonce, slots)
    return node | kept, verify_privacy.cover_of(nonce, slots)


def root_after(frontier: list[bytes], first: int, ids: list[bytes]) -> bytes:
    subtrees = list(frontier)
    for index, node_id in enumerate(ids, first):
        subtrees.append(verify.leaf_hash(node_id))
        while index & 1:  # Each trailing 1 bit is a subtree that is as large as the newest.
            subtrees[-2:], index = [verify.branch_hash(*subtrees[-2:])], index >> 1
    return reduce(lambda right, left: verify.branch_hash(left, right), reversed(subtrees))


def outline_of(headers: list[list[Any]]) -> bytes:
    times, bits = [header[6] for header in headers if header[6] is not None], 0
    for header in headers:
        for seed, text in enumerate(header[2:5]):
            if text is not None:
                digest = xxh3_64_intdigest(text.encode(), seed)
                bits |= 1 << digest % 2048 | 1 << (digest >> 32) % 2048
    ends = min(times, default=2**63 - 1), max(times, default=-(2**63))
    flags = any(header[7] for header in headers) + 2 * any(len(header) == 9 for header in headers)
    return struct.pack("<qqB", *ends, flags) + bits.to_bytes(256, "little")


def adoption_of(node: dict[str, Any], log_id: bytes) -> tuple[int, str]:
    """Return how many nodes this one counts, and their source's name. Any but an adoption record counts 0."""
    run = re.fullmatch(rb"stepseal\.(.{32})/source/(.*)", node["run"].encode(), re.DOTALL)
    count = node.get("name", "")
    is_count = re.fullmatch("[0-9]+", count) and int(count) < 2**32
    if node["kind"] != "stepseal.adoption" or not run or not is_count:
        return 0, ""
    name = run[2] if run[1] == log_id.hex().encode() else run[1][:8] + b"." + run[2]
    return int(count), name.decode(errors="replace")  # The 32 bytes need not be hex, so 8 may end mid-letter.


def name_sources(nodes: list[dict[str, Any]], sources: list[int], log_id: bytes) -> None:
    """Check each head's source against the adoption records, and give the adopted nodes its name."""
    left, name = 0, ""
    for node, source in zip(nodes, sources, strict=True):
        require(source <= node["index"], "a node's source is above its index")
        if left:  # A record that is adopted itself counts nothing.
            require(source != 0, "an adopted node's source is 0")
            node["source"], left = name, left - 1
        else:
            require(source == 0, "a node has a source, but no adoption record counts it")
            left, name = adoption_of(node, log_id)
    require(not left, "an adoption record counts nodes beyond its segment")


def open_cold(data: bytes, *trusted: verify.Key, secret: bytes | None = None) -> ColdFile:
    """Check the file, and return its nodes with what the directory says of their place in the log."""
    is_extended, frames, directory = split_file(data)
    log_id = directory.take(16)  # Only the log or a carried record can check it, and so the names of sources.
    generation, first, _hot_size, outside_count = (directory.varint() for _ in range(4))
    carried_count, joins = read_extension(directory, generation, first) if is_extended else (generation, [])
    frontier = [directory.take(32) for _ in range(first.bit_count())]
    note = verify.exact_lines(directory.take(directory.varint()))
    keys = [key for key in trusted if key.origin == note[0]]  # A record may be sealed after a rotation.
    require(keys, "no key has the checkpoint's origin")
    end, root = verify.verify_checkpoint(note, verify_policy.signers_of(note, keys)[0])
    require(first < end < 2**38, "the segment's range is empty or too high")
    require(all(join < end for join in joins), "a join is not below the end")
    outline, check = directory.take(273), directory.take(directory.varint())
    require(len(check) in (0, 16), "the secret's check is not 16 bytes")
    require(not secret or check == verify_privacy.check_of(secret), "the secret is not the file's")
    carried = [(directory.take(directory.varint()), directory.take(96)) for _ in range(carried_count)]
    records = [verify.open_carried(proof, voucher, keys) for proof, voucher in carried]
    require(len({record.id for record in records}) == len(records), "a record is carried twice")
    require(all(record.log_id == log_id for record in records), "a carried record is of another log")
    require(all(record.touches(first, end) for record in records), "a carried record touches no node here")
    has_summary = any(record.is_summary for record in records)
    require(is_extended or not has_summary, "only a file with an extended directory may carry a summary")
    headers, blocks, total = [], [], 0
    while total < end - first:
        count, head_bytes, body_bytes, tail_bytes = (directory.varint() for _ in range(4))
        require(1 <= count <= min(128, end - first - total), "a block has too few or too many nodes")
        require(head_bytes <= 576 * 2**10 and tail_bytes <= MAX_TAILS, "a block is too large")
        require(body_bytes <= 2 * MAX_TAILS, "a block has too many bytes of bodies")
        blocks.append((count, head_bytes, body_bytes, tail_bytes))
        total += count
    lengths = [sum(b[1] for b in blocks), 16 * total, sum(b[2] for b in blocks), 40 * outside_count]
    lengths += [0, COVER_BYTES * total if check else 0]  # Only a stub has ids.
    heads, seeds, bodies, outside, _, covers = read_streams(frames, directory, lengths, secret)
    is_readable = not check or secret is not None

    entries = [(outside.fixed(8), outside.take(32)) for _ in range(outside_count)]
    ids, named, sources = dict(entries), set[int](), []
    nodes: list[dict[str, Any]] = []
    for count, head_bytes, body_bytes, room in blocks:
        ends = (heads.at + head_bytes, bodies.at + body_bytes)
        for index in range(first + len(nodes), first + len(nodes) + count):
            sources.append(heads.varint())
            parents = [index - heads.varint() for _ in range(heads.varint())]
            require(all(p < index and p in ids for p in parents), "a parent is not an earlier, known node")
            named.update(parent for parent in parents if parent < first)
            header, parent_ids = heads.take(heads.varint()), b"".join(ids[p] for p in parents)
            if is_readable:
                tail = expand_tail(bodies, room)
                room -= len(tail)
                node, cover = open_node(header, parent_ids, seeds.take(16), tail)
                require(not check or cover == covers.take(COVER_BYTES), "a cover is not that of its body")
            else:
                cover = covers.take(COVER_BYTES)
                node = verify_privacy.open_cover(header, parent_ids, cover)
            ids[index] = bytes.fromhex(node["id"])
            nodes.append({"index": index} | node)
            verify_privacy.check_erased(nodes[-1], cover, records)
            headers.append(msgpack.unpackb(header))
        require(heads.at == ends[0], "a block's heads do not end where it says")
        require(not is_readable or (bodies.at, room) == (ends[1], 0), "a block's bodies are not what it says")
    require([index for index, _ in entries] == sorted(named), "outside is not the earlier parents, in order")
    require(outline == outline_of(headers), "the outline is not that of the headers")
    needs_format_2 = is_extended or any("writer" in node for node in nodes)
    require(data.startswith(HEADERS[2]) == needs_format_2, "the contents are not of the header's format")
    name_sources(nodes, sources, log_id)
    reached = root_after(frontier, first, [ids[index] for index in range(first, end)])
    require(reached == root, "the frontier and the nodes do not lead to the root")
    tree = verify.Checkpoint(end, root)
    return ColdFile(log_id, generation, first, joins, tree, check, dict(entries), nodes)


def verify_cold(data: bytes, *trusted: verify.Key, secret: bytes | None = None) -> list[dict[str, Any]]:
    """Return the nodes in the JSON form of node.md. Payloads that stay sealed are withheld.

    Where the file leaves out the record that erased a payload, `erased` has a summary's id in its place.
    """
    return open_cold(data, *trusted, secret=secret).nodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("keys", metavar="VKEY_FILE", nargs="+", help="each of the log's keys that is trusted")
    parser.add_argument("--secret", metavar="SECRET_FILE", help="check an encrypted file's payloads too")
    args = parser.parse_args()
    try:
        keys = [verify.parse_key("\n".join(verify.read_lines(path))) for path in args.keys]
        secret = None if args.secret is None else verify_privacy.read_secret(args.secret)
        nodes = verify_cold(args.file.read_bytes(), *keys, secret=secret)
    except OSError as error:
        parser.error(str(error))
    except (Refused, MemoryError) as error:
        parser.exit(1, f"refused: {str(error) or 'out of memory'}\n")
    print("\n".join(f"{node['index']} {node['id']}" for node in nodes))


if __name__ == "__main__":
    main()
