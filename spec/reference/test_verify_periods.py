"""Check bundles of a period against the vectors, and against changes that the vectors lack."""

import json
from datetime import datetime
from hashlib import sha256

import msgpack
import pytest
from nacl.signing import SigningKey

import verify
import verify_periods
from test_verify_times import (
    EXPORT,
    IDES,
    MARCH,
    PERIODS,
    RESPONSE,
    ROOTS,
    SECOND,
    STAMPED,
    VKEY,
    WITNESS,
    assert_exported,
    trust,
)

TOKEN = "ea783614ea2b"
REASONS = {
    "added-node.bundle": "node is in no epoch",
    "changed-header.bundle": "root of its epoch",
    "changed-payload.bundle": "root of its epoch",
    "changed-sealing-time.bundle": "epoch's signature",
    "changed-token.bundle": "path does not lead",
    "dropped-first.bundle": "epoch comes before the nodes",
    "dropped-last.bundle": "epoch comes before the nodes",
    "ends-soon.bundle": "closing epoch is not after",
    "no-end.bundle": "has no end",
    "starts-late.bundle": "not before the period",
}


def at(text):
    return int(datetime.fromisoformat(f"2026-{text}+00:00").timestamp()) * SECOND


def read(name):
    return (PERIODS / f"{name}.bundle").read_bytes()


def check(*bundles, rules="quorum none", roots=(), old_lines=None):
    stored = [read(bundle) if isinstance(bundle, str) else bundle for bundle in bundles]
    return verify_periods.verify_periods(stored, trust(rules, roots), old_lines)


def march(change=lambda values: values, **fields):
    """Return March's bundle with other values after the head, or other fields in it."""
    head, *values = verify_periods.read_values(read("march"))
    head = verify_periods.Head(*head)._replace(**fields)
    return verify_periods.PERIOD_START + b"".join(map(msgpack.packb, [head, *change(values), None]))


@pytest.mark.parametrize(
    ("names", "first", "end", "start", "stop"),
    [
        (["february"], 0, 3, at("01-01T00:00"), at("03-01T00:00") - 1),
        (["march"], 3, 10, at("03-01T00:00"), at("04-01T00:00") - 1),
        (["erased"], 3, 10, at("03-01T00:00"), at("04-01T00:00") - 1),
        (["april"], 10, 11, at("04-01T00:00"), at("04-01T00:00:01")),
        (["april", "february", "erased"], 0, 11, at("01-01T00:00"), at("04-01T00:00:01")),
    ],
)
def test_vectors_alone_and_joined(names, first, end, start, stop):
    verdict = check(*names)
    assert [verdict[name] for name in ("first", "end", "from", "to")] == [first, end, start, stop]
    assert (verdict["unfinished"], verdict["uncovered"], verdict["stray_epochs"]) == ("april" in names, 0, 0)
    assert [node["index"] for node in verdict["nodes"]] == list(range(first, end))
    assert all(start <= node["sealed"] <= stop for node in verdict["nodes"])
    assert_exported(verdict["nodes"])


@pytest.mark.parametrize("name", sorted({*REASONS, *(f.name for f in PERIODS.glob("refused/*.bundle"))}))
def test_refused_vectors(name):
    with pytest.raises(verify.Refused, match=REASONS.get(name)):
        check((PERIODS / "refused" / name).read_bytes(), roots=ROOTS)


@pytest.mark.parametrize(
    ("names", "reason"), [(["february", "april"], "gap"), (["march", "erased"], "overlap")]
)
def test_periods_that_do_not_join(names, reason):
    with pytest.raises(verify.Refused, match=reason):
        check(*names)


def test_the_times_of_each_node():
    nodes = check("march", rules=f"{WITNESS}\nquorum none", roots=ROOTS)["nodes"]
    sealed = [at("03-01T00:00:01"), IDES, at("03-31T23:59:01")]
    assert [node["sealed"] for node in nodes] == [*sorted(sealed * 2), at("03-31T23:59:03")]
    assert IDES <= nodes[0]["outside"] < STAMPED
    assert [node["outside"] for node in nodes] == [nodes[0]["outside"]] * 4 + [STAMPED] * 3
    with pytest.raises(verify.Refused, match="do not meet"):
        check("march", rules=f"{WITNESS}\nquorum a")
    with pytest.raises(verify.Refused, match="no timestamp covers"):
        check("april", roots=ROOTS)


def test_a_timestamp_among_the_values_dates_the_nodes_after_it():
    note = next(verify_periods.read_values(read("march")))[0].partition("— stepseal/times")[0]
    bundle = march(lambda values: [*values[:-2], [MARCH.decode(), RESPONSE], *values[-2:]], note=note)
    assert [node["outside"] for node in check(bundle, roots=ROOTS)["nodes"]] == [None] * 6 + [STAMPED]


def test_tokens_and_erasures():
    verdict = check("erased")
    desk = {"created": 0, "name": "desk", "roles": ["append"], "agents": ["refund"], "revoked": 9}
    assert verdict["tokens"] == {TOKEN: desk}
    assert [node["index"] for node in verdict["nodes"] if node.get("token") == TOKEN] == [3, 5, 7]
    assert any("erased" in node for node in verdict["nodes"])
    assert not any("erased" in node for node in check("march")["nodes"])
    assert not any("token" in node for node in check(march(lambda values: values[1:]))["nodes"])


def test_an_old_checkpoint():
    assert check("february", "march", old_lines=verify.split_lines(MARCH))
    with pytest.raises(verify.Refused, match="outside the period"):
        check("february", old_lines=verify.split_lines(MARCH))


def test_a_period_without_its_closing_epoch_is_unfinished():
    verdict = check(march(lambda values: values[:-1]))
    assert (verdict["unfinished"], verdict["uncovered"], verdict["to"]) == (True, 1, at("03-31T23:59:03"))


def test_an_epoch_outside_the_period_is_counted():
    assert check(march(from_time=at("03-02T00:00")))["stray_epochs"] == 1


def test_a_closing_epoch_by_a_stranger_is_refused():
    head, *values = verify_periods.read_values(read("march"))
    signer, previous = SigningKey(bytes(32)), next(v for v in values[-2::-1] if isinstance(v, bytes))
    unsigned = values[-1][:76] + bytes(signer.verify_key) + bytes(64)
    digest = sha256(head[5] + previous[4:] + unsigned).digest()
    closing = unsigned + signer.sign(b"\0stepseal 1 epoch" + head[1] + digest).signature
    with pytest.raises(verify.Refused, match="no trusted key"):
        check(march(lambda values: [*values[:-1], closing]))


@pytest.mark.parametrize(
    ("bundle", "reason"),
    [
        (march() + b"\xc0", "bytes follow"),
        (march()[:-2], "cut short"),
        (march(log_id=bytes(16)), "voucher"),
        (march(frontier=bytes(32)), "too few or too many"),
        (march(frontier=bytes(64)), "does not give the root"),
        (march(to_time=0), "FROM is above TO"),
        (march(to_time=None), "closing epoch"),
        (march(from_time=True), "malformed FROM"),
        (march(hashes=b""), "too few"),
        (march(lambda values: values[:-1], end=11), "do not stop at END"),
        (march(lambda values: [*values, values[-1]]), "follows the closing"),
        (march(lambda values: [*values, b""]), "no known type"),
        (march(lambda values: [*values, values[2]]), "anchor's size"),
        (march(lambda values: [values[2]] * 16 + values), "over 16"),
        (march(lambda values: [[MARCH.decode().replace("\n10\n", "\n9\n"), None], *values]), "of an anchor"),
        (march(lambda values: [*values[:3], [1, *values[3][1:]], *values[4:]]), "passes over"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_faulty_bundles(bundle, reason):
    with pytest.raises(verify.Refused, match=reason):
        check(bundle)


@pytest.mark.parametrize("count", [0, 3, 9])
def test_a_sample_has_the_lowest_hashes_in_the_order_of_the_log(capsys, count):
    options = ["--key", VKEY, "--sample", str(count), "--seed", "dice"]
    assert verify_periods.main([str(PERIODS / "march.bundle"), *options]) == 0
    ranked = sorted(
        range(3, 9), key=lambda index: sha256(b"dice:" + EXPORT[index]["id"].encode()).hexdigest()
    )
    assert [node["index"] for node in json.loads(capsys.readouterr().out)["nodes"]] == sorted(ranked[:count])
