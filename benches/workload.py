"""Write a workload to standard output, as JSON Lines. It is the same on every run.

steps: tool calls of about 1 KB in 16 interleaved runs of 100, each with a key and its parents.
events: the same with about 230 bytes a node.
chat: model calls that each carry their whole conversation so far.
conversations: chat histories in OpenAI's form, for `import`, of about 20 KB and 42 messages each.
"""

import argparse
import itertools
import json
import random
import string
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

RUNS_AT_ONCE, RUN_STEPS, CHAT_TURNS, CONVERSATION_TURNS = 16, 100, 14, 10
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


def conversations() -> Iterator[str]:
    system = {"role": "system", "content": prose(1000)}
    while True:
        messages: list[object] = [system]
        for turn in range(CONVERSATION_TURNS):
            function = {"name": f"tool{turn}", "arguments": json.dumps({"query": prose(8)})}
            call = {"id": f"call_{dice.getrandbits(64):x}", "type": "function", "function": function}
            messages += [
                {"role": "user", "content": prose(25)},
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": tool_result()},
                {"role": "assistant", "content": prose(50)},
            ]
        yield json.dumps({"messages": [*messages, {"role": "user", "content": prose(5)}]})


WORKLOADS: dict[str, Callable[[], Iterator[str]]] = {
    "steps": lambda: tool_calls(230, 460),
    "events": lambda: tool_calls(8, 16),
    "chat": model_calls,
    "conversations": conversations,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    lines = WORKLOADS[args.workload]()
    sys.stdout.writelines(f"{line}\n" for line in itertools.islice(lines, args.count))
