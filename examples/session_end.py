"""A SessionEnd hook for Claude Code: imports the transcript, syncs the memory, and takes a snapshot."""

import json
import subprocess
import sys
from pathlib import Path

event = json.load(sys.stdin)
transcript = Path(event["transcript_path"]).expanduser()
memory = transcript.parent / "memory"

# A conversation that ends before its first message has no transcript.
commands = [["import", str(transcript)]] if transcript.exists() else []
commands += [["page", "sync", str(memory)]] if memory.is_dir() else []
commands += [["snapshot"]] if commands else []
# One that fails does not keep the others from running.
sys.exit(max((subprocess.run(["stepseal", *words]).returncode for words in commands), default=0))
