"""Check a Stepseal cold file alone, in memory, as cold.md defines it, and print each node's index and id."""

import argparse
import re
import struct
from functools import reduce
from pathlib import Path
from typing import Any
from zlib import crc32

import msgpack  # type: ignore[import-untyped]
import zstandard
from blake3 import blake3
from xxhash import xxh3_64_intdigest

import verify
from verify import Refused, require

SKIPPABLE = bytes.fromhex("5c2a4d18")
HEADER = SKIPPABLE + b"\x10\0\0\0stepseal cold 1\n"
BODY_FRAME = 2**19
MAX_TAILS = 2**26 + 2**16 + 16  # Of one block.
FRAME_SIZES = (2**17, 2**17, BODY_FRAME, 2**17)  # Of heads, seeds, bodies and outside.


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


def split_file(data: bytes) -> tuple[Reader, Reader]:
    """Return the frames, and the directory without its first and last 8 bytes."""
    require(data.startswith(HEADER), "the header is not that of a cold file")
    length = int.from_bytes(data[-8:-4], "little")
    require(16 <= length <= len(data) - len(HEADER), "the directory's length does not fit the file")
    require(crc32(data[-length:-4]) == int.from_bytes(data[-4:], "little"), "the directory's CRC is wrong")
    require(data[-length:][:8] == SKIPPABLE + (length - 8).to_bytes(4, "little"), "malformed directory")
    return Reader(data[len(HEADER) : -length], "the frames"), Reader(data[8 - length : -8], "the directory")


def read_streams(frames: Reader, directory: Reader, lengths: list[int]) -> list[Reader]:
    streams = [bytearray() for _ in lengths]
    while directory.left():
        number, stored, crc = directory.fixed(1), frames.take(directory.varint()), directory.fixed(4)
        require(number < len(streams), "a frame is of no stream that a cold file has")
        require(crc32(stored) == crc, "a frame's CRC is wrong")
        size = min(FRAME_SIZES[number], lengths[number] - len(streams[number]))
        try:
            declared = zstandard.frame_content_size(stored)
            require(declared != -1, "a frame declares no content size")
            require(size and declared == size, "a frame has the wrong size")
            content = zstandard.ZstdDecompressor().decompress(stored, allow_extra_data=False)
        except zstandard.ZstdError:
            raise Refused("a frame is not one zstd frame of its size") from None
        require(len(content) == size, "a frame has the wrong size")
        streams[number] += content
    require(not frames.left(), "the frames do not reach the directory")
    require(list(map(len, streams)) == lengths, "a stream is shorter than the directory implies")
    return list(map(Reader, map(bytes, streams), ("heads", "seeds", "bodies", "outside")))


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


def open_node(header: bytes, parents: bytes, seed: bytes, stored_tail: bytes) -> dict[str, Any]:
    """A node has the same form and id as a disclosure that reveals all of it."""
    salts = Reader(blake3(b"", key=b"stepseal 1 salts" + seed).digest(64), "the salts")
    tail = Reader(stored_tail, "a tail")
    nonce, present = salts.take(16), tail.fixed(1)
    slots = [[salts.take(16), tail.take(tail.varint()) if present & bit else None] for bit in (1, 2, 4)]
    require(present < 8 and not tail.left(), "malformed tail")
    revealed = [None if slot[1] is None else slot for slot in slots]
    return verify.open_disclosure(msgpack.packb([1, header, parents, nonce, revealed])) | {"seed": seed.hex()}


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
    return struct.pack("<qq?", *ends, any(header[7] for header in headers)) + bits.to_bytes(256, "little")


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


def verify_cold(data: bytes, key: verify.Key) -> list[dict[str, Any]]:
    """Return the nodes in the JSON form of node.md."""
    frames, directory = split_file(data)
    log_id = directory.take(16)  # Only the log can check it, and so the names of sources.
    _generation, first, _hot_size, outside_count = (directory.varint() for _ in range(4))
    frontier = [directory.take(32) for _ in range(first.bit_count())]
    end, root = verify.verify_checkpoint(verify.exact_lines(directory.take(directory.varint())), key)
    require(first < end < 2**38, "the segment's range is empty or too high")
    outline, headers, blocks, total = directory.take(273), [], [], 0
    while total < end - first:
        count, head_bytes, body_bytes, tail_bytes = (directory.varint() for _ in range(4))
        require(1 <= count <= min(128, end - first - total), "a block has too few or too many nodes")
        require(head_bytes <= 576 * 2**10 and tail_bytes <= MAX_TAILS, "a block is too large")
        require(body_bytes <= 2 * MAX_TAILS, "a block has too many bytes of bodies")
        blocks.append((count, head_bytes, body_bytes, tail_bytes))
        total += count
    lengths = [sum(b[1] for b in blocks), 16 * total, sum(b[2] for b in blocks), 40 * outside_count]
    heads, seeds, bodies, outside = read_streams(frames, directory, lengths)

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
            header, tail = heads.take(heads.varint()), expand_tail(bodies, room)
            room -= len(tail)
            node = open_node(header, b"".join(ids[p] for p in parents), seeds.take(16), tail)
            ids[index] = bytes.fromhex(node["id"])
            nodes.append({"index": index} | node)
            headers.append(msgpack.unpackb(header))
        require((heads.at, bodies.at) == ends and room == 0, "a block's sizes are not what it says")
    require([index for index, _ in entries] == sorted(named), "outside is not the earlier parents, in order")
    require(outline == outline_of(headers), "the outline is not that of the headers")
    name_sources(nodes, sources, log_id)
    reached = root_after(frontier, first, [ids[index] for index in range(first, end)])
    require(reached == root, "the frontier and the nodes do not lead to the root")
    return nodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument("key", metavar="VKEY_FILE")
    args = parser.parse_args()
    try:
        nodes = verify_cold(args.file.read_bytes(), verify.parse_key("\n".join(verify.read_lines(args.key))))
    except OSError as error:
        parser.error(str(error))
    except (Refused, MemoryError) as error:
        parser.exit(1, f"refused: {str(error) or 'out of memory'}\n")
    print("\n".join(f"{node['index']} {node['id']}" for node in nodes))


if __name__ == "__main__":
    main()
