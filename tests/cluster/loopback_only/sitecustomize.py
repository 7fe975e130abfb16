"""On PYTHONPATH, this notes every address that a process uses, and stops it before it uses any but 127.0.0.1."""

import os
import sys


def watch(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = arguments[0]
    else:
        return
    with open(os.environ["ADDRESS_LOG"], "a") as log:
        print(os.getpid(), event, repr(host), file=log)
    if host != "127.0.0.1":
        raise PermissionError(f"{host!r} is not the loopback address")


sys.addaudithook(watch)
