"""Check the cold file verifier against the vectors, and against faults that lie behind true CRCs."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from zlib import crc32

import pytest
import zstandard

import verify
import verify_cold

VECTORS = Path(__file__).resolve().parent.parent / "vectors"
COLD = VECTORS / "cold"
KEY_FILE = COLD / "key.vkey"
KEY = verify.parse_key(KEY_FILE.read_text().strip())
EXPORT = [json.loads(line) for line in (COLD / "export.jsonl").read_bytes().splitlines()]
FIRST, SECOND = COLD / "archive/000000000000.0.cold", COLD / "archive/000000000003.0.cold"
PLAIN = {"run": "run", "kind": "kind"}


def run(file, key=KEY_FILE):
    command = [sys.executable, verify_cold.__file__, file, key]
    return subprocess.run(command, capture_output=True, encoding="ascii", check=False)


def changed(data, at, mask):
    return data[:at] + bytes([data[at] ^ mask]) + data[at + 1 :]


def expand(bodies, at=0):
    return verify_cold.expand_tail(verify_cold.Reader(bodies, "bodies", at), 2**26)


@pytest.mark.parametrize(("file", "expected"), [(FIRST, EXPORT[:3]), (SECOND, EXPORT[3:])])
def test_vectors_give_the_export(file, expected):
    nodes = verify_cold.verify_cold(file.read_bytes(), KEY)
    assert [json.loads(verify.to_json(node)) for node in nodes] == expected
    result = run(file)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [f"{node['index']} {node['id']}" for node in expected]


@pytest.mark.parametrize("file", [FIRST, SECOND])
def test_any_changed_byte_or_cut_is_refused(file):
    data = file.read_bytes()
    for at in range(len(data)):
        for damaged in changed(data, at, 1 << at % 8), data[:at]:
            with pytest.raises(verify.Refused):
                verify_cold.verify_cold(damaged, KEY)


def test_a_true_crc_hides_only_what_the_file_does_not_prove():
    data = SECOND.read_bytes()
    start, accepted = len(data) - int.from_bytes(data[-8:-4], "little"), []
    for at in range(start, len(data) - 4):
        forged = changed(data, at, 2)[:-4]
        try:
            verify_cold.verify_cold(forged + crc32(forged[start:]).to_bytes(4, "little"), KEY)
        except verify.Refused:
            continue
        accepted.append(at - start)
    # The log id and the hot file's size.
    assert accepted == [*range(8, 24), 26, 27, 28]


@pytest.mark.parametrize(
    ("file", "key", "reason"),
    [(COLD / "000000000003.evicted", KEY_FILE, "header"), (FIRST, VECTORS / "key.vkey", "origin")],
)
def test_the_stub_and_another_logs_key_are_refused(file, key, reason):
    result = run(file, key)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith("refused: ")
    assert reason in result.stderr


def test_a_wrong_key_of_the_same_name_is_refused():
    other = verify.parse_key((VECTORS / "key.vkey").read_text().strip())
    with pytest.raises(verify.Refused, match="not valid"):
        verify_cold.verify_cold(FIRST.read_bytes(), KEY._replace(public=other.public))


@pytest.mark.parametrize(
    ("index", "source", "reason"),
    [(10, 0, "source is 0"), (10, 11, "above its index"), (9, 1, "no adoption"), (10, 1, None)],
)
def test_sources_in_the_heads_are_checked(monkeypatch, index, source, reason):
    read_streams = verify_cold.read_streams

    def with_another_source(*arguments):
        heads, *others = read_streams(*arguments)
        for _ in range(3, index):
            heads.varint()
            for _ in range(heads.varint()):
                heads.varint()
            heads.take(heads.varint())
        data = changed(heads.data, heads.at, heads.data[heads.at] ^ source)
        assert data != heads.data
        return [verify_cold.Reader(data, "heads"), *others]

    monkeypatch.setattr(verify_cold, "read_streams", with_another_source)
    # A file alone does not prove which number an adopted node's source has.
    with pytest.raises(verify.Refused, match=reason) if reason else nullcontext():
        verify_cold.verify_cold(SECOND.read_bytes(), KEY)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@pytest.mark.parametrize("declares", [True, False])
def test_a_frame_must_declare_its_size(declares):
    frame = zstandard.ZstdCompressor(write_content_size=declares).compress(b"heads")
    entry = b"\0" + varint(len(frame)) + crc32(frame).to_bytes(4, "little")
    readers = verify_cold.Reader(frame, "the frames"), verify_cold.Reader(entry, "the directory")
    with nullcontext() if declares else pytest.raises(verify.Refused, match="no content size"):
        assert verify_cold.read_streams(*readers, [5, 0, 0, 0, 0, 0], None)[0].data == b"heads"


@pytest.mark.parametrize(("excess", "reason"), [(0, "wrong size"), (1, "too many bytes of bodies")])
def test_the_limit_on_a_blocks_bodies(monkeypatch, excess, reason):
    _, frames, directory = verify_cold.split_file(FIRST.read_bytes())
    directory.take(16)
    for _ in range(4):
        directory.varint()
    directory.take(directory.varint() + 274)  # The first segment has no frontier, and this no check.
    directory.varint(), directory.varint()
    before, _ = directory.data[8 : directory.at], directory.varint()
    data = before + varint(2 * (2**26 + 2**16 + 128) + excess) + directory.take(directory.left())
    monkeypatch.setattr(verify_cold, "split_file", lambda _: (False, frames, verify_cold.Reader(data, "it")))
    with pytest.raises(verify.Refused, match=reason):
        verify_cold.verify_cold(b"", KEY)


def record(count, log="00" * 16, source="a"):
    return {"run": f"stepseal.{log}/source/{source}", "kind": "stepseal.adoption", "name": count}


def source_names(headers, sources):
    nodes = [{"index": index} | header for index, header in enumerate(headers)]
    verify_cold.name_sources(nodes, sources, bytes(16))
    return [node.get("source") for node in nodes]


@pytest.mark.parametrize(
    ("headers", "sources", "names"),
    [
        ([record("2"), PLAIN, PLAIN, PLAIN], [0, 1, 1, 0], [None, "a", "a", None]),
        ([record("1"), record("1"), PLAIN], [0, 1, 0], [None, "a", None]),
        ([record("1"), PLAIN, record("1", source="a>b"), PLAIN], [0, 1, 0, 3], [None, "a", None, "a>b"]),
        ([record("0"), PLAIN], [0, 0], [None, None]),
        ([record("01"), PLAIN], [0, 1], [None, "a"]),
        ([record("1", log="12" * 16), PLAIN], [0, 1], [None, "12121212.a"]),
        ([record("1", log="é" * 16), PLAIN], [0, 1], [None, "éééé.a"]),
    ],
)
def test_what_a_record_adopts(headers, sources, names):
    assert source_names(headers, sources) == names


@pytest.mark.parametrize(
    "header",
    [
        *map(record, ["", "+1", "1\n", "\u0661", str(2**32)]),
        record("1", log="0" * 31),
        record("1", log="é" * 32),
        record("1") | {"kind": "stepseal.tag"},
        {"run": record("1")["run"], "kind": "stepseal.adoption"},
    ],
)
def test_a_near_miss_adopts_nothing(header):
    assert source_names([header, PLAIN], [0, 0]) == [None, None]
    with pytest.raises(verify.Refused, match="no adoption record"):
        source_names([header, PLAIN], [0, 1])


@pytest.mark.parametrize("count", [2, 2**32 - 1])
def test_a_record_may_not_count_beyond_its_segment(count):
    with pytest.raises(verify.Refused, match="beyond its segment"):
        source_names([record(str(count)), PLAIN], [0, 1])


def test_a_copy_passes_over_pieces_and_stops_inside_one():
    assert expand(b"\4ab\10cdef" + b"\2\5\0\3", at=8) == b"de"


@pytest.mark.parametrize(
    ("bodies", "reason"),
    [
        (b"\1\0", "empty"),
        (b"\1\4ab", "spell more"),
        (b"\2\4a", "passes the end"),
        (b"\1\3\1\0", "point back"),
        (b"\x81\0\2a", "shortest"),
        (b"\5" + b"\2a" * 5, "too many pieces"),
        (b"\2\2a\3\1\1", "too many pieces"),  # The copy leads back to itself for ever.
    ],
)
def test_faulty_pieces(bodies, reason):
    with pytest.raises(verify.Refused, match=reason):
        expand(bodies)
