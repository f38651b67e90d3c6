"""Every Python process of the test cluster runs this first. It makes them behave as on another machine."""

import os
import sys

HIDDEN = tuple(os.environ["HIDDEN_FOLDERS"].split(os.pathsep))


def _refuse(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and isinstance(arguments[0], str | bytes | os.PathLike):
        if os.path.abspath(os.fsdecode(arguments[0])).startswith(HIDDEN):  # noqa: PTH100
            raise FileNotFoundError(2, "Not on this machine", arguments[0])
    elif event in ("socket.bind", "socket.connect") and isinstance(arguments[1], tuple):  # noqa: SIM102
        if arguments[1][0] != "127.0.0.1":
            raise PermissionError(f"The test cluster stays on loopback, but tried {arguments[1]}.")


sys.addaudithook(_refuse)
