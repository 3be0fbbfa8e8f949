#!/usr/bin/env python3
"""Builds the verifier as one HTML file: `page/build.py [FILE]`, by default `target/verify.html`.

The `cargo` on the PATH needs the target wasm32-unknown-unknown.
"""

import base64
import hashlib
import os
import string
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parent
PROJECT = PAGE.parent
TARGET = "wasm32-unknown-unknown"


def compile_verifier() -> bytes:
    """Returns the verifier's WebAssembly, which names no folder of the machine that built it."""
    built = PROJECT / "target/page-build"
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    flags = [f"--remap-path-prefix={PROJECT}=stepseal", f"--remap-path-prefix={cargo_home}=cargo"]
    command = ["cargo", "build", "--locked", "--package", "stepseal-page", "--profile", "page"]
    subprocess.run(
        [*command, "--target", TARGET, "--target-dir", str(built)],
        cwd=PROJECT,
        env={**os.environ, "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags)},
        check=True,
    )
    return (built / TARGET / "page/stepseal_page.wasm").read_bytes()


def main() -> None:
    script = (PAGE / "page.js").read_text("utf-8")
    page = string.Template((PAGE / "page.html").read_text("utf-8")).substitute(
        style=(PROJECT / "src/html/style.css").read_text("utf-8"),
        verifier=base64.b64encode(compile_verifier()).decode(),
        worker=(PAGE / "worker.js").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    output = Path(sys.argv[1]) if len(sys.argv) > 1 else PROJECT / "target/verify.html"
    output.write_bytes(page.encode())
    print(output)


if __name__ == "__main__":
    main()
