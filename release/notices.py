"""Print the licences of the crates that are compiled into a package: `notices.py PACKAGE TARGET`."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

LICENCE_FILES = ("license", "licence", "copying", "notice")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], text=True)


def main(package: str, target: str) -> None:
    edges = "normal,no-proc-macro"
    tree = cargo("tree", "--package", package, "--target", target, "--edges", edges, "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version", "1", "--filter-platform", target))
    crates_of = defaultdict(list)
    for crate in metadata["packages"]:
        if crate["source"] is None or (crate["name"], f"v{crate['version']}") not in linked:
            continue
        name = f"{crate['name']} {crate['version']}"
        print(f"{name}: {crate['license']}")
        # A crate that bundles a C library has that library's licence further down.
        for file in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if file.is_file() and file.name.lower().startswith(LICENCE_FILES):
                crates_of[file.read_text("utf-8", "replace").strip()].append(name)
    for text, crates in crates_of.items():
        print(f"\n{'=' * 80}\nFrom {', '.join(dict.fromkeys(crates))}:\n\n{text}")


if __name__ == "__main__":
    main(*sys.argv[1:])
