"""Write a workload to standard output, as JSON Lines. It is the same on every run.

steps: tool calls of about 1 KB in 16 interleaved runs of 100, each with a key and its parents.
events: the same with about 230 bytes a node.
chat: model calls that each carry their whole conversation so far.
"""

import argparse
import itertools
import json
import random
import string
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta

RUNS_AT_ONCE, RUN_STEPS, CHAT_TURNS = 16, 100, 14
MEAN_CHARS = {"steps": (230, 460), "events": (8, 16)}
dice = random.Random(1)
WORDS = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(2, 9))) for _ in range(3000)]
# As in a language, a word's share falls with its rank.
SHARES = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(words: int) -> str:
    return " ".join(dice.choices(WORDS, cum_weights=SHARES, k=words)).capitalize() + ".\n"


def tool_result() -> str:
    """JSON in a string, as tools give it, so that it is full of escapes."""
    rows = [
        {
            "number": f"SK{dice.randrange(999)}",
            "origin": prose(1)[:-2],
            "status": "available",
            "seats": dice.randrange(30),
        }
        for _ in range(dice.randint(1, 16))
    ]
    return json.dumps(rows)


def tool_calls(input_chars: int, output_chars: int) -> Iterator[str]:
    text = "".join(prose(110) + tool_result() for _ in range(2000))

    def piece(mean: int) -> str:
        start = int(dice.random() * (len(text) - 2 * mean))
        return json.dumps(text[start : start + int(mean * (0.5 + dice.random()))])

    for first in itertools.count(0, RUNS_AT_ONCE):
        for n, run in itertools.product(range(RUN_STEPS), range(first, first + RUNS_AT_ONCE)):
            parents = ",".join(f'"run{run}/{n - back}"' for back in ([1, 4] if n % 10 == 9 else [1]) if n)
            time = (datetime(2026, 1, 1) + timedelta(seconds=first + n / 8)).isoformat("T", "milliseconds")
            yield (
                f'{{"key":"run{run}/{n}","run":"run{run}","agent":"agent{run % 8}","kind":"tool_call",'
                f'"name":"tool{n % 12}","parents":[{parents}],"time":"{time}Z",'
                f'"input":{{"query":{piece(input_chars)},"page":{n}}},"output":{{"text":{piece(output_chars)}}},'
                f'"meta":{{"confidence":{dice.random():.2f}}}}}'
            )


def model_calls() -> Iterator[str]:
    system = {"role": "system", "content": prose(1000)}
    for first in itertools.count(0, RUNS_AT_ONCE):
        chats = {f"run{run}": [system] for run in range(first, first + RUNS_AT_ONCE)}
        for n, (run, messages) in itertools.product(range(CHAT_TURNS), chats.items()):
            messages.append(
                {"role": "tool", "content": tool_result()}
                if n % 2
                else {"role": "user", "content": prose(25)}
            )
            answer = {"role": "assistant", "content": prose(50)}
            yield json.dumps(
                {
                    "key": f"{run}/{n}",
                    "run": run,
                    "kind": "llm_call",
                    "input": {"messages": messages},
                    "output": answer,
                }
            )
            messages.append(answer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["steps", "events", "chat"])
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    lines = model_calls() if args.workload == "chat" else tool_calls(*MEAN_CHARS[args.workload])
    sys.stdout.writelines(f"{line}\n" for line in itertools.islice(lines, args.count))
