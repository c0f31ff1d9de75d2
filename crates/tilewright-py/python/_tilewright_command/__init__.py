"""The `tilewright` command. It stands outside the package, whose import takes longer than many commands do."""

import importlib.machinery
import importlib.util
import os
import signal
import sys


def main() -> int:
    # Python's own handler would wait until the command had finished.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A program that `run` starts would inherit what Python ignores.
    if sys.argv[1:2] == ["run"] and hasattr(signal, "SIGXFSZ"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)

    package = os.path.join(os.path.dirname(os.path.dirname(__file__)), "tilewright")
    native = importlib.machinery.PathFinder.find_spec("_native", [package])
    spec = native and importlib.util.spec_from_file_location("_command", native.origin)
    if spec is None or spec.loader is None:
        sys.exit(f"tilewright: error: its library is missing from {package}")
    command = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(command)
    return int(command.run(["tilewright", *sys.argv[1:]]))
