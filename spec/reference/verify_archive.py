"""Check a Stepseal archive of format 2 in a folder, as cold.md defines it, and print one line of JSON.

Claims, settings, anchors and objects that others have replaced are not read.
"""

import argparse
import json
import re
import struct
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import verify
import verify_cold
import verify_policy
import verify_privacy
import verify_times
from verify import Checkpoint, Key, Refused, require
from verify_cold import Reader
from verify_periods import Tree
from verify_times import RECORD_BYTES, Epoch

NUMBER = "([0-9]{12})"
TREE_NAME = rf"{NUMBER}-{NUMBER}\.tree"
COLD_NAME = rf"{NUMBER}(?:-{NUMBER})?\.{verify.DECIMAL}\.cold"
FIRST_EPOCH = "000000000000.epochs"
EVICTED_START = b"stepseal epochs 2"
PAGE_BYTES = 128


class Object(NamedTuple):
    name: str
    first: int
    end: int  # It is 0 in the name of one segment's cold file.
    generation: int


class Chain:
    """A log's epochs from 0 on, each with both signatures by the key that it names itself."""

    def __init__(self, description: bytes) -> None:
        try:
            given = json.loads(description)
        except (ValueError, RecursionError):
            raise Refused("archive.json is not JSON") from None
        match given:
            case {"format": int(version)} if version != 2:
                raise Refused("the archive is not of format 2")
            case {
                "format": int(),
                "id": str(log_id),
                "key": str(key),
                "reproducible": bool(is_reproducible),
                "segment_size": int(size),
            } if 0 <= size < 2**64 and isinstance(check := given.get("encryption", ""), str):
                self.key = verify.parse_key(key)
            case _:
                raise Refused("malformed archive.json")
        self.log_id = bytes.fromhex(verify.fields("([0-9a-f]{32})", log_id, "log id")[0])
        self.check = bytes.fromhex(verify.fields("(|[0-9a-f]{32})", check, "check of the secret")[0])
        self.settings = struct.pack("<?Q", is_reproducible, size) + self.check
        self.records: list[bytes] = []
        self.epochs: list[Epoch] = []
        self.starts = [0]  # The first index of each segment that a position names.

    def without_crc(self, data: bytes, what: str) -> bytes:
        require(crc32(self.log_id + data[:-4]).to_bytes(4, "little") == data[-4:], f"{what}'s CRC is wrong")
        return data[:-4]

    def key_of(self, public: bytes) -> Key:
        origin = self.key.origin
        return Key(origin, sha256(f"{origin}\n\1".encode() + public).digest()[:4], public)

    def add(self, record: bytes) -> Epoch:
        require(len(record) == RECORD_BYTES, "an epoch's record is not 236 bytes")
        signed = self.settings + b"".join(self.records[-1:]) + self.without_crc(record, "an epoch")
        epoch = verify_times.open_epoch(signed, self.log_id)
        body = [self.key.origin, str(epoch.tree.size), b64encode(epoch.tree.root).decode()]
        verify.check_signature(self.key_of(epoch.public), body, record[104:168], "an epoch's checkpoint")
        require(epoch.number == len(self.epochs), "an epoch's number is not its place")
        position = struct.unpack_from("<3Q", record, 16)
        require(max(position) < 2**38, "an epoch's position is too high")
        if self.epochs:
            size_before = self.epochs[-1].tree.size
            require(epoch.tree.size > size_before, "an epoch has no more nodes than the one before")
            if position[0] != self.starts[-1]:
                require(position[0] == size_before, "no epoch ends where a segment does")
                self.starts.append(size_before)
        else:
            require((position[0], epoch.tree) == (0, (0, verify.EMPTY_ROOT)), "epoch 0 is not the empty log")
            require(epoch.public == self.key.public, "the archive's key is not that of epoch 0")
        self.records.append(record)
        self.epochs.append(epoch)
        return epoch

    def check_segments(self, first: int, end: int) -> list[int]:
        """Check that these nodes are those of the segments of one block, and return their joins."""
        starts = [*self.starts, self.epochs[-1].tree.size]
        require(first in starts and end in starts, "an object does not hold whole segments")
        held = starts[starts.index(first) : starts.index(end)]
        bits = (first ^ held[-1]).bit_length()  # The least block that has all of them is 2^bits long.
        in_block = [start for start in starts if start >> bits == first >> bits]
        require(held == in_block, "a merged object does not hold exactly the segments of a block")
        return held[1:]


def split(data: bytes, width: int) -> list[bytes]:
    return [data[at : at + width] for at in range(0, len(data), width)]


def counting(names: list[str], pattern: str) -> list[Object]:
    """Return the objects with such names that no other replaces, oldest first."""
    objects, kept = [], list[Object]()
    for name in names:
        if match := re.fullmatch(pattern, name):
            first, end, generation = (int(text or 0) for text in (*match.groups(), "")[:3])
            require(not match[2] or first < end, "an object's name has an empty range")
            objects.append(Object(name, first, end, generation))
    for one in sorted(objects, key=lambda one: (one.first, -one.end, -one.generation)):
        if kept and (one.first == kept[-1].first or one.first < kept[-1].end):
            require(one.end <= kept[-1].end, "two objects overlap, and neither has all of the other")
        else:
            kept.append(one)
    return kept


def read_trees(folder: Path, trees: list[Object], chain: Chain) -> list[bytes]:
    """Add the tree objects' epochs to the chain, and return their ids."""
    tree, all_ids = Tree(0, []), list[bytes]()
    for name, first, end, _ in trees:
        require(first == tree.size, "the tree objects do not follow one another")
        data = (folder / name).read_bytes()
        at = len(data) - 32 * (end - first)
        require(at > 0 and at % RECORD_BYTES == 0, "a tree object's length does not fit its name")
        all_ids += split(data[at:], 32)
        for record in split(data[:at], RECORD_BYTES):
            epoch = chain.add(record)
            for node_id in all_ids[tree.size : epoch.tree.size]:
                tree.add(node_id)
            require((tree.size, tree.root()) == epoch.tree, "a tree object's ids do not give an epoch's root")
        require(tree.size == end, "no epoch ends where a tree object does")
    return all_ids


def read_pages(data: bytes, count: int, chain: Chain) -> list[tuple[int, int, int]]:
    """Return the number, size and time of each epoch in the first pages of `epoch-times`."""
    require(count * PAGE_BYTES <= len(data), "epoch-times has too few pages")
    entries = []
    for stored in split(data[: count * PAGE_BYTES], PAGE_BYTES):
        page = Reader(chain.without_crc(stored, "a page"), "a page")
        time = int.from_bytes(page.take(8), "little", signed=True)
        number, size, epochs = (page.varint() for _ in range(3))
        require(1 <= epochs <= 16, "a page does not have 1 to 16 epochs")
        entries.append((number, size, time))
        for later in range(number + 1, number + epochs):
            size, time = size + page.varint(), time + page.varint()
            entries.append((later, size, time))
        require(not any(page.take(page.left())), "a page does not end in zeros")
    return entries


def compare_log(log: Path, chain: Chain) -> dict[str, int]:
    """Compare a log's epochs with the archive's, and add those that are newer to the chain."""
    records, base = split((log / "epochs").read_bytes(), RECORD_BYTES), 0
    require(records and len(records[-1]) == RECORD_BYTES, "the log's epochs are not whole slots")
    if records[0].startswith(EVICTED_START):
        slot = Reader(chain.without_crc(records[0], "the first slot"), "the first slot", len(EVICTED_START))
        base, kept_count, page_count = (slot.fixed(8) for _ in range(3))
        require(not any(slot.take(slot.left())), "the first slot does not end in zeros")
        require(0 < base <= len(chain.epochs), "the base is 0, or the archive lacks an evicted epoch")
        evicted = chain.epochs[:base]
        firsts = sorted({epoch.public: epoch.number for epoch in reversed(evicted)}.values())
        kept, records = records[1 : 1 + kept_count], records[1 + kept_count :]
        require(
            kept == [chain.records[at] for at in firsts], "the kept records are not the first of each key"
        )
        require(len(records) >= 2, "no record follows the base's")
        times = read_pages((log / "epoch-times").read_bytes(), page_count, chain)
        expected = [(epoch.number, epoch.tree.size, epoch.time) for epoch in evicted]
        require(times == expected, "epoch-times does not have the archive's sizes and times")
    for number, record in enumerate(records, base):
        if number < len(chain.records):
            require(record == chain.records[number], "an epoch of the log is not the archive's")
        else:
            chain.add(record)
    return {"log_epochs": base + len(records), "evicted_epochs": base}


def check_cold(cold: verify_cold.ColdFile, named: Object, chain: Chain, ids: list[bytes]) -> None:
    """Check what a cold file alone does not prove."""
    end = cold.tree.size
    expected = Object(named.name, cold.first, end if cold.joins else 0, cold.generation)
    require(named == expected, "a cold file's name is not its stem and generation")
    require((cold.log_id, cold.check) == (chain.log_id, chain.check), "a cold file is of another log")
    require(end <= len(ids), "no tree object has a cold file's nodes")
    require(any(epoch.tree == cold.tree for epoch in chain.epochs), "a cold file's checkpoint is no epoch's")
    require(cold.joins == chain.check_segments(cold.first, end), "the joins are not the epochs' segments")
    require(all(ids[at] == parent for at, parent in cold.outside.items()), "an outside parent is misplaced")


def check_checkpoints(folder: Path, names: list[str], ends: list[Checkpoint], keys: list[Key]) -> int:
    """Return the size of the newest checkpoint, or 0. Each must be one of the segments' ends."""
    sizes = [0]
    for name in names:
        if match := re.fullmatch(rf"{NUMBER}\.checkpoint", name):
            note = verify.read_lines(str(folder / name))
            tree = verify.verify_checkpoint(note, verify_policy.signers_of(note, keys)[0])
            require(tree.size == int(match[1]), "a checkpoint's name is not its size")
            require(tree in ends, "a checkpoint is not that of an archived segment's end")
            sizes.append(tree.size)
    return max(sizes)


def verify_archive(
    folder: Path, *trusted: Key, secret: bytes | None = None, log: Path | None = None
) -> dict[str, int]:
    """A trusted key must have signed the last epoch, which is the log's if that has newer ones."""
    names = sorted(path.name for path in folder.iterdir())
    require({"archive.json", FIRST_EPOCH} <= set(names), "archive.json or epoch 0 is missing")
    chain = Chain((folder / "archive.json").read_bytes())
    older = [name for name in names if re.fullmatch(rf"{NUMBER}\.epochs", name)]
    require(older == [FIRST_EPOCH], "an object of epochs is of format 1")
    chain.add((folder / FIRST_EPOCH).read_bytes())
    trees = counting(names, TREE_NAME)
    ids = read_trees(folder, trees, chain)
    for tree in trees:
        chain.check_segments(tree.first, tree.end)
    counts = {"epochs": len(chain.epochs)} | (compare_log(log, chain) if log else {})
    require(chain.key_of(chain.epochs[-1].public) in trusted, "no trusted key signed the last epoch")
    keys = list({*trusted, *(chain.key_of(epoch.public) for epoch in chain.epochs)})

    size = last_first = 0
    for named in counting(names, COLD_NAME):
        require(named.first == size, "the cold files do not follow one another")
        cold = verify_cold.open_cold((folder / named.name).read_bytes(), *keys, secret=secret)
        check_cold(cold, named, chain, ids)
        last_first, size = cold.first, cold.tree.size
    bounds = {*chain.starts, size}
    ends = [epoch.tree for epoch in chain.epochs if epoch.tree.size in bounds and epoch.tree.size <= size]
    newest = check_checkpoints(folder, names, ends, keys)
    # A stopped upload can leave only the last tree object or the last cold file without what follows it.
    require(not trees or trees[-1].first <= size, "a cold file is lost")
    require(newest >= (last_first if size == len(ids) else size), "a checkpoint is lost")
    return {"size": size, "tree_size": len(ids), "checkpoint_size": newest} | counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("keys", metavar="VKEY_FILE", nargs="+", help="each of the log's keys that is trusted")
    parser.add_argument("--secret", metavar="SECRET_FILE", help="check an encrypted log's payloads too")
    parser.add_argument("--log", metavar="LOG_FOLDER", type=Path, help="compare this log's epochs too")
    args = parser.parse_args()
    try:
        keys = [verify.parse_key("\n".join(verify.read_lines(path))) for path in args.keys]
        secret = None if args.secret is None else verify_privacy.read_secret(args.secret)
        result = verify_archive(args.folder, *keys, secret=secret, log=args.log)
    except OSError as error:
        parser.error(str(error))
    except (Refused, MemoryError) as error:
        parser.exit(1, f"refused: {str(error) or 'out of memory'}\n")
    print(verify.to_json(result))


if __name__ == "__main__":
    main()
