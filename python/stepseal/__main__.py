"""The `stepseal` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's own Ctrl-C handler would not run until the command returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["stepseal", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
