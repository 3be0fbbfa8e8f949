"""Check the reference verifier against the vectors, and against signed faults that the vectors lack."""

import json
import subprocess
import sys
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import msgpack
import pytest
from blake3 import blake3
from nacl.signing import SigningKey

import verify

VECTORS = Path(__file__).resolve().parent.parent / "vectors"
KEY_FILE = VECTORS / "key.vkey"
OLD = VECTORS / "old.checkpoint"
NODES = json.loads((VECTORS / "nodes.json").read_bytes())
EXPORT = [json.loads(line) for line in (VECTORS / "export.jsonl").read_bytes().splitlines()]
HEADER = ["run", None, "kind", None, None, None, None, False]
SIGNER = SigningKey(bytes(32))
KEY = verify.Key("example.com/test", b"test", bytes(SIGNER.verify_key))
REASONS = {
    "changed-hash.consistency": "do not lead",
    "changed-hash.tlog-proof": "does not lead",
    "changed-header.tlog-proof": "does not lead",
    "changed-payload.tlog-proof": "does not lead",
    "changed-size.tlog-proof": "signature is not valid",
    "false-prefix.proof": "do not lead",
    "halves-swapped.proof": "not the first",
    "honest-growth.proof": "agree",
    "missing-hash.consistency": "too few",
    "missing-hash.tlog-proof": "too few",
    "newer-version.tlog-proof": "version",
    "other-index.tlog-proof": "does not lead",
    "other-signer.tlog-proof": "no signature",
    "other-start.consistency": "does not start",
    "padded-index.tlog-proof": "malformed index",
    "same-checkpoint.proof": "agree",
    "surplus-hash.tlog-proof": "too many",
    "trailing-byte.tlog-proof": "not one MessagePack value",
    "unsigned-half.proof": "signature is not valid",
    "wide-encoding.tlog-proof": "one encoding",
}


def run(file, *options, key=KEY_FILE):
    command = [sys.executable, verify.__file__, file, "--key", key, *options]
    return subprocess.run(command, capture_output=True, encoding="ascii", check=False)


def accepted(file, *options, key=KEY_FILE):
    result = run(file, *options, key=key)
    assert (result.returncode, result.stderr, result.stdout.count("\n")) == (0, "", 1)
    return json.loads(result.stdout)


def refusal(file, *options, key=KEY_FILE):
    result = run(file, *options, key=key)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith("refused: ")
    return result.stderr


def exact(node):
    """As text, because == confuses 1 with 1.0 and 0.0 with -0.0, and never matches NaN."""
    return {name: json.dumps(value) for name, value in node.items()}


def without(node, *names):
    return {name: value for name, value in node.items() if name not in names}


def disclosure(version=1, header=HEADER, parents=b"", nonce=bytes(16), slot=None):
    return msgpack.packb([version, msgpack.packb(header), parents, nonce, [slot, None, None]])


def signed(*extensions, origin=KEY.origin, size=0, root=verify.EMPTY_ROOT, signer=SIGNER):
    body = [origin, str(size), b64encode(root).decode(), *extensions]
    signature = signer.sign("".join(line + "\n" for line in body).encode()).signature
    return [*body, "", f"— {KEY.origin} {b64encode(KEY.id + signature).decode()}"]


def halves(leaves):
    split = max(2**power for power in range(8) if 2**power < len(leaves))
    return leaves[:split], leaves[split:]


def root(leaves):
    return leaves[0] if len(leaves) == 1 else sha256(b"\1" + b"".join(map(root, halves(leaves)))).digest()


def inclusion_path(index, leaves):
    if len(leaves) == 1:
        return []
    left, right = halves(leaves)
    if index < len(left):
        return [*inclusion_path(index, left), root(right)]
    return [*inclusion_path(index - len(left), right), root(left)]


def consistency_proof(old_size, leaves, root_is_known=True):
    if old_size == len(leaves):
        return [] if root_is_known else [root(leaves)]
    left, right = halves(leaves)
    if old_size <= len(left):
        return [*consistency_proof(old_size, left, root_is_known), root(right)]
    return [*consistency_proof(old_size - len(left), right, False), root(left)]


@pytest.mark.parametrize("index", range(len(NODES)))
def test_every_intermediate_value(index):
    node = NODES[index]
    header, parents = bytes.fromhex(node["header"]), bytes.fromhex("".join(node["parents"]))
    # No proof shows a seed, so the verifier itself never derives salts.
    salts = blake3(b"", key=b"stepseal 1 salts" + bytes.fromhex(node["seed"])).digest(64)
    assert salts[:16].hex() == node["nonce"]
    commitments, slots = {}, [None] * 3
    for name, payload in node["payloads"].items():
        position = verify.PAYLOADS.index(name)
        salt, value = salts[16 * (position + 1) :][:16], bytes.fromhex(payload["value"])
        commitments[name], slots[position] = verify.commitment(salt, value), [salt, value]
        assert (salt.hex(), commitments[name].hex()) == (payload["salt"], payload["commitment"])
    content = verify.content_hash(salts[:16], commitments, header)
    assert content.hex() == node["content"]
    assert verify.node_id(content, parents).hex() == node["id"]
    assert verify.leaf_hash(bytes.fromhex(node["id"])).hex() == node["leaf"]
    opened = verify.open_disclosure(msgpack.packb([1, header, parents, salts[:16], slots]))
    assert exact(json.loads(verify.to_json(opened))) == exact(without(EXPORT[index], "index", "seed"))


@pytest.mark.parametrize(
    ("name", "withheld"), [("revealed", ["meta"]), ("withheld", ["input", "output", "meta"])]
)
def test_inclusion_vectors_give_their_node(name, withheld):
    expected = without(EXPORT[4], "seed", *withheld) | {"size": 7, "withheld": withheld}
    assert exact(accepted(VECTORS / f"{name}.tlog-proof")) == exact(expected)


def test_checkpoint_and_consistency_vectors():
    assert accepted(OLD) == {"size": 3}
    assert accepted(VECTORS / "new.checkpoint", key=KEY_FILE.read_text().strip()) == {"size": 7}
    assert accepted(VECTORS / "alone.tlog-proof")["input"] == {"$$a": {"$bytes": "IQ=="}}
    assert accepted(VECTORS / "grown.consistency", "--since", OLD) == {"old_size": 3, "size": 7}


@pytest.mark.parametrize("name", sorted({*REASONS, *(file.name for file in VECTORS.glob("refused/*"))}))
def test_refused_vectors(name):
    options = ["--since", OLD] if name.endswith(".consistency") else []
    assert REASONS.get(name, "refused") in refusal(VECTORS / "refused" / name, *options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("revealed.tlog-proof", ["--since", OLD]),
        ("new.checkpoint", ["--since", OLD]),
        ("new.checkpoint", ["--since", ""]),
        ("forked.proof", ["--since", OLD]),
        ("grown.consistency", []),
        ("grown.consistency", ["--since", OLD, "--since", OLD]),
        ("absent", []),
    ],
)
def test_bad_usage(name, options):
    result = run(VECTORS / name, *options)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("usage:")


def test_the_key_and_old_checkpoint_are_checked(tmp_path):
    assert "id is wrong" in refusal(OLD, key=KEY_FILE.read_text().replace(".com", ".org"))
    forged = tmp_path / "forged"
    forged.write_bytes(OLD.read_bytes().replace(b"\n\n", b"\nunsigned\n\n"))
    assert "signature" in refusal(VECTORS / "grown.consistency", "--since", forged)


@pytest.mark.parametrize("name", ["revealed.tlog-proof", "forked.proof"])
def test_mail_damage_is_undone(tmp_path, name):
    original, mailed = VECTORS / name, tmp_path / "mailed"
    mailed.write_bytes(b"\xef\xbb\xbf\n " + original.read_bytes().replace(b"\n", b" \t\r\n") + b"\n")
    assert exact(accepted(mailed)) == exact(accepted(original))


@pytest.mark.parametrize(
    "mailed",
    [
        "a\r\r b\r",
        "a\r\r\n\r\r\n b",
        "\ufeff>\n> > a\n> >\n> >  b \n> >\n>",
        "\t\ufeff  a\n  \n   b",
        "> a\n\n b\n> -- \n> Ann",
    ],
)
def test_line_ends_margins_and_mail_signatures(mailed):
    assert verify.split_lines(mailed.encode()) == ["a", "", " b"]


def test_extensions_and_witnesses_are_accepted():
    assert verify.verify_checkpoint([*signed("more"), "— witness AAAAAAAA"], KEY).size == 0


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (signed(origin="example.com/other"), "origin"),
        (signed("a\tb"), "control"),
        (signed(*["more"] * 124), "128 lines"),
        ([*signed(), signed("more")[-1]], "not valid"),
        ([*signed(), f"— {KEY.origin} {b64encode(KEY.id + b'short').decode()}"], "not valid"),
        ([*signed(), "- witness AAAAAAAA"], "signature line"),
        ([*signed(), "— witness AAAAAAB="], "base64"),
    ],
)
def test_faulty_checkpoints(lines, reason):
    with pytest.raises(verify.Refused, match=reason):
        verify.verify_checkpoint(lines, KEY)


def test_a_key_of_small_order_is_refused():
    identity = b"\1" + bytes(31)  # With this key and R, and S = 0, a lax verifier accepts every message.
    lines = [*signed()[:-1], f"— {KEY.origin} {b64encode(KEY.id + identity + bytes(32)).decode()}"]
    with pytest.raises(verify.Refused, match="not valid"):
        verify.verify_checkpoint(lines, KEY._replace(public=identity))


FAULTY_VALUES = {
    "nothing": "",
    "wide integer": "cc01",
    "float 32": "ca3f800000",
    "negative NaN": "cbfff8000000000000",
    "surrogate": "a3eda080",
    "repeated key": "82a161c0a161c0",
    "bytes key": "81c40161c0",
    "list key": "8190c0",
    "timestamp": "d6ff00000000",
    "small big integer": "c71449" + str(2**64 - 1).encode().hex(),
    "padded big integer": "c71549" + f"0{2**64}".encode().hex(),
    "other extension": "c7144a" + str(2**64).encode().hex(),
    "too deep": "91" * 128 + "90",
    "far too deep": "91" * 5000 + "90",
}


@pytest.mark.parametrize("fault", FAULTY_VALUES)
def test_faulty_values(fault):
    with pytest.raises(verify.Refused):
        verify.open_disclosure(disclosure(slot=[bytes(16), bytes.fromhex(FAULTY_VALUES[fault])]))


@pytest.mark.parametrize(
    "fault",
    [
        {"version": True},
        {"nonce": bytes(15)},
        {"parents": bytes(31)},
        {"parents": bytes(64)},
        {"parents": b"\1" * 32 + bytes(32)},
        {"slot": [bytes(16), None]},
        {"slot": [bytes(32), b"\xc0"]},
        {"header": HEADER[:7]},
        {"version": 3},
        {"header": [*HEADER, "writer"]},
        *({"version": 3, "header": [*HEADER, writer]} for writer in (None, "", 1, "é" * 513)),
        {"version": 3, "header": [*HEADER, "writer", None]},
        {"header": [None, *HEADER[1:]]},
        {"header": ["é" * 513, *HEADER[1:]]},
        {"header": ["run", "", *HEADER[2:]]},
        {"header": [*HEADER[:6], 2**63, False]},
        {"header": [*HEADER[:7], 0]},
    ],
)
def test_faulty_disclosures(fault):
    with pytest.raises(verify.Refused):
        verify.open_disclosure(disclosure(**fault))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (json.loads("[" * 128 + "]" * 128), "[" * 128 + "]" * 128),
        (msgpack.ExtType(73, b"9" * 5000), "9" * 5000),
        ({"$é": 1}, '{"$\\u00e9":1}'),
        ({"$a": [b"\0"]}, '{"$$a":[{"$bytes":"AA=="}]}'),
    ],
    ids=["deepest", "long integer", "plain", "tagged"],
)
def test_payloads_in_json(value, expected):
    node = verify.open_disclosure(disclosure(slot=[bytes(16), msgpack.packb(value)]))
    assert verify.to_json(node["input"]) == expected


def test_the_earliest_time():
    node = verify.open_disclosure(disclosure(header=[*HEADER[:6], -(2**63), False]))
    assert node["time"] == "1677-09-21T00:12:43.145224192Z"


@pytest.mark.parametrize("size", range(1, 34))
def test_every_proof_in_a_small_tree(size):
    leaves = [verify.leaf_hash(bytes([index]) * 32) for index in range(size)]
    new = verify.Checkpoint(size, root(leaves))
    for index, leaf in enumerate(leaves):
        assert verify.root_from_path(leaf, index, size, inclusion_path(index, leaves)) == new.root
    for old_size in range(size + 1):
        old = verify.Checkpoint(old_size, root(leaves[:old_size]) if old_size else verify.EMPTY_ROOT)
        hashes = consistency_proof(old_size, leaves) if old_size else []
        verify.check_consistency(old, new, hashes)
        with pytest.raises(verify.Refused):
            verify.check_consistency(old._replace(root=bytes(32)), new, hashes)
        with pytest.raises(verify.Refused):
            verify.check_consistency(old, new, [old.root, *hashes])


def fork(prefix, hashes, larger, smaller):
    prefix, *hashes = (b64encode(digest).decode() for digest in [prefix, *hashes])
    return ["stepseal fork v1", f"prefix {prefix}", *hashes, "", *larger, "", *smaller]


def test_the_fork_vector():
    assert accepted(VECTORS / "forked.proof") == {"forked": True, "smaller_size": 3, "size": 5}


@pytest.mark.parametrize("size", range(10))
def test_every_fork_of_a_small_tree(size):
    leaves = [verify.leaf_hash(bytes([index]) * 32) for index in range(size)]
    larger = signed("more", size=size, root=root(leaves) if size else verify.EMPTY_ROOT)
    for old_size in range(size + 1):
        prefix = root(leaves[:old_size]) if old_size else verify.EMPTY_ROOT
        hashes = consistency_proof(old_size, leaves) if old_size else []
        honest, other = signed(size=old_size, root=prefix), signed(size=old_size, root=bytes(32))
        assert verify.verify_fork(fork(prefix, hashes, larger, other), KEY)["smaller_size"] == old_size
        with pytest.raises(verify.Refused, match="agree"):
            verify.verify_fork(fork(prefix, hashes, larger, honest), KEY)
        with pytest.raises(verify.Refused, match="root"):  # An honest log is not framed by a false prefix.
            verify.verify_fork(fork(bytes(32), hashes, larger, honest), KEY)
        with pytest.raises(verify.Refused, match="too many"):
            verify.verify_fork(fork(prefix, [prefix, *hashes], larger, other), KEY)


LEFT, RIGHT = signed(size=1, root=bytes(32)), signed(size=1, root=b"\1" * 32)
STRANGERS = signed(size=1, root=b"\1" * 32, signer=SigningKey(b"\1" * 32))
FORK = fork(bytes(32), [], LEFT, RIGHT)


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (fork(bytes(32), [], LEFT, STRANGERS), "not valid"),
        (fork(b"\1" * 32, [], STRANGERS, LEFT), "not valid"),
        (fork(bytes(31), [], LEFT, RIGHT), "32 bytes"),
        (fork(bytes(32), [], LEFT, ["", *RIGHT]), "missing"),
        (fork(bytes(32), [], LEFT, [*RIGHT, "", *RIGHT]), "signature line"),
        ([FORK[0], FORK[1].removeprefix("prefix "), *FORK[2:]], "prefix line"),
        (["stepseal fork v2", *FORK[1:]], "version"),
        *((FORK[:end], "missing|no signature") for end in range(1, len(FORK))),
    ],
)
def test_faulty_forks(lines, reason):
    with pytest.raises(verify.Refused, match=reason):
        verify.verify_fork(lines, KEY)
