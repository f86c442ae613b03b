"""Python loads this into every process that these tests start. Whatever it prints fails the test.

It shows the warnings that Python hides by default, if the package is their cause. It also keeps a local run
local: with Google's clients installed, a careless import could go looking for credentials.
"""

import sys
import warnings

warnings.filterwarnings("always", module="beam_correl")


def refuse_other_hosts(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        print(f"A local run tried to reach {host}.", file=sys.stderr)
        raise OSError(f"{host} is not this machine")


sys.addaudithook(refuse_other_hosts)
