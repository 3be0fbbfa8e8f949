"""Verify a Stepseal proof or bundle with the log's key, and then the citations in it, as proofs.md has them.

Prints one line of JSON and exits 0, or gives a reason and exits 1 (a failed check) or 2 (bad usage).
A false citation is part of the verdict, since the evidence still holds.
"""

import argparse
import sys
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any

import msgpack  # type: ignore[import-untyped]

import verify
import verify_state
from verify import PAYLOADS, Key, Node, Refused, require
from verify_state import Evidence

MAX_CITATIONS = 1000


def untag_bytes(value: Any) -> Any:
    if isinstance(value, dict):
        if "$bytes" in value:
            return b64decode(value["$bytes"])
        return {key.removeprefix("$"): untag_bytes(item) for key, item in value.items()}
    return [untag_bytes(item) for item in value] if isinstance(value, list) else value


def payload_of(node: Node, name: str) -> Any:
    """Return a payload as it is stored, or None if the node does not show it."""
    return untag_bytes(node[name]) if name in node.get("tagged", []) else node.get(name)


def disclosure_of(lines: list[str]) -> tuple[list[Any], list[Any]]:
    """Return an inclusion proof's array of five, which is well formed but unproven, and what it carries."""
    (_, extra, *_), _ = verify.split_at_empty_line(lines, 3)
    encoded = verify.fields("extra (.+)", extra, "extra line")[0]
    disclosure, carried = verify.split_extra(verify.parse_base64(encoded))
    verify.open_disclosure(disclosure)
    return msgpack.unpackb(disclosure), carried


def parse_citation(node: Node) -> tuple[Key, list[str]]:
    """Return a citation's key and the lines of its proof. An ordinary node is refused."""
    match node["kind"], payload_of(node, "meta"):
        case "citation", {"key": str(key), "proof": str(proof), **others} if not others:
            lines = verify.exact_lines(proof.encode(), "cited proof")
        case _:
            raise Refused("the node is no citation")
    slots = disclosure_of(lines)[0][4]
    require(all(slot is None or slot[1] is None for slot in slots), "the cited proof reveals a payload")
    return verify.parse_key(key), lines


def with_payloads(lines: list[str], output: Any) -> list[str]:
    """Return the proof with each payload of a citation's output put into its disclosure."""
    require(isinstance(output, dict) and isinstance(output.get("salts"), dict), "the output has no salts")
    disclosure, carried = disclosure_of(lines)
    for at, name in enumerate(PAYLOADS):
        if name in output:
            salt = output["salts"].get(name)
            require(isinstance(salt, str), "a salt is missing")
            (digits,) = verify.fields("([0-9a-f]{32})", salt, "salt")
            disclosure[4][at] = [bytes.fromhex(digits), msgpack.packb(output[name])]
    extra = msgpack.packb([2, disclosure, carried] if carried else disclosure)
    return [lines[0], "extra " + b64encode(extra).decode(), *lines[2:]]


def check_citation(node: Node, key: Key, lines: list[str], given: list[Key]) -> dict[str, Any]:
    """The node must already be proven. The citing log chose the key, so say whether the user gave it too."""
    verdict = {"index": node["index"], "key": node["meta"]["key"], "key_given": key in given}
    try:
        cited = verify.verify_inclusion(lines, key)
    except Refused as error:
        return verdict | {"false": str(error)}
    with suppress(Refused):
        cited = verify.verify_inclusion(with_payloads(lines, payload_of(node, "output")), key)
    return verdict | {"cited": cited}


def check_citations(nodes: list[Node], given: list[Key]) -> dict[str, Any]:
    found = []
    for node in nodes:
        with suppress(Refused):
            found.append((node, *parse_citation(node)))
    citations = [check_citation(node, key, lines, given) for node, key, lines in found[:MAX_CITATIONS]]
    return {"citations": citations, "unchecked": len(found) - len(citations)}


def proven_nodes(evidence: Evidence, key: Key) -> list[Node]:
    if isinstance(evidence, list) and verify.kind_of(evidence) != "state":
        require(verify.kind_of(evidence) == "inclusion", "the file shows no node")
        return [verify.verify_inclusion(evidence, key)]
    verdict = verify_state.verify_state(evidence, key)
    return [verdict["node"]] if "node" in verdict else list(verdict.get("nodes", []))


def verify_citations(evidence: Evidence, key: Key, senders: list[Key]) -> dict[str, Any]:
    """Only the key may sign the evidence: a sender's vouches for nothing but the steps that are cited."""
    return check_citations(proven_nodes(evidence, key), [key, *senders])


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", metavar="FILE", help="an inclusion proof, a state proof or a bundle")
    parser.add_argument("--key", required=True, metavar="VKEY", help="a verifier key, or a file with one")
    parser.add_argument("--sender", action="append", default=[], metavar="VKEY", help="a cited log's key")
    args = parser.parse_args(argv)

    def check() -> object:
        key, senders = verify.read_key(args.key), list(map(verify.read_key, args.sender))
        return verify_citations(verify_state.read_file(args.file), key, senders)

    return verify.print_verdict(parser, check)


if __name__ == "__main__":
    sys.exit(main())
