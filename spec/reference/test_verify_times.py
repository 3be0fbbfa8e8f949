"""Check writers, the line of times and timestamps against the vectors, and against faults of our own."""

import json
from base64 import b64encode
from datetime import timedelta
from hashlib import sha256

import msgpack
import pytest
from asn1crypto import cms, tsp
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding

import verify
import verify_cold
import verify_policy
import verify_state
import verify_times
import verify_timestamp
from test_verify import VECTORS
from test_verify_policy import BODY, KEYS, LOG, A, B

PERIODS = VECTORS / "periods"
VKEY = (PERIODS / "key.vkey").read_text().strip()
EXPORT = [json.loads(line) for line in (PERIODS / "export.jsonl").read_bytes().splitlines()]
ROOTS = verify_timestamp.parse_roots((PERIODS / "root.pem").read_bytes())
RESPONSE, MARCH = (PERIODS / "march.tsr").read_bytes(), (PERIODS / "march.checkpoint").read_bytes()
TOKEN = tsp.TimeStampResp.load(RESPONSE)["time_stamp_token"]["content"]
GEN_TIME = TOKEN["encap_content_info"]["content"].parsed["gen_time"].native
SECOND = 10**9
STAMPED = (int(GEN_TIME.timestamp()) + 1) * SECOND  # The accuracy is one second.
IDES = 1773576000 * SECOND  # 2026-03-15T12:00:00Z, when nodes 5 and 6 were sealed.
WITNESS = next(
    line for line in (VECTORS / "witnessed/met-none").read_text().split("\n") if "witness a" in line
)
DATED = verify.read_lines(PERIODS / "dated.tlog-proof")
SEALED, ANCHORS = verify_times.find_times(verify_state.checkpoint_of(DATED))
REASONS = {
    "no-timestamp.tlog-proof": "no timestamp covers",
    "timestamp-by-code-signer.tlog-proof": "not for timestamping",
    "timestamp-by-other-root.tlog-proof": "no chain",
    "timestamp-of-other-data.tlog-proof": "other data",
}


def trust(rules="quorum none", roots=(), keys=f"log {VKEY}"):
    return verify_times.Trust(verify_policy.parse_policy(f"{keys}\n{rules}".encode()), list(roots))


def check(evidence, *rules, **options):
    return verify_times.verify_with_times(evidence, [], trust(*rules, **options))


def line(items, name="stepseal/times", key_id=b"time"):
    return f"— {name} {b64encode(key_id + msgpack.packb(items)).decode()}"


def assert_exported(nodes):
    """Every field that a node shares with its export is the same, and the header's fields are all there."""
    for node in nodes:
        exported = EXPORT[node["index"]]
        assert exported.keys() - node.keys() <= {"seed", *verify.PAYLOADS}
        assert all(node[name] == exported[name] for name in node.keys() & exported.keys())


def test_the_dated_proof(capsys):
    options = ["--key", VKEY, "--roots", str(PERIODS / "root.pem")]
    assert verify_times.main([str(PERIODS / "dated.tlog-proof"), *options]) == 0
    verdict = json.loads(capsys.readouterr().out)
    assert_exported([verdict])
    assert (verdict["index"], verdict["sealed"], verdict["outside"]) == (5, IDES, STAMPED)
    assert check(DATED)["outside"] is None
    assert IDES <= check(DATED, f"{WITNESS}\nquorum none", roots=ROOTS)["outside"] < STAMPED


def test_the_bundle_with_writers():
    data = verify_state.read_file(PERIODS / "writers.bundle")
    verdict = check(data, roots=ROOTS)
    assert_exported(verdict["nodes"])
    assert [node["index"] for node in verdict["nodes"]] == [1, 3, 5, 7]
    assert (verdict["sealed"], verdict["outside"]) == (1775001541 * SECOND, STAMPED)
    for other in (
        data.replace(b"2", b"1", 1),
        (VECTORS / "state/run.bundle").read_bytes().replace(b"1", b"2", 1),
    ):
        with pytest.raises(verify.Refused, match="version does not fit"):
            check(other, keys=f"log {VKEY}\nlog {(VECTORS / 'state/key.vkey').read_text()}")


def test_the_cold_file_with_writers():
    data, key = (PERIODS / "writers.cold").read_bytes(), verify.parse_key(VKEY)
    nodes = verify_cold.verify_cold(data, key)
    assert nodes == EXPORT
    with pytest.raises(verify.Refused, match="not of the header's format"):
        verify_cold.verify_cold(data.replace(b"cold 2", b"cold 1", 1), key)


@pytest.mark.parametrize("name", sorted({*REASONS, *(f.name for f in PERIODS.glob("refused/*.tlog-proof"))}))
def test_refused_vectors_fail_only_with_roots(name):
    lines = verify.read_lines(PERIODS / "refused" / name)
    assert check(lines)["outside"] is None
    with pytest.raises(verify.Refused, match=REASONS.get(name)):
        check(lines, roots=ROOTS)


@pytest.mark.parametrize("file", sorted(VECTORS.glob("state/*.proof")), ids=lambda file: file.name)
def test_older_vectors_have_a_time_of_sealing(file):
    assert check(verify.read_lines(file), keys=f"log {(file.parent / 'key.vkey').read_text()}")["sealed"]


def test_times_count_only_if_they_cover_the_evidence():
    note = verify_state.checkpoint_of(DATED)
    verdict = check(note, f"{WITNESS}\nquorum none")
    assert (verdict["sealed"], verdict["outside"]) == (None, None)
    with pytest.raises(verify.Refused, match="no timestamp covers"):
        check(note, roots=ROOTS)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([line([None, []])] * 2, "two lines"),
        ([line([None, []], key_id=b"tame")], "malformed line"),
        ([line([None, []], name="other")], "another name"),
        ([line([None, [ANCHORS[0]] * 5])], "malformed line"),
        ([line([None, [[[MARCH.decode(), bytes(32769)], b""]]])], "malformed line"),
        ([line([[bytes(16), *SEALED[1:]], []])], "epoch's signature"),
        ([line([[*SEALED[:2], b""], []])], "too few"),
        ([line([None, [[ANCHORS[0][0], b""]]])], "too few"),
        ([line([None, [[["x" + MARCH.decode(), None], b""]]])], "another origin"),
    ],
)
def test_faulty_lines_of_times(lines, reason):
    assert check([*DATED[:-1], line(1, name="other")])["sealed"] is None
    with pytest.raises(verify.Refused, match=reason):
        check([*DATED[:-1], *lines])


def test_cosignatures_give_their_latest_time_if_they_meet_the_quorum():
    note, rules = [*LOG.note(BODY), A.cosign(BODY, 9)], "group g all a b\nquorum g"
    assert check([*note, B.cosign(BODY, 4)], rules, keys=KEYS)["outside"] == 9 * SECOND
    assert verify_times.cosigned_time(note, trust(rules, keys=KEYS).policy) is None


def test_a_damaged_timestamp_is_refused_or_keeps_its_time():
    assert verify_timestamp.verify_timestamp(RESPONSE, MARCH, ROOTS) == STAMPED
    for at in range(0, len(RESPONSE), 3):
        damaged = RESPONSE[:at] + bytes([RESPONSE[at] ^ 1 << at % 8]) + RESPONSE[at + 1 :]
        try:
            time = verify_timestamp.verify_timestamp(damaged, MARCH, ROOTS)
        except verify.Refused:
            continue
        assert time == STAMPED  # Some fields of a response are not signed.


def certify(name, key, issuer_name, issuer_key, extension, days=1):
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={text}") for text in (name, issuer_name))
    validity = [GEN_TIME.replace(tzinfo=None) + timedelta(offset) for offset in (-2, days)]
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, *validity)
    return builder.add_extension(extension, critical=True).sign(issuer_key, hashes.SHA256())


def restamp(algorithm="rsassa_pss", bits=2048, is_authority=True, days=1):
    """Verify the vector's TSTInfo as signed by an RSA authority of our own, under an intermediate."""
    top, middle = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
    key = rsa.generate_private_key(65537, bits)
    root = certify("root", top, "root", top, x509.BasicConstraints(True, None))
    usage = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
    signing = certify("tsa", key, "middle", middle, usage).public_bytes(Encoding.DER)
    between = certify("middle", middle, "root", top, x509.BasicConstraints(is_authority, None), days)
    response = tsp.TimeStampResp.load(RESPONSE)
    token = response["time_stamp_token"]["content"]
    token["certificates"] = list(
        map(cms.CertificateChoices.load, [signing, between.public_bytes(Encoding.DER)])
    )
    signer = token["signer_infos"][0]
    attributes = {
        "content_type": "tst_info",
        "message_digest": sha256(bytes(token["encap_content_info"]["content"])).digest(),
        "signing_certificate_v2": {"certs": [{"cert_hash": sha256(signing).digest()}]},
    }
    signed = cms.CMSAttributes([{"type": name, "values": [value]} for name, value in attributes.items()])
    scheme, parameters, digest = padding.PKCS1v15(), None, {"algorithm": "sha256"}
    if algorithm == "rsassa_pss":
        scheme, mask = (
            padding.PSS(padding.MGF1(hashes.SHA256()), 20),
            {"algorithm": "mgf1", "parameters": digest},
        )
        parameters = {"hash_algorithm": digest, "mask_gen_algorithm": mask}
    signer["signature"] = key.sign(signed.dump(), scheme, hashes.SHA256())
    signer["signed_attrs"] = signed
    signer["signature_algorithm"] = {"algorithm": algorithm, "parameters": parameters}
    return verify_timestamp.verify_timestamp(response.dump(), MARCH, [root])


@pytest.mark.parametrize("algorithm", ["rsassa_pss", "rsassa_pkcs1v15"])
def test_timestamps_by_rsa(algorithm):
    assert restamp(algorithm) == STAMPED


@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"bits": 1024}, "allowed kind"), ({"is_authority": False}, "no chain"), ({"days": -1}, "no chain")],
)
def test_faulty_authorities(fault, reason):
    with pytest.raises(verify.Refused, match=reason):
        restamp(**fault)
