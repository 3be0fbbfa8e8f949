"""Check summaries, cold files of format 2, and proofs that carry erasure records."""

import json
from base64 import b64decode, b64encode

import msgpack
import pytest

import build_state
import verify
import verify_cold
import verify_privacy
import verify_state
from test_verify import inclusion_path, without
from test_verify_cold import changed
from test_verify_policy import LOG, NEXT_LOG
from test_verify_privacy import ERASED, FILES, KEYS, VECTORS, export, rebuilt, refusal
from test_verify_state import LOG_ID, OUR_KEY, Log, claim_in, encoded, run, with_policy
from verify import ERASURE, SUMMARY
from verify_state import BUNDLE_START, PAGE

SUMMARISED = VECTORS / "summarised"
KEY = verify.read_key(str(SUMMARISED / "key.vkey"))
EXPORT = export(SUMMARISED)
SUMMARISED_ID = bytes.fromhex("b8955078e2c8ea364d1c09298fa47e92")
COLD = (SUMMARISED / "summarised.cold").read_bytes()
MERGED = VECTORS / "merged"
MERGED_KEY = verify.read_key(str(MERGED / "key.vkey"))
MERGED_COLD = (MERGED / "archive/000000000000-000000000034.1.cold").read_bytes()
REASONS = {
    "mislabelled.cold": "not of the header's format",
    "summary.tlog-proof": "only a cold file may carry a summary",
}
FORMS = pytest.mark.parametrize("form", ["inclusion", "state", "bundle"])
CARRIERS = pytest.mark.parametrize("form", ["inclusion", "state"])


class ErasingLog(Log):
    """Node 0 is a page with its input revealed and the rest withheld, and node 1 is a snapshot."""

    def __init__(self):
        super().__init__()
        header = ["stepseal.page/a", None, "page", None, None, None, None, False]
        self.put(header, [[bytes(16), b"\1"], [bytes(32), None], [bytes(32), None]])
        self.claim = claim_in(self.state(), (PAGE, 0, "a"))
        self.snapshot(self.state())

    def put(self, header, slots):
        index = len(self.nodes)
        self.disclosures.append([1, msgpack.packb(header), b"", index.to_bytes(16), slots])
        self.nodes.append({"index": index} | verify.open_disclosure(msgpack.packb(self.disclosures[-1])))

    def path(self, index):
        return inclusion_path(index, self.leaves())

    def inclusion(self, index, extra, signer=LOG):
        start = ["c2sp.org/tlog-proof@v1", f"extra {encoded(extra)}", f"index {index}"]
        path = [b64encode(digest).decode() for digest in self.path(index)]
        return [*start, *path, "", *self.note(signer, ())]

    def record(self, name="output", within="0", kind=ERASURE, signer=LOG, carrying=None, log_id=LOG_ID):
        """Append a record, and return it as it is carried."""
        self.put(
            [f"stepseal.{log_id.hex()}/erasure", None, kind, name, None, within, None, False], [None] * 3
        )
        extra = self.disclosures[-1] if carrying is None else [2, self.disclosures[-1], carrying]
        proof = "\n".join([*self.inclusion(len(self.nodes) - 1, extra, signer), ""])
        return [proof, bytes(32) + signer.secret.sign(b"\0stepseal 1 epoch" + log_id + bytes(32)).signature]

    def state_proof(self, carried, disclosure):
        entry = disclosure and [0, disclosure, b"".join(self.path(0))]
        snapshot = self.inclusion(1, [2, self.disclosures[1], carried])
        return ["stepseal state v1", f"claim {encoded([self.claim, entry])}", *snapshot]

    def evidence(self, form, carried):
        if form == "inclusion":
            return self.inclusion(0, [2, self.disclosures[0], carried])
        if form == "state":
            return self.state_proof(carried, self.disclosures[0])
        _, header, _, nonce, slots = self.disclosures[0]
        note, nodes = "\n".join([*self.note(LOG, ()), ""]), [[0, header, [], b"", nonce, slots]]
        return BUNDLE_START + msgpack.packb([note, None, None, nodes, b"".join(self.path(0)), carried])

    def shown(self, form, carried):
        """Return the page as evidence of this form shows it, to a reader who trusts both keys."""
        policy = f"log {LOG.vkey}\nlog {NEXT_LOG.vkey}\nquorum none"
        result = with_policy(self.evidence(form, carried), policy)
        return result["nodes"][0] if form == "bundle" else result.get("node", result)


def check_cold(data):
    return verify_cold.verify_cold(data, KEY)


def test_the_proof_vector_reports_what_is_erased():
    file, key = ERASED / "erased.tlog-proof", ERASED / "key.vkey"
    expected = without(export(ERASED)[1], "remains") | {"size": 10}
    result = run(verify, file, "--key", key)
    assert (result.returncode, result.stderr, json.loads(result.stdout)) == (0, "", expected)
    policy = f"log {key.read_text().strip()}\nquorum none"
    assert with_policy(verify.read_lines(file), policy) == expected | {"cosigned": {}}


def test_the_state_proof_vector_reports_the_erased_page():
    result = run(verify_state, SUMMARISED / "erased-page.proof", "--key", SUMMARISED / "key.vkey")
    assert (result.returncode, result.stderr) == (0, "")
    assert json.loads(result.stdout)["node"] == without(EXPORT[36], "remains")
    assert build_state.check_snapshots(EXPORT, SUMMARISED_ID) == [37]


def test_the_cold_vector_gives_the_export_but_names_the_summary():
    by_summary = {"erased": {"output": EXPORT[70]["id"]}}
    expected = [node | by_summary if node["index"] in (*range(31), 36) else node for node in EXPORT[:38]]
    assert check_cold(COLD) == expected
    result = run(verify_cold, SUMMARISED / "summarised.cold", SUMMARISED / "key.vkey")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [f"{node['index']} {node['id']}" for node in expected]


@pytest.mark.parametrize("name", sorted({*REASONS, *(file.name for file in SUMMARISED.glob("refused/*"))}))
def test_refused_vectors(name):
    assert REASONS.get(name, "refused: ") in refusal(SUMMARISED, name)


@FORMS
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_withheld_payload_is_erased_by_the_first_record_to_cover_it(form, count):
    log = ErasingLog()
    node = log.shown(form, [log.record() for _ in range(count)][::-1])
    assert (node["erased"], node["withheld"]) == ({"output": log.nodes[2]["id"]}, ["meta"])


@FORMS
@pytest.mark.parametrize("record", [{"name": "input"}, {"within": "1"}], ids=["revealed", "other node"])
def test_nothing_else_follows_from_a_record(form, record):
    log = ErasingLog()
    node = log.shown(form, [log.record(**record)] * 2)
    assert (node["input"], node["withheld"], node.get("erased")) == (1, ["output", "meta"], None)


@CARRIERS
@pytest.mark.parametrize("count", [0, 4])
def test_only_a_proof_is_limited_to_one_to_three_records(form, count):
    log = ErasingLog()
    carried = [log.record() for _ in range(count)]
    assert log.shown("bundle", carried)["index"] == 0
    with pytest.raises(verify.Refused, match="one to three"):
        log.shown(form, carried)


@FORMS
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda log: log.record(kind=SUMMARY), "only a cold file"),
        (lambda log: log.record(kind="stepseal.hold"), "no erasure record"),
        (lambda log: log.record(within="3"), "too late"),
        (lambda log: log.record(carrying=[log.record()]), "carries records itself"),
        (lambda log: log.record(carrying=[]), "one to three"),
        (lambda log: log.record(signer=NEXT_LOG), "no signature by this key"),
        (lambda log: [log.record()[0], log.record(signer=NEXT_LOG)[1]], "voucher is not valid"),
        (lambda log: [log.record(log_id=bytes(16))[0], log.record()[1]], "voucher is not valid"),
        (lambda log: [log.record()[0].replace("index 3", "index 2"), bytes(96)], "does not lead"),
        (lambda log: [log.record()[0] + "\n", bytes(96)], "not exact"),
        (lambda log: [log.record()[0].encode(), bytes(96)], "malformed carried"),
        (lambda log: [log.record()[0], bytes(95)], "malformed carried"),
        (lambda log: [*log.record(), None], "malformed carried"),
    ],
)
def test_one_faulty_record_fails_the_file(form, make, reason):
    log = ErasingLog()
    carried = [log.record(), make(log)]
    with pytest.raises(verify.Refused, match=reason):
        log.shown(form, carried)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda five, carried: [4, five, carried], "newer than 3"),
        (lambda five, carried: [3, five, carried], "malformed disclosure"),
        (lambda five, carried: [2.0, five, carried], "version is not 1"),
        (lambda five, carried: [1, five, carried], "malformed disclosure"),
        (lambda five, carried: [2, five], "malformed disclosure"),
        (lambda five, carried: [2, five, None], "malformed disclosure"),
        (lambda five, carried: [2, five, carried, None], "malformed disclosure"),
        (lambda five, carried: [2, msgpack.packb(five), carried], "malformed disclosure"),
        (lambda five, carried: [2, [2, *five[1:]], carried], "version is not 1"),
        (lambda five, carried: [2, [2, five, carried], carried], "version is not 1"),
    ],
)
def test_faulty_disclosures_of_version_2(make, reason):
    log = ErasingLog()
    extra = make(log.disclosures[0], [log.record()])
    with pytest.raises(verify.Refused, match=reason):
        verify.verify_inclusion(log.inclusion(0, extra), OUR_KEY)


def test_only_the_snapshots_proof_carries_records():
    log = ErasingLog()
    carried = [log.record()]
    with pytest.raises(verify.Refused, match="version is not 1"):
        verify_state.verify_state(log.state_proof(carried, [2, log.disclosures[0], carried]), OUR_KEY)


def test_records_must_hold_though_a_state_proof_shows_no_node():
    log = ErasingLog()
    proof, voucher = log.record()
    assert "node" not in verify_state.verify_state(log.state_proof([[proof, voucher]], None), OUR_KEY)
    with pytest.raises(verify.Refused, match="voucher is not valid"):
        verify_state.verify_state(log.state_proof([[proof, changed(voucher, 0, 1)]], None), OUR_KEY)


def records_in(name):
    """Return the records that a proof among the vectors carries, as a cold file holds them."""
    extra = next(line for line in verify.read_lines(SUMMARISED / name) if line.startswith("extra "))
    return [(proof.encode(), voucher) for proof, voucher in msgpack.unpackb(b64decode(extra[6:]))[2]]


def nested(record):
    proof, voucher = record
    version, extra, *rest = proof.decode().split("\n")
    extra = encoded([2, msgpack.unpackb(b64decode(extra[6:])), [[proof.decode(), voucher]]])
    return "\n".join([version, f"extra {extra}", *rest]).encode(), voucher


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"header": 1}, "not of the header's format"),
        ({"extended": False}, "extended directory may carry a summary"),
        ({"header": 1, "extended": False}, "extended directory may carry a summary"),
        ({"generation": 3, "summed_to": 0}, "extended without need"),
        ({"change": lambda records: []}, "no carried record covers"),
        ({"change": lambda records: records[1:]}, "no carried record covers"),
        ({"change": lambda records: records[:2]}, "no carried record covers"),
        ({"change": lambda records: [records[0], *records]}, "carried twice"),
        ({"change": lambda records: [nested(records[0]), *records[1:]]}, "carries records itself"),
        ({"change": lambda records: [(records[0][0], bytes(96)), *records[1:]]}, "voucher is not valid"),
    ],
)
def test_faulty_cold_files_of_format_2(fault, reason):
    assert rebuilt(COLD) == COLD
    with pytest.raises(verify.Refused, match=reason):
        check_cold(rebuilt(COLD, **fault))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"header": 2}, "not of the header's format"),
        ({"extended": True, "summed_to": 1}, "not of the header's format"),
        ({"header": 2, "extended": True}, "extended without need"),
    ],
)
def test_a_file_of_format_1_cannot_pass_for_format_2(fault, reason):
    with pytest.raises(verify.Refused, match=reason):
        verify_cold.verify_cold(rebuilt(FILES[ERASED].read_bytes(), **fault), KEYS[ERASED])


@pytest.mark.parametrize("need", [{"generation": 1}, {"generation": 3}, {"summed_to": 1}, {"distances": [6]}])
def test_any_one_need_extends_a_directory(need):
    data = FILES[ERASED].read_bytes()
    extended = rebuilt(data, header=2, extended=True, **need)
    assert verify_cold.verify_cold(extended, KEYS[ERASED]) == verify_cold.verify_cold(data, KEYS[ERASED])


@pytest.mark.parametrize(
    "change",
    [{"generation": 0}, {"generation": 1000}, {"summed_to": 0}, {"summed_to": 1000}, {"distances": [1, 36]}],
)
def test_a_file_alone_does_not_prove_the_numbers_of_an_extended_directory(change):
    assert check_cold(rebuilt(COLD, **change)) == check_cold(COLD)


def test_a_payload_is_erased_by_the_first_in_the_log_of_what_is_carried():
    expected = check_cold(COLD)
    assert check_cold(rebuilt(COLD, lambda records: records[::-1])) == expected
    expected[36] = EXPORT[36]
    assert check_cold(rebuilt(COLD, lambda records: records + records_in("erased-page.proof"))) == expected


def test_the_merged_vector_gives_the_export_and_its_joins():
    cold = verify_cold.open_cold(MERGED_COLD, MERGED_KEY)
    assert (cold.nodes, cold.joins) == (export(MERGED)[:34], [3, 6, 9, *range(13, 34, 3)])
    assert "not of the header's format" in refusal(MERGED, "mislabelled.cold")


@pytest.mark.parametrize(
    ("distances", "reason"),
    [
        ([], "without need"),
        ([0], "is 0"),
        ([3, 0], "is 0"),
        ([34], "below the end"),
        ([3, 31], "below the end"),
    ],
)
def test_faulty_joins(distances, reason):
    assert rebuilt(MERGED_COLD) == MERGED_COLD
    with pytest.raises(verify.Refused, match=reason):
        verify_cold.verify_cold(rebuilt(MERGED_COLD, distances=distances), MERGED_KEY)


def test_a_newer_cold_file_is_refused():
    with pytest.raises(verify.Refused, match="format 1 or 2"):
        check_cold(COLD.replace(b"stepseal cold 2", b"stepseal cold 3"))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"log_id": bytes(16)}, "another log"),
        ({"ranges": [(38, 38)]}, "touches no node"),
        ({"ranges": [(0, 36)]}, "still there"),
        ({"ranges": [(0, 30)]}, "no carried record covers"),
    ],
)
def test_a_summary_must_fit_the_file_as_a_record_does(monkeypatch, fault, reason):
    open_carried = verify.open_carried

    def with_another_summary(*arguments):
        record = open_carried(*arguments)
        return record._replace(**fault) if record.is_summary else record

    monkeypatch.setattr(verify, "open_carried", with_another_summary)
    with pytest.raises(verify.Refused, match=reason):
        check_cold(COLD)


def test_the_exports_summary_restates_its_records_and_is_not_counted_in_the_generation():
    assert verify_privacy.check_summaries(EXPORT, SUMMARISED_ID) == [70]
    records = verify_privacy.own_records(EXPORT, SUMMARISED_ID)
    assert verify_cold.open_cold(COLD, KEY).generation == len(records) - 1


@pytest.mark.parametrize(
    ("index", "change"),
    [
        (70, {"within": "0-30,35-36"}),
        (70, {"within": "0-31,36"}),  # Only a later record covers node 31.
        (70, {"name": "output,meta"}),
        (38, {"kind": SUMMARY}),
        (38, {"kind": "stepseal.hold"}),
        (38, {"source": "other"}),
        (38, {"run": f"stepseal.{LOG_ID.hex()}/erasure"}),
    ],
)
def test_a_summary_erases_nothing(index, change):
    nodes = [node | change if node["index"] == index else node for node in EXPORT]
    with pytest.raises(verify.Refused, match="no earlier erasure record"):
        verify_privacy.check_summaries(nodes, SUMMARISED_ID)
