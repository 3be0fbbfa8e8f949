"""Check erasure and encryption against the vectors, and against faults that lie behind true CRCs."""

import json
from base64 import b64encode
from pathlib import Path
from zlib import crc32

import msgpack
import pytest

import verify
import verify_cold
import verify_privacy
import verify_state
from test_verify import inclusion_path
from test_verify_cold import changed, varint
from test_verify_policy import LOG, NEXT_LOG
from test_verify_state import Log, encoded, run, with_policy
from verify import PAYLOADS
from verify_state import BUNDLE_START

VECTORS = Path(__file__).resolve().parent.parent / "vectors"
ERASED, ENCRYPTED = VECTORS / "erased", VECTORS / "encrypted"
FILES = {ERASED: ERASED / "erased.cold", ENCRYPTED: ENCRYPTED / "log/segments/000000000000.cold"}
KEYS = {folder: verify.read_key(str(folder / "key.vkey")) for folder in FILES}
(SECRET_FILE,) = ENCRYPTED.glob("keys/*.secret")
SECRET = verify_privacy.read_secret(SECRET_FILE)
WAYS = pytest.mark.parametrize(
    ("folder", "secret"),
    [(ERASED, None), (ENCRYPTED, None), (ENCRYPTED, SECRET)],
    ids=["plain", "covers", "secret"],
)
RECORD = {
    "index": 9,
    "id": "",
    "run": f"stepseal.{'00' * 16}/erasure",
    "kind": "stepseal.erasure",
    "parents": [],
}
RECORD |= {"name": "input,meta", "within": "0,3-8"}
REASONS = {
    "no-voucher.bundle": "voucher is not valid",
    "no-voucher.cold": "voucher is not valid",
    "no-voucher.tlog-proof": "voucher is not valid",
    "unexplained.cold": "still there",  # Node 4 keeps its meta, and only then does node 5 lack its own.
}


def export(folder):
    return [json.loads(line) for line in (folder / "export.jsonl").read_bytes().splitlines()]


def check(folder, secret=None, data=None):
    data = FILES[folder].read_bytes() if data is None else data
    return verify_cold.verify_cold(data, KEYS[folder], secret=secret)


def refusal(folder, name):
    file = folder / "refused" / name
    module = {".cold": verify_cold, ".tlog-proof": verify}.get(file.suffix, verify_state)
    result = run(module, file, *([] if module is verify_cold else ["--key"]), folder / "key.vkey")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    return result.stderr


def rebuilt(data, change=list, header=None, extended=None, generation=None, summed_to=None, distances=None):
    """Return the cold file with other records, numbers or formats, and a directory that is otherwise true."""
    was_extended, frames, old = verify_cold.split_file(data)
    log_id, (old_generation, first, *sizes) = old.take(16), [old.varint() for _ in range(4)]
    count, old_summed_to, joins = [old.varint() for _ in range(3)] if was_extended else (old_generation, 0, 0)
    old_distances, at = [old.varint() for _ in range(joins)], old.at
    old.take(32 * first.bit_count()), old.take(old.varint() + 273), old.take(old.varint())
    middle = old.data[at : old.at]
    records = change([(old.take(old.varint()), old.take(96)) for _ in range(count)])
    carried = b"".join(varint(len(proof)) + proof + voucher for proof, voucher in records)
    extended = was_extended if extended is None else extended
    numbers = [len(records), first, *sizes]
    if extended:
        distances = old_distances if distances is None else distances
        numbers[0] = old_generation if generation is None else generation
        numbers += [
            len(records),
            old_summed_to if summed_to is None else summed_to,
            len(distances),
            *distances,
        ]
    new = log_id + b"".join(map(varint, numbers)) + middle + carried + old.take(old.left())
    lengths = [(len(new) + more).to_bytes(4, "little") for more in (8, 16)]
    new = (
        (verify_cold.EXTENDED_START if extended else verify_cold.PLAIN_START) + lengths[0] + new + lengths[1]
    )
    start = verify_cold.HEADERS[header] if header else data[: verify_cold.HEADER_BYTES]
    return start + frames.data + new + crc32(new).to_bytes(4, "little")


def with_records(folder, change):
    return rebuilt(FILES[folder].read_bytes(), change)


def bundle_with(change):
    *items, carried = msgpack.unpackb((ERASED / "run.bundle").read_bytes().removeprefix(BUNDLE_START))
    return verify_state.verify_bundle(BUNDLE_START + msgpack.packb([*items, change(carried)]), KEYS[ERASED])


def carried_by(signer, voucher_signer):
    log = Log("r", "r")
    header = msgpack.packb([RECORD["run"], None, RECORD["kind"], "meta", None, "0-1", None, False])
    disclosure = [1, header, b"", bytes(16), [None] * 3]
    log.nodes.append(verify.open_disclosure(msgpack.packb(disclosure)))
    path = [b64encode(digest).decode() for digest in inclusion_path(2, log.leaves())]
    lines = ["c2sp.org/tlog-proof@v1", f"extra {encoded(disclosure)}", "index 2", *path, ""]
    voucher = bytes(32) + voucher_signer.secret.sign(b"\0stepseal 1 epoch" + bytes(48)).signature
    return "\n".join([*lines, *log.note(signer, ()), ""]).encode(), voucher


@WAYS
def test_cold_vectors_give_the_export(folder, secret):
    expected = export(folder)[:7]
    if folder == ENCRYPTED and not secret:
        for node in expected:
            if sealed := [name for name in PAYLOADS if name in node]:
                node["withheld"] = sealed
            for name in *sealed, "seed", "remains":
                node.pop(name, None)
    assert check(folder, secret) == expected
    keys = VECTORS / "key.vkey", folder / "key.vkey"
    result = run(verify_cold, FILES[folder], *keys, *(["--secret", SECRET_FILE] if secret else []))
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [f"{node['index']} {node['id']}" for node in expected]


def test_the_bundle_reports_what_is_erased():
    data = (ERASED / "run.bundle").read_bytes()
    result = verify_state.verify_bundle(data, KEYS[ERASED])
    members = [node for node in export(ERASED) if node["run"] == "r1"]
    assert result["nodes"] == [{name: node[name] for name in node.keys() - {"remains"}} for node in members]
    policy = f"log {(ERASED / 'key.vkey').read_text().strip()}\nquorum none"
    assert with_policy(data, policy) == result | {"cosigned": {}}


@pytest.mark.parametrize("name", sorted({*REASONS, *(file.name for file in ERASED.glob("refused/*"))}))
def test_refused_vectors(name):
    assert REASONS.get(name, "refused: ") in refusal(ERASED, name)


@WAYS
def test_a_changed_byte_of_the_frames_is_refused(folder, secret):
    data = FILES[folder].read_bytes()
    for at in range(0, len(data) - int.from_bytes(data[-8:-4], "little"), 7):
        with pytest.raises(verify.Refused):
            check(folder, secret, changed(data, at, 1 << at % 8))


@WAYS
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda records: records[:1], "no carried record covers"),
        (lambda records: records[1:], "no carried record covers"),
        (lambda records: [(proof + b"\n", voucher) for proof, voucher in records], "not exact"),
        (lambda records: [*records, carried_by(LOG, LOG)], "origin"),
    ],
)
def test_faulty_records_in_a_cold_file(folder, secret, change, reason):
    assert check(folder, secret, with_records(folder, lambda records: records[::-1])) == check(folder, secret)
    with pytest.raises(verify.Refused, match=reason):
        check(folder, secret, with_records(folder, change))


@WAYS
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"log_id": bytes(16)}, "another log"),
        ({"ranges": [(7, 7)]}, "touches no node"),
        ({"ranges": [(0, 4)]}, "still there"),
    ],
)
def test_records_that_hold_but_do_not_fit_the_file(monkeypatch, folder, secret, fault, reason):
    open_carried = verify.open_carried
    monkeypatch.setattr(verify, "open_carried", lambda *given: open_carried(*given)._replace(**fault))
    with pytest.raises(verify.Refused, match=reason):
        check(folder, secret)


def test_a_bundle_without_a_record_only_withholds():
    node = bundle_with(lambda carried: carried[:1])["nodes"][0]
    assert (node["withheld"], list(node["erased"])) == (["input", "output"], ["meta"])


@pytest.mark.parametrize("carried", [None, [[]], [["", bytes(95)]], [[b"", bytes(96)]]])
def test_malformed_records_in_a_bundle(carried):
    with pytest.raises(verify.Refused, match="malformed"):
        bundle_with(lambda _: carried)


def test_any_one_key_must_sign_both_proof_and_voucher():
    keys = [verify.parse_key(signer.vkey) for signer in (LOG, NEXT_LOG)]
    for signer, other in (LOG, NEXT_LOG), (NEXT_LOG, LOG):
        assert verify.open_carried(*carried_by(signer, signer), keys).ranges == [(0, 1)]
        with pytest.raises(verify.Refused):
            verify.open_carried(*carried_by(signer, other), keys)


def test_a_payload_is_erased_by_the_first_record():
    early = verify.parse_record(RECORD | {"id": "b"})
    late = verify.parse_record(RECORD | {"id": "a", "index": 10, "name": "output,meta"})
    for records in [early, late], [late, early]:
        assert verify.covered(8, records) == {"input": "b", "output": "a", "meta": "b"}
        assert [index for index in range(10) if not verify.covered(index, records)] == [1, 2, 9]


@pytest.mark.parametrize(
    "fault",
    [
        *({"within": text} for text in ["", "01", "+1", "1,", "1-", "2-1", "1-2-3", "9", "0-9", "\u0661"]),
        *({"name": text} for text in ["", "seed", "meta,", "input, meta"]),
        {"kind": "stepseal.hold"},
        {"run": RECORD["run"] + "/more"},
        {"parents": ["00" * 32]},
    ],
)
def test_a_near_miss_is_no_record(fault):
    with pytest.raises(verify.Refused):
        verify.parse_record(RECORD | fault)


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        (b"\x08\x00", "erase nothing"),
        (b"\x08\x0e" + bytes(64), "only a cover"),
        (b"\x08\x42" + bytes(32), "top two bits"),
        (b"\x08\x06" + bytes(48), "those with a salt"),
        (b"\x09\1\xc0\x02" + bytes(32), "those with a salt"),
        (b"\x08\x02" + bytes(31), "passes the end"),
        (b"\x08\x02" + bytes(33), "malformed tail"),
        (b"\x18\x02" + bytes(32), "malformed tail"),
    ],
)
def test_faulty_remnants(tail, reason):
    with pytest.raises(verify.Refused, match=reason):
        verify_cold.open_node(b"", b"", bytes(16), tail)


@pytest.mark.parametrize("secret", [None, SECRET], ids=["covers", "secret"])
@pytest.mark.parametrize(
    ("at", "mask", "reason"),
    [
        (0, 1, "ascending|root"),
        (17, 1, "ascending|root"),
        (16, 1, "no carried record covers"),
        (16, 2, "malformed cover"),
        (16, 3, "malformed cover"),
        (16, 64, "top two bits"),
    ],
)
def test_faulty_covers(monkeypatch, secret, at, mask, reason):
    read_streams = verify_cold.read_streams

    def with_another_cover(*arguments):
        *others, covers = read_streams(*arguments)
        return [*others, verify_cold.Reader(changed(covers.data, at, mask), "covers")]

    monkeypatch.setattr(verify_cold, "read_streams", with_another_cover)
    with pytest.raises(verify.Refused, match="not that of its body" if secret else reason):
        check(ENCRYPTED, secret)


def test_only_the_secret_finds_a_sealed_frame_changed_behind_its_crc():
    data = FILES[ENCRYPTED].read_bytes()
    _, frames, directory = verify_cold.split_file(data)
    # The heads take 131 bytes, and then the seeds 165.
    old = frames.data[131:296]
    new, start = changed(old, 0, 1), len(data) - len(directory.data) - 8
    forged = data.replace(old, new).replace(*(crc32(frame).to_bytes(4, "little") for frame in (old, new)))[
        :-4
    ]
    forged += crc32(forged[start:]).to_bytes(4, "little")
    assert check(ENCRYPTED, None, forged) == check(ENCRYPTED)
    with pytest.raises(verify.Refused, match="do not open"):
        check(ENCRYPTED, SECRET, forged)
    with pytest.raises(verify.Refused, match="shorter"):
        verify_privacy.unseal(SECRET, bytes(39))


def test_the_secret_must_be_the_files():
    settings = json.loads((ENCRYPTED / "log/log.json").read_text())
    assert verify_privacy.check_of(SECRET).hex() == settings["encryption"]
    for folder, secret in (ENCRYPTED, bytes(32)), (ERASED, SECRET):
        with pytest.raises(verify.Refused, match="not the file's"):
            check(folder, secret)
