"""A ReAct agent that runs offline: recorded, replayed, forked at a bad step, diffed and proven.

It works in a scratch folder, or in the one that is given, where `stepseal ui` can then show it.
"""

import asyncio
import dataclasses
import os
import sys
import tempfile
from pathlib import Path

import stepseal

folder = Path(sys.argv[1] if len(sys.argv) > 1 else (scratch := tempfile.TemporaryDirectory()).name)
os.environ.setdefault("STEPSEAL_KEY_DIR", str(folder / "keys"))
log = stepseal.open(folder / ".stepseal")

QUESTION = "What do a flight to Oslo and a night there cost, in euros?"
# The rate is wrong by a factor of ten.
world = {"flight": 1200.0, "hotel": 1800.0, "euros per krone": 0.85}


@dataclasses.dataclass
class Turn:
    thought: str
    lookups: list[str] = dataclasses.field(default_factory=list)
    answer: str | None = None


@log.step(kind="llm_call")
def model(question: str, seen: dict[str, float]) -> Turn:
    """Stands for a language model."""
    if not seen:
        return Turn("I need both prices.", ["flight", "hotel"])
    if "euros per krone" not in seen:
        return Turn("Those are in kroner.", ["euros per krone"])
    return Turn(
        "I can add up.", answer=f"{(seen['flight'] + seen['hotel']) * seen['euros per krone']:.0f} EUR"
    )


@log.step(kind="tool_call")
async def look_up(what: str) -> float:
    return world[what]


async def agent() -> str:
    seen: dict[str, float] = {}
    while (turn := model(QUESTION, seen)).answer is None:
        seen |= zip(turn.lookups, await asyncio.gather(*map(look_up, turn.lookups)), strict=True)
    return turn.answer


with log.record("trip", agent="planner"):
    print("recorded:", asyncio.run(agent()))

world["euros per krone"] = 0.085
with log.replay("trip") as replay:
    print("replayed:", asyncio.run(agent()), f"with {replay.live} live calls")

(bad,) = log.nodes("trip", where="input.what~krone")
with log.replay("trip", until=bad.parents[0], fork="retry") as replay:
    print("forked:  ", asyncio.run(agent()), f"with {replay.live} live calls")

first = log.diff("trip", "retry").differences[0]
print("diffed:  ", *(f"{first.title}, {one.path}: {one.before} -> {one.after}" for one in first.changes))

proof = log.prove(bad, reveal=["input", "output"])
(proven,) = stepseal.verify(proof, log.key).nodes
print("proven:  ", f"{proven.name}({proven.input['what']!r}) gave {proven.output}")
log.close()
