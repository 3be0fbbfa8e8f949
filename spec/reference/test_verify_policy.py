"""Check the policy verifier against the vectors, and against faults that keys of its own have signed."""

import json
import subprocess
import sys
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PrivateKey
from nacl.signing import SigningKey

import verify
import verify_policy

VECTORS = Path(__file__).resolve().parent.parent / "vectors"
WITNESSED = VECTORS / "witnessed"
CHECKPOINT = WITNESSED / "checkpoint"
TIMES = {"a": 1767225601, "b": 1767225602}
REASONS = {
    "bad-counted-twice": "member twice",
    "bad-log-as-witness": "not a witness's",
    "bad-no-quorum": "no quorum",
    "bad-repeated-key": "same public key",
    "bad-threshold": "threshold",
    "bad-two-quorums": "two quorums",
    "bad-unknown-name": "not defined",
    "unmet-all": "do not meet",
    "unmet-one": "do not meet",
}


class Signer:
    def __init__(self, name, seed, key_type):
        self.name, self.secret = name, SigningKey(seed.to_bytes(32))
        typed = bytes([key_type]) + bytes(self.secret.verify_key)
        self.id = sha256(f"{name}\n".encode() + typed).digest()[:4]
        self.vkey = f"{name}+{self.id.hex()}+{b64encode(typed).decode()}"

    def line(self, data):
        return f"— {self.name} {b64encode(self.id + data).decode()}"

    def sign(self, lines):
        return self.secret.sign("".join(line + "\n" for line in lines).encode()).signature

    def note(self, body):
        return [*body, "", self.line(self.sign(body))]

    def cosign(self, body, time=1, claimed=None):
        signature = self.sign(["cosignature/v1", f"time {time}", *body])
        return self.line((claimed or time).to_bytes(8) + signature)


LOG, NEXT_LOG = Signer("log", 0, 1), Signer("log", 1, 1)
A, B = Signer("a.example", 2, 4), Signer("b.example", 3, 4)
BODY = ["log", "1", b64encode(bytes(32)).decode(), "extension"]
KEYS = f"log {LOG.vkey}\nwitness a {A.vkey}\nwitness b {B.vkey}\n"


def run(file, policy, *options):
    command = [sys.executable, verify_policy.__file__, file, "--policy", policy, *options]
    return subprocess.run(command, capture_output=True, encoding="ascii", check=False)


def check(lines, policy, old_lines=()):
    return verify_policy.verify_with_policy(lines, old_lines, verify_policy.parse_policy(policy.encode()))


def cosigned(*lines, rules="quorum a"):
    return check([*LOG.note(BODY), *lines], KEYS + rules)["cosigned"]


def vectors(*patterns):
    return {file.name for pattern in patterns for file in WITNESSED.glob(pattern)}


@pytest.mark.parametrize("name", sorted({"met-none", *vectors("met-*")}))
def test_policies_that_are_met(name):
    result = run(CHECKPOINT, WITNESSED / name)
    assert (result.returncode, result.stderr) == (0, "")
    times = TIMES | {"d": 1767225604} if name == "met-ml-dsa" else TIMES
    assert json.loads(result.stdout) == {"size": 7, "cosigned": times}


@pytest.mark.parametrize("name", sorted({*REASONS, *vectors("unmet-*", "bad-*")}))
def test_policies_that_are_unmet_or_malformed(name):
    result = run(CHECKPOINT, WITNESSED / name)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert REASONS.get(name, "refused") in result.stderr
    assert ("do not meet" in result.stderr) == name.startswith("unmet-")


@pytest.mark.parametrize("name", ["new.checkpoint", "revealed.tlog-proof", "grown.consistency"])
def test_each_kind_of_evidence_needs_the_quorum(tmp_path, name):
    options = ["--since", VECTORS / "old.checkpoint"] if name.endswith(".consistency") else []
    policy, file = WITNESSED / "met-nested", tmp_path / name
    assert "do not meet" in run(VECTORS / name, policy, *options).stderr
    plain = (VECTORS / "new.checkpoint").read_bytes()
    file.write_bytes((VECTORS / name).read_bytes().replace(plain, CHECKPOINT.read_bytes()))
    assert json.loads(run(file, policy, *options).stdout)["cosigned"] == TIMES


@pytest.mark.parametrize("file", sorted(VECTORS.glob("refused/*")), ids=lambda file: file.name)
def test_a_policy_excuses_no_fault(file):
    old_lines = verify.read_lines(VECTORS / "old.checkpoint")
    with pytest.raises(verify.Refused):
        check(verify.read_lines(file), (WITNESSED / "met-none").read_text(), old_lines)


def test_a_fork_needs_no_quorum():
    assert json.loads(run(VECTORS / "forked.proof", WITNESSED / "unmet-all").stdout)["forked"]


def test_a_fork_may_have_an_origin_that_no_trusted_key_has():
    halves = [LOG.note(["alias", "1", b64encode(bytes([byte]) * 32).decode()]) for byte in (0, 1)]
    start = ["stepseal fork v1", f"prefix {BODY[2]}", "", *halves[0], ""]
    assert check([*start, *halves[1]], KEYS + "quorum a")["origin"] == "alias"
    with pytest.raises(verify.Refused, match="no signature"):
        check([*start, *halves[1]], f"log {Signer('alias', 5, 1).vkey}\n{KEYS}quorum a")
    with pytest.raises(verify.Refused, match="another origin"):
        check([*start, *LOG.note(["log", *halves[1][1:3]])], KEYS + "quorum a")


def test_an_ml_dsa_cosignature_with_no_time_must_verify_but_does_not_count():
    secret = MLDSA44PrivateKey.from_seed_bytes(bytes(32))
    key = verify.Key("d", b"mdsa", secret.public_key().public_bytes_raw())

    def line(time, signed_time):
        signature = secret.sign(verify_policy.subtree_message("d", signed_time, BODY))
        return f"— d {b64encode(key.id + time.to_bytes(8) + signature).decode()}"

    assert verify_policy.cosigned_at([*BODY, "", line(0, 0)], key) is None
    assert verify_policy.cosigned_at([*BODY, "", line(0, 0), line(5, 5)], key) == 5
    with pytest.raises(verify.Refused, match="not valid"):
        verify_policy.cosigned_at([*BODY, "", line(5, 5), line(0, 5)], key)


def test_two_keys_of_one_log_make_no_fork():
    policy = f"log {NEXT_LOG.vkey}\n{KEYS}quorum none"
    start = ["stepseal fork v1", f"prefix {BODY[2]}", "", *LOG.note(BODY), ""]
    other = ["log", "1", b64encode(b"\1" * 32).decode()]
    assert check([*start, *LOG.note(other)], policy)["forked"]
    assert check(NEXT_LOG.note(other), policy)["size"] == 1
    with pytest.raises(verify.Refused, match="no signature"):
        check([*start, *NEXT_LOG.note(other)], policy)


@pytest.mark.parametrize(("old", "new"), [(LOG, NEXT_LOG), (NEXT_LOG, LOG)])
def test_any_trusted_key_may_sign_each_end_of_a_consistency_proof(old, new):
    proof = ["old 1", "", *new.note(BODY), A.cosign(BODY)]
    result = check(proof, f"log {NEXT_LOG.vkey}\n{KEYS}quorum a", old.note(BODY))
    assert result == {"old_size": 1, "size": 1, "cosigned": {"a": 1}}
    for only in old, new:
        with pytest.raises(verify.Refused, match="no signature"):
            check(proof, f"log {only.vkey}\nquorum none", old.note(BODY))


def test_one_log_does_not_extend_another():
    other = Signer("other", 5, 1)
    policy, old_lines = f"log {other.vkey}\n{KEYS}quorum none", other.note(["other", *BODY[1:]])
    with pytest.raises(verify.Refused, match="no signature"):
        check(["old 1", "", *LOG.note(BODY)], policy, old_lines)


def test_cosignatures_do_not_stand_in_for_the_log():
    with pytest.raises(verify.Refused, match="no signature"):
        check([*NEXT_LOG.note(BODY), A.cosign(BODY)], KEYS + "quorum a")
    with pytest.raises(verify.Refused, match="trusts no log"):
        check([*LOG.note(BODY), A.cosign(BODY)], f"witness a {A.vkey}\nquorum a")


def test_a_missing_policy_is_bad_usage():
    result = run(CHECKPOINT, WITNESSED / "absent")
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.parametrize("time", [0, 9_223_372_036])
def test_the_first_line_gives_the_time(time):
    assert cosigned(A.cosign(BODY, time), A.cosign(BODY, 5)) == {"a": time}


def test_other_witnesses_are_passed_over():
    same_name = Signer(A.name, 9, 4)
    assert cosigned(same_name.line(b"wrong"), A.cosign(BODY)) == {"a": 1}


def test_a_witness_counts_once():
    with pytest.raises(verify.Refused, match="do not meet"):
        cosigned(A.cosign(BODY), A.cosign(BODY, 2), rules="group g 2 a b\nquorum g")


@pytest.mark.parametrize("rules", ["quorum a", "quorum none"])
@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([B.cosign(BODY, claimed=2)], "not valid"),
        ([B.cosign(BODY[:3])], "not valid"),
        ([B.line(bytes(8) + B.sign(BODY))], "not valid"),
        ([B.cosign(BODY), B.cosign(BODY, claimed=2)], "not valid"),
        ([B.line(B.sign(BODY))], "not a time and a signature"),
        ([B.cosign(BODY, 9_223_372_037)], "too late"),
    ],
)
def test_a_wrong_cosignature_fails_though_the_others_are_enough(lines, reason, rules):
    with pytest.raises(verify.Refused, match=reason):
        cosigned(A.cosign(BODY), *lines, rules=rules)


def test_the_layout_of_a_policy():
    plain = KEYS + "group g any a b\nquorum g\n"
    loose = "\ufeff #note\n\n" + plain.replace(" ", " \t").replace("\n", " \r\n\t")
    assert verify_policy.parse_policy(loose.encode()) == verify_policy.parse_policy(plain.encode())


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ("group g 3 a b", "threshold"),
        ("group g +1 a b", "threshold"),
        ("group g 01 a b", "threshold"),
        ("group g all", "malformed line"),
        ("group g any g", "not defined"),
        ("group g any none", "not defined"),
        ("quorum g\ngroup g any a", "not defined"),
        ("group g any a\ngroup h any a b", "member twice"),
        ("group a any b", "defined twice"),
        ("group none any a", "is none"),
        (f"witness a {Signer('c', 9, 4).vkey}", "defined twice"),
        (f"witness c {Signer('renamed', 2, 4).vkey}", "two witnesses"),
        (f"log {Signer('renamed', 0, 1).vkey}", "two logs"),
        (f"log {A.vkey}", "not a log's"),
        (f"log {NEXT_LOG.vkey} url more", "malformed line"),
        ("group g any a # note", "not defined"),
        ("group\xa0g any a", "malformed line"),
        ("\udcff", "UTF-8"),
    ],
)
def test_faulty_policies(rules, reason):
    with pytest.raises(verify.Refused, match=reason):
        verify_policy.parse_policy(f"{KEYS}{rules}\nquorum none\n".encode(errors="surrogateescape"))


def test_the_largest_policy():
    chain = "group g0 any a\n" + "".join(f"group g{n + 1} all g{n}\n" for n in range(1020))
    assert cosigned(A.cosign(BODY), rules=chain + "quorum g1020") == {"a": 1}
    with pytest.raises(verify.Refused, match="1,024"):
        cosigned(A.cosign(BODY), rules=chain + "group more any b\nquorum g1020")
