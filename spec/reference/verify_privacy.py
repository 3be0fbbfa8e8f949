"""What privacy.md asks of cold files and summaries, and its covers and sealed bytes."""

from contextlib import suppress
from typing import Any

from blake3 import blake3
from nacl.bindings import crypto_aead_aes256gcm_decrypt
from nacl.exceptions import CryptoError

import verify
from verify import PAYLOADS, Node, Record, Refused, require

Slots = list[Any]  # The three payloads, as item 4 of a disclosure.

NEVER, SALTED, ERASED, SEALED = range(4)  # A payload's two bits, in remnants or in a cover.
COVER_BYTES = 113


def own_records(nodes: list[Node], log_id: bytes) -> list[Record]:
    """Return the erasure records and summaries that act on the log with this export."""
    records = []
    for node in nodes:
        with suppress(Refused):
            if "source" not in node:
                records.append(verify.parse_record(node))
    return [record for record in records if record.log_id == log_id]


def check_summaries(nodes: list[Node], log_id: bytes) -> list[int]:
    """Return the indexes of an export's summaries, which may only restate the records before them.

    A cold file alone cannot show that, since it may leave those records out.
    """
    indexes, erased = [], set[tuple[int, str]]()
    for record in own_records(nodes, log_id):
        members = (index for low, high in record.ranges for index in range(low, high + 1))
        payloads = {(index, name) for index in members for name in record.payloads}
        if record.is_summary:
            require(payloads <= erased, "a summary covers a payload that no earlier erasure record does")
            indexes.append(record.position)
        erased |= payloads
    return indexes


def check_erased(node: Node, cover: bytes, records: list[Record]) -> None:
    """Unlike a bundle or a proof, a cold file lacks exactly the payloads that its records cover."""
    by = verify.covered(node["index"], records)
    for name, state in zip(PAYLOADS, states_of(cover[16]), strict=True):
        require(state != ERASED or name in by, "no carried record covers an erased payload")
        require(state != SEALED or name not in by, "a payload that a record covers is still there")
    verify.report_erased(node, by)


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
    return verify.open_parts(header, parents, cover[:16], slots)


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
