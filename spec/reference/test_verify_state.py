"""Check state proofs, bundles and the state against the vectors, and against faults of our own signing."""

import json
import subprocess
import sys
from base64 import b64decode, b64encode
from pathlib import Path

import msgpack
import pytest

import build_state
import verify
import verify_policy
import verify_state
import verify_times
from test_verify import inclusion_path, root
from test_verify_policy import LOG, NEXT_LOG, A
from verify_state import BUNDLE_START, PAGE, RUN, TAG

VECTORS = Path(__file__).resolve().parent.parent / "vectors"
STATE = VECTORS / "state"
VKEY = (STATE / "key.vkey").read_text().strip()
KEY, OUR_KEY = verify.parse_key(VKEY), verify.parse_key(LOG.vkey)
EXPORT = [json.loads(line) for line in (STATE / "export.jsonl").read_bytes().splitlines()]
LOG_ID = bytes.fromhex("e3d5003ead1a936380020220637f7b8e")
SNAPSHOTS = f"stepseal.{LOG_ID.hex()}/snapshot"
GOOD = sorted(file.name for pattern in ("*.proof", "*.bundle") for file in STATE.glob(pattern))
REASONS = {
    "cause-missing.bundle": "outside the bundle",
    "foreign-snapshot.bundle": "snapshot's log id",
    "last-dropped.bundle": "not the claim's value",
    "no-cause.bundle": "no cause",
    "no-descent.bundle": "hops do not lead",
    "no-voucher.proof": "snapshot's log id",
    "node-added.bundle": "not the claim's value",
    "other-name.proof": "snapshot's root",
    "other-value.proof": "snapshot's root",
    "trailing-byte.bundle": "not one MessagePack value",
    "two-claims.bundle": "both a claim and hops",
    "value-dropped.proof": "snapshot's root",
}


def run(module, *arguments):
    command = [sys.executable, module.__file__, *arguments]
    return subprocess.run(command, capture_output=True, encoding="ascii", check=False)


def read(name):
    return verify_state.read_file(STATE / name)


def check(name):
    return verify_state.verify_state(read(name), KEY)


def with_policy(evidence, policy):
    return verify_policy.verify_with_policy(evidence, [], verify_policy.parse_policy(policy.encode()))


def encoded(value):
    return b64encode(msgpack.packb(value)).decode()


def edited(name, path, change):
    """Return a vector in which the item at this path, within its claim line or its array, is changed."""
    evidence = read(name)
    is_bundle = isinstance(evidence, bytes)
    stored = evidence.removeprefix(BUNDLE_START) if is_bundle else b64decode(evidence[1].split()[1])
    holder = items = msgpack.unpackb(stored)
    for step in path[:-1]:
        holder = holder[step]
    holder[path[-1]] = change(holder[path[-1]]) if callable(change) else change
    if is_bundle:
        return BUNDLE_START + msgpack.packb(items)
    return [evidence[0], f"claim {encoded(items)}", *evidence[2:]]


def claim_in(state, name):
    key, digests = verify_state.entry_key(LOG_ID, *name), build_state.digests_of(state, LOG_ID)
    siblings = []
    while len(digests) > 1:
        depth = len(siblings)
        halves, side = build_state.halves(digests, depth), verify_state.bit(key, depth)
        siblings.append(build_state.root_of(halves[1 - side], depth + 1) if halves[1 - side] else None)
        digests = halves[side]
    other = b"".join(*digests.items()) if digests and name not in state else None
    epoch = bytes(32) + LOG.secret.sign(b"\0stepseal 1 epoch" + LOG_ID + bytes(32)).signature
    return [*name, state.get(name), other, siblings, epoch]


class Log:
    """A log that signs whatever it is given."""

    def __init__(self, *runs):
        self.disclosures, self.nodes = [], []
        for name in runs:
            self.add(name)

    def add(self, run, kind="step", name=None, parents=()):
        header, index = msgpack.packb([run, None, kind, name, None, None, None, False]), len(self.nodes)
        joined = b"".join(sorted(verify_state.id_of(self.nodes[parent]) for parent in parents))
        self.disclosures.append([1, header, joined, index.to_bytes(16), [None] * 3])
        self.nodes.append({"index": index} | verify.open_disclosure(msgpack.packb(self.disclosures[-1])))
        return self

    def state(self):
        return build_state.state_of(self.nodes, LOG_ID)

    def snapshot(self, state, size=None, run=SNAPSHOTS, kind="stepseal.snapshot"):
        state_root = b64encode(build_state.root_of(build_state.digests_of(state, LOG_ID))).decode()
        return self.add(run, kind, f"{len(self.nodes) if size is None else size} {state_root}")

    def leaves(self):
        return [verify.leaf_hash(verify_state.id_of(node)) for node in self.nodes]

    def note(self, signer, witnesses):
        body = ["log", str(len(self.nodes)), b64encode(root(self.leaves())).decode()]
        return [*signer.note(body), *(witness.cosign(body) for witness in witnesses)]

    def proof(self, claim, signer=LOG, witnesses=()):
        index = len(self.nodes) - 1
        path = [b64encode(digest).decode() for digest in inclusion_path(index, self.leaves())]
        start = ["stepseal state v1", f"claim {encoded([claim, None])}", "c2sp.org/tlog-proof@v1"]
        extra = f"extra {encoded(self.disclosures[-1])}"
        return [*start, extra, f"index {index}", *path, "", *self.note(signer, witnesses)]

    def bundle(self, claim=None, hops=None, signer=LOG, witnesses=()):
        """It holds every node, and so no hashes."""
        nodes = [[0, header, [], *rest] for _, header, *rest in self.disclosures]
        note = "\n".join([*self.note(signer, witnesses), ""])
        return BUNDLE_START + msgpack.packb([note, claim, hops, nodes, b"", []])


def test_the_exports_state_is_that_of_its_snapshot():
    checkpoint = verify.verify_checkpoint(verify_state.checkpoint_of(read("run.proof")), KEY)
    assert checkpoint == (len(EXPORT), verify_state.tree_root(list(map(verify_state.id_of, EXPORT))))
    names = {(RUN, 0, "r0"), (RUN, 0, "r1"), (RUN, 0, "r2"), (TAG, 0, "best"), (PAGE, 0, "a.md")}
    assert set(build_state.state_of(EXPORT[:18], LOG_ID)) == names
    assert build_state.check_snapshots(EXPORT, LOG_ID) == [18]


@pytest.mark.parametrize(
    ("index", "change"), [(0, {"run": "r1"}), (13, {"parents": ["00" * 32]}), (17, {"kind": "page"})]
)
def test_a_changed_export_has_another_state(index, change):
    nodes = [node | change if node["index"] == index else node for node in EXPORT]
    with pytest.raises(verify.Refused, match="not that of the state"):
        build_state.check_snapshots(nodes, LOG_ID)


def test_sources_keep_runs_apart():
    record = (f"stepseal.{LOG_ID.hex()}/source/a", "stepseal.adoption", "1")
    log = Log("r").add(*record).add("r").add("r").add(*record).add("r")
    assert log.state() == {
        (RUN, 0, "r"): verify_state.run_value([log.nodes[0], log.nodes[3]]),
        (RUN, 2, "r"): verify_state.run_value([log.nodes[2], log.nodes[5]]),
    }


def test_snapshots_may_not_go_back_or_be_adopted():
    with pytest.raises(verify.Refused, match="less than the one before"):
        build_state.check_snapshots(Log().snapshot({}).snapshot({}).snapshot({}, 0).nodes, LOG_ID)
    log = Log().add(f"stepseal.{LOG_ID.hex()}/source/a", "stepseal.adoption", "1").snapshot({})
    with pytest.raises(verify.Refused, match="adopted"):
        build_state.check_snapshots(log.nodes, LOG_ID)


@pytest.mark.parametrize("name", GOOD)
def test_vectors_pass_with_a_key_and_with_a_policy(tmp_path, name):
    result = run(verify_state, STATE / name, "--key", STATE / "key.vkey")
    assert (result.returncode, result.stderr, json.loads(result.stdout)) == (0, "", check(name))
    (policy := tmp_path / "policy").write_text(f"log {LOG.vkey}\nlog {VKEY}\nquorum none")
    result = run(verify_policy, STATE / name, "--policy", policy)
    assert json.loads(result.stdout) == check(name) | {"cosigned": {}}
    assert run(verify_policy, STATE / name, "--policy", policy, "--since", policy).returncode == 2


@pytest.mark.parametrize("sort", ["run", "tag", "page"])
def test_state_proofs_agree_with_the_export(sort):
    found, absent = check(f"{sort}.proof"), check(f"no-{sort}.proof")
    state, number = build_state.state_of(EXPORT[:18], LOG_ID), ["run", "tag", "page"].index(sort)
    value = state[number, 0, found["name"]]
    assert found["value"] == ({"nodes": 4, "root": value[8:].hex()} if sort == "run" else value.hex())
    assert found["snapshot"] == {"index": 18, "size": 18, "called": "audit"}
    assert (absent["sort"], absent["value"]) == (sort, None)
    assert (number, 0, absent["name"]) not in state


@pytest.mark.parametrize("kind", ["run", "descent", "causes"])
def test_bundles_agree_with_the_export(kind):
    result = check(f"{kind}.bundle")
    assert result["proves"] == kind
    for node in result["nodes"]:
        assert all(EXPORT[node["index"]][name] == node[name] for name in node.keys() - {"withheld"})


@pytest.mark.parametrize("name", sorted({*REASONS, *(file.name for file in STATE.glob("refused/*"))}))
def test_refused_vectors(name):
    result = run(verify_state, STATE / "refused" / name, "--key", VKEY)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert REASONS.get(name, "refused: ") in result.stderr
    with pytest.raises(verify.Refused, match=REASONS.get(name)):
        with_policy(read(f"refused/{name}"), f"log {VKEY}\nquorum none")


def test_a_verdict_starts_with_the_uncovered_nodes():
    verdict = {"size": 9, "snapshot": {"size": 8}}
    assert verify_state.with_uncovered(verdict) == verdict
    assert next(iter(verify_state.with_uncovered(verdict | {"size": 11}).items())) == ("uncovered", 2)


@pytest.mark.parametrize("kind", ["run", "descent", "causes"])
def test_any_changed_byte_or_cut_of_a_bundle_is_refused(kind):
    data = read(f"{kind}.bundle")
    trust = verify_times.Trust(verify_policy.Policy(logs=[KEY], quorum="none"), [])
    for at in range(len(data)):
        for damaged in data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :], data[:at]:
            with pytest.raises(verify.Refused):
                verify_times.verify_with_times(damaged, [], trust)


@pytest.mark.parametrize(
    ("name", "path", "change", "reason"),
    [
        ("tag.proof", [0, 0], True, "sort"),
        ("tag.proof", [0, 0], 3, "sort"),
        ("tag.proof", [0, 0], PAGE, "snapshot's root"),
        ("tag.proof", [0, 1], 1, "malformed source"),
        ("run.proof", [0, 1], 1, "snapshot's root"),
        ("run.proof", [0, 1], -1, "malformed source"),
        ("run.proof", [0, 2], "é" * 513, "1,024"),
        ("run.proof", [0, 3], bytes(32), "malformed value"),
        ("run.proof", [0, 4], bytes(64), "both a value"),
        ("run.proof", [0, 5], [None] * 257, "256 siblings"),
        ("run.proof", [0, 5], [b""], "malformed sibling"),
        ("no-run.proof", [0, 5], lambda siblings: [*siblings, None], "off the path|snapshot's root"),
        ("page.proof", [1, 0], 17, "too many|does not lead"),
        ("page.proof", [1, 0], 19, "outside the tree"),
        ("page.proof", [1, 2], lambda path: path + b"\0", "32 bytes each"),
        ("no-page.proof", [1], msgpack.unpackb(b64decode(read("page.proof")[1][6:]))[1], "claim's value"),
        ("run.bundle", [0], lambda note: note + "\n", "not exact"),
        ("run.bundle", [1], None, "outside the bundle|no cause"),
        ("run.bundle", [3], [], "malformed bundle"),
        ("run.bundle", [3, -1, 0], 2**64 - 1, "outside the tree"),
        ("run.bundle", [4], lambda hashes: hashes[:-32], "too few"),
        ("run.bundle", [4], lambda hashes: hashes + bytes(32), "too many"),
        ("causes.bundle", [3, 0, 2], [1], "not an earlier node"),
        ("causes.bundle", [3, -1, 2], [0], "not an earlier node"),
        ("causes.bundle", [3, -1, 2], [1, 1], "strictly ascending"),
        ("causes.bundle", [2], [], "two nodes"),
        ("descent.bundle", [2], [], "hops do not lead"),
        ("descent.bundle", [2, 0, 1], bytes(64), "strictly ascending"),
    ],
)
def test_edited_vectors(name, path, change, reason):
    with pytest.raises(verify.Refused, match=reason):
        verify_state.verify_state(edited(name, path, change), KEY)


@pytest.mark.parametrize("count", [0, 1, 2, 40])
def test_every_path_through_a_state(count):
    log = Log(*map(str, range(count)))
    log.snapshot(state := log.state())
    for number in range(80):
        proof = log.proof(claim_in(state, (RUN, 0, str(number))))
        assert (verify_state.verify_state(proof, OUR_KEY)["value"] is None) == (number >= count)


def test_an_entry_cannot_prove_its_own_absence():
    log = Log("r")
    log.snapshot(state := log.state())
    claim = claim_in(state, (RUN, 0, "r"))
    claim[3:5] = None, b"".join(*build_state.digests_of(state, LOG_ID).items())
    with pytest.raises(verify.Refused, match="own key"):
        verify_state.verify_state(log.proof(claim), OUR_KEY)


def test_the_other_entry_must_lie_on_the_path():
    key = verify_state.entry_key(LOG_ID, RUN, 0, "r")
    claim = verify_state.Claim(RUN, 0, "r", None, bytes([key[0] ^ 64]) + bytes(63), [bytes(32)], b"")
    verify_state.root_from_claim(claim, LOG_ID)
    with pytest.raises(verify.Refused, match="off the path"):
        verify_state.root_from_claim(claim._replace(siblings=[bytes(32)] * 2), LOG_ID)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"size": 2}, "above its index"),
        ({"size": "01"}, "malformed name"),
        ({"kind": "step"}, "not a snapshot"),
        ({"run": SNAPSHOTS + "/more"}, "malformed run"),
        ({"run": f"stepseal.{'00' * 16}/snapshot"}, "snapshot's log id"),
        ({"size": 0}, "not below the snapshot's size"),
    ],
)
def test_signed_faults_in_a_snapshot(fault, reason):
    log = Log("r")
    log.snapshot(state := log.state(), **fault)
    with pytest.raises(verify.Refused, match=reason):
        verify_state.verify_state(log.bundle(claim_in(state, (RUN, 0, "r"))), OUR_KEY)


def test_a_run_bundle_holds_only_its_run():
    log = Log("other")
    state = {(RUN, 0, "r"): verify_state.run_value(log.nodes), (TAG, 0, "r"): bytes(32)}
    log.snapshot(state)
    for sort, reason in (RUN, "another run"), (TAG, "not of a run"):
        with pytest.raises(verify.Refused, match=reason):
            verify_state.verify_state(log.bundle(claim_in(state, (sort, 0, "r"))), OUR_KEY)
    with pytest.raises(verify.Refused, match="not the claim's value"):
        verify_state.verify_state(Log().snapshot({}).bundle(claim_in({}, (RUN, 0, "r"))), OUR_KEY)


def test_hops():
    log = Log("r").add("r", parents=[0])
    assert verify_state.verify_state(log.bundle(hops=[]), OUR_KEY)["hops"] == 0
    first = verify_state.id_of(log.nodes[0])
    for hop, reason in ([b"", b""], "malformed hop"), ([bytes(32), first], "repeated"):
        with pytest.raises(verify.Refused, match=reason):
            verify_state.verify_state(log.bundle(hops=[hop]), OUR_KEY)


@pytest.mark.parametrize("form", [Log.proof, Log.bundle])
def test_a_policy_needs_its_quorum_and_one_key_for_checkpoint_and_epoch(form):
    policy = f"log {LOG.vkey}\nlog {NEXT_LOG.vkey}\nwitness a {A.vkey}\nquorum a"
    log = Log("r")
    log.snapshot(state := log.state())
    claim = claim_in(state, (RUN, 0, "r"))
    assert with_policy(form(log, claim, witnesses=[A]), policy)["cosigned"] == {"a": 1}
    with pytest.raises(verify.Refused, match="do not meet"):
        with_policy(form(log, claim), policy)
    with pytest.raises(verify.Refused, match="snapshot's log id"):
        with_policy(form(log, claim, signer=NEXT_LOG, witnesses=[A]), policy)


def test_each_verifier_refuses_the_others_texts():
    assert "verify_state.py" in run(verify, STATE / "run.proof", "--key", VKEY).stderr
    assert "neither" in run(verify_state, VECTORS / "new.checkpoint", "--key", VKEY).stderr
    with pytest.raises(verify.Refused, match="missing"):
        verify_state.verify_state(["stepseal state v1"], KEY)


def test_a_claim_cannot_tell_that_its_snapshot_is_adopted():
    """No hash covers a node's source, so only a check of the whole log finds this."""
    log = Log("r").add(f"stepseal.{LOG_ID.hex()}/source/a", "stepseal.adoption", "1").snapshot({})
    assert verify_state.verify_state(log.proof(claim_in({}, (RUN, 0, "r"))), OUR_KEY)["value"] is None
    with pytest.raises(verify.Refused, match="adopted"):
        build_state.check_snapshots(log.nodes, LOG_ID)
