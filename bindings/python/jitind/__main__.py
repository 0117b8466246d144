"""The `jitind` command that pip installs: hands this process over to the one written in C."""

import os
import pathlib
import signal
import sys


def main() -> None:
    # Python ignores these, and a program that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(pathlib.Path(__file__).with_name("jitind"), ["jitind", *sys.argv[1:]])


if __name__ == "__main__":
    main()
