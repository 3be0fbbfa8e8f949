"""Check citations against the vectors, and against faults of our own signing."""

import json
from base64 import b64encode

import msgpack
import pytest

import verify
import verify_citations
import verify_state
from test_verify import HEADER, VECTORS
from test_verify_policy import LOG, NEXT_LOG
from test_verify_state import GOOD, STATE, run

CITED = VECTORS / "cited"
KEY_FILE, SENDER_FILE = CITED / "key.vkey", CITED / "sender.vkey"
OUR_KEY, SENDER_KEY = verify.parse_key(LOG.vkey), verify.parse_key(NEXT_LOG.vkey)
SALT = bytes(range(0xA0, 0xB0))
SALTS = {"input": SALT.hex(), "output": SALT.hex()}
STEP = {"input": None, "output": "shipped"}


def proof(signer, payloads, revealed, kind="step"):
    """Return the text of the proof of a log's only node."""
    slots = [None, None, None]
    for name, value in payloads.items():
        stored = msgpack.packb(value)
        slot = [SALT, stored] if name in revealed else [verify.commitment(SALT, stored), None]
        slots[verify.PAYLOADS.index(name)] = slot
    disclosure = msgpack.packb([1, msgpack.packb([*HEADER[:2], kind, *HEADER[3:]]), b"", bytes(16), slots])
    root = verify.leaf_hash(verify_state.id_of(verify.open_disclosure(disclosure)))
    note = signer.note([signer.name, "1", b64encode(root).decode()])
    lines = ["c2sp.org/tlog-proof@v1", "extra " + b64encode(disclosure).decode(), "index 0", "", *note]
    return "".join(line + "\n" for line in lines)


PROOF = proof(NEXT_LOG, STEP, [])
META = {"key": NEXT_LOG.vkey, "proof": PROOF}


def citations(meta=META, output=None, kind="citation", revealed=("output", "meta")):
    lines = proof(LOG, {"output": output, "meta": meta}, revealed, kind).splitlines()
    return verify_citations.verify_citations(lines, OUR_KEY, [SENDER_KEY])["citations"]


def accepted(name, *options):
    result = run(verify_citations, CITED / name, "--key", KEY_FILE, *options)
    assert (result.returncode, result.stderr, result.stdout.count("\n")) == (0, "", 1)
    (citation,) = json.loads(result.stdout)["citations"]
    return citation


def test_a_revealed_output_proves_the_cited_payloads():
    citation = accepted("revealed.bundle", "--sender", SENDER_FILE)
    assert (citation["index"], citation["key"]) == (0, SENDER_FILE.read_text().strip())
    cited = citation["cited"]
    assert (cited["index"], cited["size"], cited["kind"], cited["withheld"]) == (3, 4, "order", ["input"])
    assert cited["output"] == "ship order 7 to kim@example.com"


def test_a_withheld_output_leaves_the_same_step_proven():
    cited = accepted("withheld.bundle")["cited"]
    assert cited["id"] == accepted("revealed.bundle")["cited"]["id"]
    assert cited["withheld"] == ["input", "output"]


def test_a_false_citation_is_reported_and_the_evidence_holds():
    citation = accepted("false.bundle", "--sender", SENDER_FILE)
    assert "does not lead" in citation["false"] and "cited" not in citation


def test_the_verdict_says_whether_the_user_gave_the_cited_key():
    assert accepted("revealed.bundle", "--sender", SENDER_FILE)["key_given"]
    assert not accepted("revealed.bundle")["key_given"]


def test_a_key_of_the_same_name_is_not_the_one_that_was_given():
    lines = proof(LOG, {"meta": META}, ["meta"], "citation").splitlines()
    assert not verify_citations.verify_citations(lines, OUR_KEY, [])["citations"][0]["key_given"]


def test_a_sender_cannot_vouch_for_the_evidence():
    result = run(verify_citations, CITED / "revealed.bundle", "--key", SENDER_FILE, "--sender", KEY_FILE)
    assert (result.returncode, result.stdout) == (1, "")
    assert "another origin" in result.stderr


@pytest.mark.parametrize("name", GOOD)
def test_evidence_without_citations_has_none(name):
    evidence, key = verify_state.read_file(STATE / name), verify.read_key(str(STATE / "key.vkey"))
    assert verify_citations.verify_citations(evidence, key, []) == {"citations": [], "unchecked": 0}


def test_a_checkpoint_is_refused():
    with pytest.raises(verify.Refused, match="shows no node"):
        verify_citations.verify_citations(verify.read_lines(VECTORS / "new.checkpoint"), OUR_KEY, [])


@pytest.mark.parametrize(
    "meta",
    [
        None,
        [NEXT_LOG.vkey, PROOF],
        {"proof": PROOF},
        META | {"note": ""},
        META | {"proof": PROOF.encode()},
        META | {"key": "no key"},
        META | {"proof": "no proof\n"},
        META | {"proof": PROOF.rstrip()},
        META | {"proof": PROOF.replace("\n", "\r\n")},
        META | {"proof": proof(NEXT_LOG, STEP, ["output"])},
    ],
)
def test_any_other_meta_makes_an_ordinary_node(meta):
    assert citations(meta) == []


def test_another_kind_or_a_withheld_meta_shows_no_citation():
    assert citations(kind="message") == citations(revealed=["output"]) == []


def test_a_proof_under_another_key_is_false_whatever_the_output():
    (citation,) = citations(META | {"key": LOG.vkey}, STEP | {"salts": SALTS})
    assert "no signature" in citation["false"] and "cited" not in citation


@pytest.mark.parametrize(
    "value", [None, 1.0, {"b": 1, "a": 2}, {"$bytes": "AA=="}, {"$bytes": [b"\0"]}, [{"$$": b"", "a$": 1}]]
)
def test_a_payload_is_put_back_as_it_was_stored(value):
    meta = META | {"proof": proof(NEXT_LOG, {"input": value}, [])}
    (citation,) = citations(meta, {"input": value, "salts": SALTS})
    shown = proof(NEXT_LOG, {"input": value}, ["input"]).splitlines()
    assert citation["cited"] == verify.verify_inclusion(shown, SENDER_KEY)


@pytest.mark.parametrize(
    "output",
    [
        "masked",
        STEP,
        STEP | {"salts": [SALT.hex()]},
        STEP | {"salts": {"input": SALT.hex()}},
        STEP | {"salts": SALTS | {"output": SALT}},
        STEP | {"salts": SALTS | {"output": SALT.hex().upper()}},
        STEP | {"salts": SALTS | {"output": bytes(16).hex()}},
        STEP | {"output": "masked", "salts": SALTS},
        STEP | {"meta": "added", "salts": SALTS | {"meta": SALT.hex()}},
    ],
)
def test_one_bad_payload_leaves_the_step_proven_and_no_payload(output):
    assert "withheld" not in citations(output=STEP | {"salts": SALTS})[0]["cited"]
    assert citations(output=output)[0]["cited"]["withheld"] == ["input", "output"]


def test_citations_after_the_first_thousand_are_counted():
    nodes = [{"index": index, "kind": "citation", "meta": META if index else {}} for index in range(1003)]
    verdict = verify_citations.check_citations(nodes, [])
    assert (len(verdict["citations"]), verdict["unchecked"]) == (1000, 2)
