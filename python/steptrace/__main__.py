"""The `steptrace` command that pip installs: it replaces itself with the real program."""

from __future__ import annotations

import os
import signal
import sys


def _restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE (PEP 538). The kernel still has what it was before."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = file.read().split(b"\0")
    except OSError:
        return
    os.environb.pop(b"LC_CTYPE", None)
    for entry in entries:
        name, _, value = entry.partition(b"=")
        if name == b"LC_CTYPE":
            os.environb[name] = value
            return


def main() -> None:
    # The job would inherit what Python's start-up changed. Ignored signals stay so across exec.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    _restore_locale()

    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "steptrace")
    try:
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"steptrace: {program}: {error.strerror}; install the package with pip")


if __name__ == "__main__":
    main()
