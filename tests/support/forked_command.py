"""A program that has the fork server run `python -m orchestrator`, for scripts that call it.

It imports nothing of the project, so that it starts at once. It passes no signals on.
"""

import json
import os
import socket
import sys


def start(address, arguments, streams, env):
    """Return the line on which the command's process id comes, and later its exit code."""
    line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    line.connect(address)
    with os.fdopen(os.memfd_create("request"), "w+") as request:  # too long for one packet
        json.dump([arguments, os.getcwd(), env], request)  # noqa: PTH109 - pathlib is slow to import
        request.seek(0)
        socket.send_fds(line, [b"."], [request.fileno(), *streams])
    return line


if __name__ == "__main__":
    line = start(sys.argv[1], ["-m", "orchestrator", *sys.argv[2:]], [0, 1, 2], dict(os.environ))
    line.recv(32)
    sys.exit(int(line.recv(32)))
