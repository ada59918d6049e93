"""The `skep` program."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the program on this process's arguments, and returns its exit status."""
    # Python's own handler would only note a Ctrl-C for later.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_program(["skep", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
