"""Time importing chats and masking against a plain bulk append, and adopting against cloning."""

import subprocess
from itertools import islice
from pathlib import Path

from harness import medians, report, seconds, writing
from workload import conversations

ROUNDS = 3
CONVERSATIONS = 4400


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    chats = scratch / "chats.jsonl"
    chats.write_text("".join(f"{line}\n" for line in islice(conversations(), CONVERSATIONS)))

    def one_round(folder: Path) -> dict[str, float]:
        def new_log(name: str) -> list[str | Path]:
            log: list[str | Path] = [stepseal, "--log", folder / name]
            seconds(*log, "init")
            return log

        plain, masked = new_log("plain"), new_log("masked")
        for mask in ("credentials", "emails"):
            seconds(*masked, "config", "mask", mask)
        append = writing(*plain, "append", "--no-compact", nodes)
        masking = writing(*masked, "append", "--no-compact", nodes)
        importing = writing(*new_log("imported"), "import", "--no-compact", chats)
        key = subprocess.check_output([*plain, "key"], text=True).strip()
        clone = writing(stepseal, "clone", folder / "plain", folder / "replica", "--key", key)
        adopt = writing(*new_log("adopter"), "adopt", folder / "plain", "--key", key)
        append_rate = nodes.stat().st_size / append
        return {
            "import: bytes a second / append's": chats.stat().st_size / importing / append_rate,
            "append with masks: speed / plain": append / masking,
            "adopt: time / clone": adopt / clone,
        }

    return medians(ROUNDS, scratch, one_round)


if __name__ == "__main__":
    report(__doc__, measure)
