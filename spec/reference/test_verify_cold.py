"""Check the cold file verifier against the vectors, and against faults that lie behind true CRCs."""

import json
import subprocess
import sys
from pathlib import Path
from zlib import crc32

import pytest
import verify_cold

import verify

VECTORS = Path(__file__).resolve().parent.parent / "vectors"
COLD = VECTORS / "cold"
KEY_FILE = COLD / "key.vkey"
KEY = verify.parse_key(KEY_FILE.read_text().strip())
EXPORT = [json.loads(line) for line in (COLD / "export.jsonl").read_bytes().splitlines()]
FIRST, SECOND = COLD / "archive/000000000000.0.cold", COLD / "archive/000000000003.0.cold"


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
    # The log id, the generation, and the hot file's size.
    assert accepted == [*range(8, 24), 24, 26, 27, 28]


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
