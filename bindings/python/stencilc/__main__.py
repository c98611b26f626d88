"""The `stencilc` command."""

import signal
import sys

from ._native import command_line


def main() -> int:
    # The command handles Ctrl-C itself. Python's handler would raise it again afterwards.
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command_line(["stencilc", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
