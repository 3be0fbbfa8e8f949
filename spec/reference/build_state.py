"""Work out a log's state from its exported nodes, as state.md defines it, and check its snapshots.

The nodes' ids are taken as given, and the caller brings the log id, which an export does not state.
"""

import re

import verify_cold
import verify_state
from verify import Node, require
from verify_state import PAGE, RUN, TAG

State = dict[tuple[int, int, str], bytes]  # The value of each sort, source and name.

PAGES = "stepseal.page/"
RECORDS = re.compile(r"stepseal\.[0-9a-f]{32}(/.*)?", re.DOTALL)


def sources_of(nodes: list[Node], log_id: bytes) -> list[int]:
    firsts: dict[str, int] = {}
    sources, left, source = [], 0, 0
    for index, node in enumerate(nodes):
        sources.append(source if left else 0)
        if left:
            left -= 1
        else:
            source = firsts.setdefault(node["run"], index) + 1
            left, _ = verify_cold.adoption_of(node, log_id)
    return sources


def state_of(nodes: list[Node], log_id: bytes) -> State:
    runs: dict[tuple[int, str], list[Node]] = {}
    for node, source in zip(nodes, sources_of(nodes, log_id), strict=True):
        runs.setdefault((source, node["run"]), []).append(node)
    state: State = {}
    tags = f"stepseal.{log_id.hex()}/tag/"
    for (source, run), members in runs.items():
        last = members[-1]
        if source == 0 and run.startswith(PAGES):
            if last["kind"] != "page_removed":
                state[PAGE, 0, run.removeprefix(PAGES)] = verify_state.id_of(last)
        elif source == 0 and run.startswith(tags):
            if last["parents"]:
                state[TAG, 0, run.removeprefix(tags)] = bytes.fromhex(last["parents"][0])
        elif not RECORDS.fullmatch(run):
            state[RUN, source, run] = verify_state.run_value(members)
    return state


def digests_of(state: State, log_id: bytes) -> dict[bytes, bytes]:
    return {verify_state.entry_key(log_id, *name): verify_state.value_digest(v) for name, v in state.items()}


def halves(digests: dict[bytes, bytes], depth: int) -> list[dict[bytes, bytes]]:
    return [{k: d for k, d in digests.items() if verify_state.bit(k, depth) == side} for side in (0, 1)]


def root_of(digests: dict[bytes, bytes], depth: int = 0) -> bytes:
    if len(digests) < 2:
        return verify_state.entry_hash(*next(iter(digests.items()))) if digests else verify_state.NO_ENTRIES
    return verify_state.split_hash(*(root_of(half, depth + 1) for half in halves(digests, depth)))


def check_snapshots(nodes: list[Node], log_id: bytes) -> list[int]:
    """Return the indexes of the log's own snapshots, which must all be true."""
    indexes, size_before = [], 0
    for node, source in zip(nodes, sources_of(nodes, log_id), strict=True):
        if node["run"] == f"stepseal.{log_id.hex()}/snapshot":
            snapshot = verify_state.parse_snapshot(node)
            require(source == 0, "a snapshot is adopted")
            require(snapshot.size >= size_before, "a snapshot's size is less than the one before")
            root = root_of(digests_of(state_of(nodes[: snapshot.size], log_id), log_id))
            require(root == snapshot.root, "a snapshot's root is not that of the state")
            indexes.append(node["index"])
            size_before = snapshot.size
    return indexes
