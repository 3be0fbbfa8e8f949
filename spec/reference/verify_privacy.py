"""Erasure records, covers and sealed bytes, as privacy.md defines them, for cold files and bundles."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgpack  # type: ignore[import-untyped]
from blake3 import blake3
from nacl.bindings import crypto_aead_aes256gcm_decrypt
from nacl.exceptions import CryptoError

import verify
from verify import PAYLOADS, Key, Refused, require

Node = dict[str, Any]  # In the JSON form of node.md.
Slots = list[Any]  # The three payloads, as item 4 of a disclosure.

NEVER, SALTED, ERASED, SEALED = range(4)  # A payload's two bits, in remnants or in a cover.
COVER_BYTES = 113


class Record(NamedTuple):
    position: int
    id: str
    log_id: bytes
    payloads: list[str]
    ranges: list[tuple[int, int]]  # Each has its first and its last node.

    def touches(self, first: int, end: int) -> bool:
        return any(low < end and first <= high for low, high in self.ranges)


def parse_record(node: Node) -> Record:
    require(node["kind"] == "stepseal.erasure" and not node["parents"], "the node is no erasure record")
    (log_id,) = verify.fields(r"stepseal\.([0-9a-f]{32})/erasure", node["run"], "run of an erasure record")
    payloads, ranges = node.get("name", "").split(","), []
    require(set(payloads) <= set(PAYLOADS), "malformed payloads of an erasure record")
    for part in node.get("within", "").split(","):
        low, high = verify.fields(f"{verify.DECIMAL}(?:-{verify.DECIMAL})?", part, "range of nodes")
        ranges.append((int(low), int(high or low)))
    require(all(low <= high < node["index"] for low, high in ranges), "a range is backwards or too late")
    return Record(node["index"], node["id"], bytes.fromhex(log_id), payloads, ranges)


def open_carried(proof: bytes, voucher: bytes, keys: list[Key]) -> Record:
    """The keys are trusted and have the file's origin. The same one must sign the proof and the voucher."""
    lines, refusal = verify.exact_lines(proof, "carried proof"), Refused("no key is trusted")
    for key in keys:
        try:
            record = parse_record(verify.verify_inclusion(lines, key))
            message = b"\0stepseal 1 epoch" + record.log_id + voucher[:32]
            verify.check_signed_bytes(key, message, voucher[32:], "a carried record's voucher")
        except Refused as error:
            refusal = error
        else:
            return record
    raise refusal


def covered(index: int, records: Iterable[Record]) -> dict[str, str]:
    """For each payload that is covered, return the id of the first record in the log to cover it."""
    touching = sorted((record for record in records if record.touches(index, index + 1)), reverse=True)
    return {name: record.id for record in touching for name in record.payloads}


def report_erased(node: Node, by: dict[str, str]) -> None:
    withheld = node.pop("withheld", [])
    if erased := {name: by[name] for name in withheld if name in by}:
        node["erased"] = erased
    if others := [name for name in withheld if name not in by]:
        node["withheld"] = others


def check_erased(node: Node, cover: bytes, records: list[Record]) -> None:
    """Unlike a bundle, a cold file lacks exactly the payloads that its records cover."""
    by = covered(node["index"], records)
    for name, state in zip(PAYLOADS, states_of(cover[16]), strict=True):
        require(state != ERASED or name in by, "no carried record covers an erased payload")
        require(state != SEALED or name not in by, "a payload that a record covers is still there")
    report_erased(node, by)


def states_of(byte: int) -> list[int]:
    require(byte < 64, "the top two bits of the payloads' states are not 0")
    return [byte >> shift & 3 for shift in (0, 2, 4)]


def cover_of(nonce: bytes, slots: Slots) -> bytes:
    states, commitments = 0, b""
    for shift, slot in zip((0, 2, 4), slots, strict=True):
        if slot is None:
            state, commitment = NEVER, bytes(32)
        elif slot[1] is None:
            state, commitment = ERASED, slot[0]
        else:
            state, commitment = SEALED, verify.commitment(*slot)
        states, commitments = states | state << shift, commitments + commitment
    return nonce + bytes([states]) + commitments


def open_cover(header: bytes, parents: bytes, cover: bytes) -> Node:
    """A cover has the same form and id as a disclosure that withholds everything."""
    slots: Slots = []
    for state, at in zip(states_of(cover[16]), (17, 49, 81), strict=True):
        commitment = cover[at : at + 32]
        require(state != SALTED and (state != NEVER or not any(commitment)), "malformed cover")
        slots.append(None if state == NEVER else [commitment, None])
    return verify.open_disclosure(msgpack.packb([1, header, parents, cover[:16], slots]))


def read_secret(path: str) -> bytes:
    text = "\n".join(verify.read_lines(path))
    return bytes.fromhex(verify.fields(r"PAYLOAD\+SECRET\+([0-9a-f]{64})", text, "secret")[0])


def check_of(secret: bytes) -> bytes:
    return blake3(b"stepseal 1 check", key=secret).digest(16)


def unseal(secret: bytes, sealed: bytes) -> bytes:
    require(len(sealed) >= 16 + 24, "sealed bytes are shorter than a tag and a salt")
    key = blake3(sealed[-24:], key=secret).digest()
    try:
        return crypto_aead_aes256gcm_decrypt(sealed[:-24], None, bytes(12), key)
    except CryptoError:
        raise Refused("sealed bytes do not open with the secret") from None
