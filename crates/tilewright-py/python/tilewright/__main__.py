"""The `tilewright` command."""

import signal
import sys

from ._native import run_command


def main() -> int:
    # Python's own handler would wait until the command had finished.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A program that `run` starts would inherit what Python ignores.
    if sys.argv[1:2] == ["run"] and hasattr(signal, "SIGXFSZ"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    return run_command(["tilewright", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
