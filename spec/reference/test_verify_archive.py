"""Check the archive verifier against the vectors, altered copies of them, and archives signed here."""

import json
import struct
from base64 import b64encode
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import msgpack
import pytest
import zstandard

import verify
import verify_archive
import verify_cold
from test_verify import without
from test_verify_cold import COLD, VECTORS, changed, varint
from test_verify_policy import LOG, NEXT_LOG
from test_verify_privacy import rebuilt
from test_verify_records import MERGED, MERGED_COLD, MERGED_KEY
from test_verify_state import run
from verify_archive import FIRST_EPOCH, split
from verify_state import tree_root


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def name_of(*numbers, ending):
    return "-".join(f"{number:012}" for number in numbers) + "." + ending


ARCHIVE, EVICTED = files_in(MERGED / "archive"), files_in(MERGED / "log")
TREE, FILE = name_of(0, 34, ending="tree"), name_of(0, 34, ending="1.cold")
CHECKPOINT = name_of(34, ending="checkpoint")
DESCRIPTION = json.loads(ARCHIVE["archive.json"])
LOG_ID = bytes.fromhex(DESCRIPTION["id"])
RECORDS = [ARCHIVE[FIRST_EPOCH], *split(ARCHIVE[TREE][: -32 * 34], 236)]
WHOLE = {"size": 34, "tree_size": 34, "checkpoint_size": 34, "epochs": 24}
OUR_KEY, NEXT_KEY = (verify.parse_key(signer.vkey) for signer in (LOG, NEXT_LOG))
HEADER = ["run", None, "step", None, None, None, None, False]


def check(objects, key=MERGED_KEY, log=None):
    with TemporaryDirectory() as archive_folder, TemporaryDirectory() as log_folder:
        for folder, files in (archive_folder, objects), (log_folder, log or {}):
            for name, data in files.items():
                Path(folder, name).write_bytes(data)
        return verify_archive.verify_archive(Path(archive_folder), key, log=log and Path(log_folder))


def with_crc(data):
    return data + crc32(LOG_ID + data).to_bytes(4, "little")


def described(**changes):
    return {"archive.json": json.dumps(DESCRIPTION | changes).encode()}


def renamed(old, new):
    return without(ARCHIVE, old) | {new: ARCHIVE[old]}


def evicted(base=16, kept=(0,), pages=None, records=RECORDS, rest=b""):
    """Return a log's files of epochs. Unless pages are given, each evicted epoch has its own."""
    if pages is None:
        sizes = [int.from_bytes(record[32:40], "little") for record in records]
        pages = [records[at][8:16] + varint(at) + varint(sizes[at]) + b"\1" for at in range(base)]
    first = b"stepseal epochs 2" + struct.pack("<3Q", base, len(kept), len(pages)) + rest
    slots = [with_crc(first.ljust(232, b"\0")), *(records[at] for at in kept), *records[base:]]
    return {"epochs": b"".join(slots), "epoch-times": b"".join(with_crc(p.ljust(124, b"\0")) for p in pages)}


class Signed:
    """A log that signs any epochs, each given as its segment and its size. Its nodes are a chain."""

    def __init__(self, *positions, rotation=99, seed=0):
        self.ids, self.records, self.signers, self.seed = [], [], {}, seed.to_bytes(16)
        for _ in range(16):
            node, _ = verify_cold.open_node(msgpack.packb(HEADER), b"".join(self.ids[-1:]), self.seed, b"\0")
            self.ids.append(bytes.fromhex(node["id"]))
        for number, (segment, size) in enumerate([(0, 0), *positions]):
            self.signers[size] = signer = NEXT_LOG if number >= rotation else LOG
            record = struct.pack("<5Q", number, 100 - number, segment, 44, size) + tree_root(self.ids[:size])
            self.records.append(self.sealed(record, signer, signer.sign(self.body(size))))

    def sealed(self, start, signer, signature):
        record = start + bytes(signer.secret.verify_key) + signature
        settings = struct.pack("<?Q", False, DESCRIPTION["segment_size"])
        digest = sha256(settings + b"".join(self.records[-1:]) + record).digest()
        return with_crc(record + signer.secret.sign(b"\0stepseal 1 epoch" + LOG_ID + digest).signature)

    def body(self, size):
        return ["log", str(size), b64encode(tree_root(self.ids[:size])).decode()]

    def note(self, size):
        return "\n".join([*self.signers[size].note(self.body(size)), ""]).encode()

    def tree(self, first, end):
        records = [
            record for record in self.records if first < int.from_bytes(record[32:40], "little") <= end
        ]
        return {name_of(first, end, ending="tree"): b"".join(records + self.ids[first:end])}

    def cold(self, *bounds, distance=1, log_id=LOG_ID):
        """The bounds are the first index, the joins and the end. The distance is to the outside parent."""
        (first, *joins, end), header = bounds, msgpack.packb(HEADER)
        count = end - first
        parents = [[1, distance] if first else [0], *[[1, 1]] * (count - 1)]
        heads = b"".join(bytes([0, *own, len(header)]) + header for own in parents)
        outside = [(first - distance).to_bytes(8, "little") + self.ids[first - 1]] if first else []
        frames = list(map(zstandard.compress, [heads, self.seed * count, b"\1\2\0" * count, *outside]))
        numbers = [0, first, 0, len(outside)]
        numbers += [0, 0, len(joins), *(b - a for a, b in pairwise(bounds[:-1]))] if joins else []
        bits = [bit for bit in range(4, -1, -1) if first >> bit & 1]
        frontier = b"".join(tree_root(self.ids[: first >> bit << bit][-(2**bit) :]) for bit in bits)
        body = log_id + bytes(numbers) + frontier + varint(len(self.note(end))) + self.note(end)
        body += verify_cold.outline_of([HEADER]) + b"".join(
            map(varint, [0, count, len(heads), 3 * count, count])
        )
        for stream, frame in enumerate(frames):
            body += bytes([stream]) + varint(len(frame)) + struct.pack("<I", crc32(frame))
        start = verify_cold.EXTENDED_START if joins else verify_cold.PLAIN_START
        directory = start + struct.pack("<I", len(body) + 8) + body + struct.pack("<I", len(body) + 16)
        data = verify_cold.HEADERS[2 if joins else 1] + b"".join(frames) + directory
        name = name_of(first, *([end] if joins else []), ending="0.cold")
        return {name: data + struct.pack("<I", crc32(directory))}

    def archive(self, *bounds):
        """It has one tree object, one cold file and one checkpoint from each bound to the next."""
        objects = described(key=LOG.vkey) | {FIRST_EPOCH: self.records[0]}
        for first, end in pairwise(bounds):
            objects |= self.tree(first, end) | self.cold(first, end)
            objects[name_of(end, ending="checkpoint")] = self.note(end)
        return objects


POSITIONS = (0, 1), (0, 2), (2, 4), (4, 5), (4, 6), (6, 9), (9, 12)
OURS, FORK = Signed(*POSITIONS), Signed(*POSITIONS, seed=1)
BOUNDS = 0, 2, 4, 6, 9, 12
UNMERGED = OURS.archive(*BOUNDS)


def lacking(*names):
    return {name: data for name, data in UNMERGED.items() if name.lstrip("0") not in names}


@pytest.mark.parametrize(
    ("folder", "more", "expected"),
    [
        (COLD, [], {"size": 11, "tree_size": 11, "checkpoint_size": 11, "epochs": 4}),
        (MERGED, [], WHOLE),
        (MERGED, ["--log", MERGED / "log"], WHOLE | {"log_epochs": 24, "evicted_epochs": 16}),
    ],
)
def test_vectors(folder, more, expected):
    result = run(verify_archive, folder / "archive", VECTORS / "key.vkey", folder / "key.vkey", *more)
    assert (result.returncode, result.stderr, json.loads(result.stdout)) == (0, "", expected)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([COLD / "key.vkey"], "no trusted key"),
        ([MERGED / "key.vkey", "--log", VECTORS / "log"], "not the archive"),
    ],
)
def test_another_logs_key_or_epochs_are_refused(arguments, reason):
    result = run(verify_archive, MERGED / "archive", *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert reason in result.stderr


@pytest.mark.parametrize("name", [FIRST_EPOCH, TREE, FILE, CHECKPOINT, "epochs", "epoch-times"])
def test_a_changed_byte_is_refused(name):
    data = (ARCHIVE | EVICTED)[name]
    for at in range(0, len(data), len(data) // 60):
        damaged = {name: changed(data, at, 1 << at % 8)}
        with pytest.raises(verify.Refused):
            check(ARCHIVE | damaged, log=EVICTED | damaged)


@pytest.mark.parametrize("at", [0, 8, 16, 24, 32, 40, 72, 104, 168])
def test_a_true_crc_hides_no_change_to_an_epoch(at):
    tree = ARCHIVE[TREE].replace(RECORDS[-1], with_crc(changed(RECORDS[-1], at, 1)[:-4]))
    with pytest.raises(verify.Refused, match="signature is not valid"):
        check(ARCHIVE | {TREE: tree})


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        (without(ARCHIVE, "archive.json"), "missing"),
        (without(ARCHIVE, FIRST_EPOCH), "missing"),
        (without(ARCHIVE, TREE), "no tree object"),
        (without(ARCHIVE, FILE), "not that of an archived segment"),
        (ARCHIVE | {"archive.json": b"{"}, "not JSON"),
        (ARCHIVE | described(format=1), "not of format 2"),
        (ARCHIVE | described(format=3), "not of format 2"),
        (ARCHIVE | described(segment_size=-1), "malformed"),
        (ARCHIVE | described(encryption=1), "malformed"),
        (ARCHIVE | described(id="00" * 16), "CRC"),
        (ARCHIVE | described(reproducible=True), "signature is not valid"),
        (ARCHIVE | described(segment_size=600), "signature is not valid"),
        (ARCHIVE | described(encryption="00" * 16), "signature is not valid"),
        (ARCHIVE | described(key=LOG.vkey), "checkpoint is not valid"),
        (ARCHIVE | {FIRST_EPOCH: RECORDS[0] + RECORDS[1]}, "236 bytes"),
        (ARCHIVE | {name_of(34, ending="epochs"): b""}, "format 1"),
        (ARCHIVE | {TREE: ARCHIVE[TREE][:-32]}, "length"),
        (ARCHIVE | {TREE: ARCHIVE[TREE].replace(RECORDS[5], b"")}, "signature is not valid"),
        (ARCHIVE | {TREE: ARCHIVE[TREE].replace(RECORDS[-1], b"")}, "where a tree object does"),
        (ARCHIVE | {TREE: ARCHIVE[TREE][:-32] + bytes(32)}, "root"),
        (ARCHIVE | {FILE: (MERGED / "refused/mislabelled.cold").read_bytes()}, "header's format"),
        (ARCHIVE | {FILE: rebuilt(MERGED_COLD, distances=[3] * 10)}, "joins"),
        (ARCHIVE | {FILE: rebuilt(MERGED_COLD, distances=[3, 3, 3, 4])}, "joins"),
        (ARCHIVE | {FILE: rebuilt(MERGED_COLD, distances=[1, 2, 3, 3, 4, *[3] * 6])}, "joins"),
        (
            ARCHIVE | {name_of(0, 34, ending="10.cold"): b"", name_of(0, 34, ending="9.cold"): MERGED_COLD},
            "header",
        ),
        (ARCHIVE | {name_of(31, 37, ending="0.cold"): b""}, "overlap"),
        (ARCHIVE | {name_of(31, 37, ending="tree"): b""}, "overlap"),
        (ARCHIVE | {name_of(34, 34, ending="tree"): b""}, "empty range"),
        (renamed(FILE, name_of(0, 34, ending="2.cold")), "stem and generation"),
        (renamed(FILE, name_of(0, 35, ending="1.cold")), "stem and generation"),
        (renamed(FILE, name_of(0, ending="1.cold")), "stem and generation"),
        (renamed(CHECKPOINT, name_of(31, ending="checkpoint")), "not its size"),
    ],
)
def test_altered_archives(objects, reason):
    with pytest.raises(verify.Refused, match=reason):
        check(objects)


def test_replaced_objects_and_other_names_do_not_count():
    names = [name_of(0, 34, ending="0.cold"), name_of(0, ending="7.cold"), name_of(31, ending="0.cold")]
    names += [name_of(0, 16, ending="2.cold"), name_of(16, 34, ending="tree"), "probe", "notes.txt"]
    assert check(ARCHIVE | dict.fromkeys(names, b"")) == WHOLE


@pytest.mark.parametrize(
    ("objects", "sizes"),
    [
        (OURS.archive(), (0, 0, 0)),
        (UNMERGED, (12, 12, 12)),
        (UNMERGED | OURS.cold(4, 6, 9) | OURS.tree(0, 4), (12, 12, 12)),
        (UNMERGED | OURS.cold(0, 2, 4, 6, 9), (12, 12, 12)),
        (lacking("2.checkpoint", "4.checkpoint", "6.checkpoint", "9.checkpoint"), (12, 12, 12)),
        (lacking("12.checkpoint"), (12, 12, 9)),
        (lacking("12.checkpoint", "9.0.cold"), (9, 12, 9)),
    ],
)
def test_merges_and_stopped_uploads(objects, sizes):
    result = check(objects, OUR_KEY)
    assert (result["size"], result["tree_size"], result["checkpoint_size"]) == sizes


@pytest.mark.parametrize(
    ("objects", "reason"),
    [
        (lacking("4.0.cold"), "cold files do not follow"),
        (lacking("4-000000000006.tree"), "tree objects do not follow"),
        (lacking("12.checkpoint", "9.checkpoint"), "checkpoint is lost"),
        (lacking("12.checkpoint", "9.checkpoint", "9.0.cold"), "checkpoint is lost"),
        (lacking("12.checkpoint", "9.checkpoint", "9.0.cold", "6.0.cold"), "cold file is lost"),
        (UNMERGED | OURS.cold(2, 4, 6), "block"),
        (UNMERGED | OURS.cold(0, 2, 4, 6), "block"),
        (UNMERGED | OURS.cold(*BOUNDS), "block"),  # The next segment starts at 12, which is in the block.
        (UNMERGED | OURS.tree(2, 6), "block"),
        (UNMERGED | OURS.cold(4, 5), "whole segments"),
        (lacking("4-000000000006.tree") | OURS.tree(4, 5) | OURS.tree(5, 6), "whole segments"),
        (UNMERGED | OURS.cold(4, 9), "joins"),
        (UNMERGED | OURS.cold(4, 6, distance=2), "outside parent"),
        (UNMERGED | OURS.cold(4, 6, log_id=bytes(16)), "another log"),
        (UNMERGED | FORK.cold(4, 6), "no epoch's"),
        (UNMERGED | FORK.tree(9, 12), "signature is not valid"),
        (UNMERGED | {name_of(6, ending="checkpoint"): FORK.note(6)}, "segment's end"),
        (UNMERGED | {name_of(5, ending="checkpoint"): OURS.note(5)}, "segment's end"),
        (UNMERGED | described(key=NEXT_LOG.vkey), "not that of epoch 0"),
        (Signed((0, 2), (1, 4)).archive(0, 2, 4), "where a segment does"),
        (Signed((0, 2), (0, 2)).archive(0, 2), "no more nodes"),
        (Signed((2**38, 2)).archive(0, 2), "too high"),
    ],
)
def test_faults_that_the_key_signed(objects, reason):
    with pytest.raises(verify.Refused, match=reason):
        check(objects, OUR_KEY)


@pytest.mark.parametrize(
    ("at", "reason"), [(0, "its place"), (16, "empty log"), (104, "checkpoint is not valid")]
)
def test_the_second_signature_does_not_excuse_a_faulty_epoch(at, reason):
    log = Signed()
    record = changed(log.records.pop(), at, 1)
    with pytest.raises(verify.Refused, match=reason):
        check(UNMERGED | {FIRST_EPOCH: log.sealed(record[:72], LOG, record[104:168])}, OUR_KEY)


def test_the_last_key_vouches_for_the_earlier_ones():
    log = Signed(*POSITIONS, rotation=4)
    whole, early, files = log.archive(*BOUNDS), log.archive(0, 2, 4), evicted(4, records=log.records)
    assert check(whole, NEXT_KEY, evicted(6, (0, 4), records=log.records))["size"] == 12
    assert check(early, NEXT_KEY, files)["log_epochs"] == 8
    for arguments in (whole, OUR_KEY), (early, NEXT_KEY), (early, OUR_KEY, files):
        with pytest.raises(verify.Refused, match="no trusted key"):
            check(*arguments)
    with pytest.raises(verify.Refused, match="first of each key"):
        check(whole, NEXT_KEY, evicted(6, records=log.records))
    with pytest.raises(verify.Refused, match="lacks an evicted epoch"):
        check(early, NEXT_KEY, evicted(5, (0, 4), records=log.records))


PAGE = EVICTED["epoch-times"][:-4]


@pytest.mark.parametrize(
    ("log", "counts"),
    [
        (evicted(22), (24, 22)),
        (evicted(records=RECORDS[:18]), (18, 16)),  # A backup may be older than the archive.
        (EVICTED | {"epoch-times": EVICTED["epoch-times"] + b"further" * 30}, (24, 16)),
        ({"epochs": b"".join(RECORDS)}, (24, 0)),
    ],
)
def test_logs_that_agree_with_the_archive(log, counts):
    result = check(ARCHIVE, log=log)
    assert (result["log_epochs"], result["evicted_epochs"]) == counts


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (EVICTED | {"epochs": b""}, "whole slots"),
        (EVICTED | {"epochs": EVICTED["epochs"][:-1]}, "whole slots"),
        (EVICTED | {"epochs": EVICTED["epochs"].replace(RECORDS[16], b"")}, "not the archive's"),
        (EVICTED | {"epochs": EVICTED["epochs"] + RECORDS[-1]}, "signature is not valid"),
        (EVICTED | {"epoch-times": b""}, "too few pages"),
        (evicted(0, ()), "base is 0"),
        (evicted(23), "follows the base"),
        (evicted(rest=b"\1"), "zeros"),
        (evicted(kept=()), "first of each key"),
        (evicted(kept=(1,)), "first of each key"),
        (evicted(kept=(0, 1)), "first of each key"),
        (evicted(15, pages=[PAGE]), "sizes and times"),
        (evicted(17, pages=[PAGE]), "sizes and times"),
        # These change the first time, number and size, and then what the next epoch adds to size and time.
        *((evicted(pages=[changed(PAGE, at, 1)]), "sizes and times") for at in (0, 8, 9, 11, 12)),
        (evicted(pages=[changed(PAGE, 10, 1)]), "1 to 16"),
        (evicted(pages=[changed(PAGE, 10, 16)]), "1 to 16"),
        (evicted(pages=[changed(PAGE, 123, 1)]), "zeros"),
    ],
)
def test_altered_logs(log, reason):
    assert evicted(pages=[PAGE]) == EVICTED
    with pytest.raises(verify.Refused, match=reason):
        check(ARCHIVE, log=log)


def test_the_rotated_vector_verifies_under_its_newer_key():
    rotated = VECTORS / "rotated"
    key = verify.read_key(str(rotated / "key.vkey"))
    assert verify_archive.verify_archive(rotated / "archive", key, log=rotated / "log")["size"] == 82
