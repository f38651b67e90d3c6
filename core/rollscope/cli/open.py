"""`rollscope open`: start the dashboard."""

import argparse
import os
import socket
from contextlib import suppress

from rollscope.cli.options import Commands, add_import_option
from rollscope.errors import UsageError
from rollscope.files import APP_FOLDER

_LOOPBACK = "127.0.0.1"


def add_parser(commands: Commands) -> None:
    summary = "open the dashboard on some folders, or on the demo"
    parser = commands.add_parser("open", help=summary, description=summary)
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help="folders to add to the Library")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 8501")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser tab")
    add_import_option(parser)
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> int:
    import click
    from streamlit.web import cli

    from rollscope.api.catalog import add_demo, add_folder

    flags = [f"--server.address={_LOOPBACK}", "--browser.gatherUsageStats=false"]
    if arguments.port is not None:
        _check_port(arguments.port)
        flags.append(f"--server.port={arguments.port}")
    if arguments.no_browser:
        flags.append("--server.headless=true")
    if arguments.folders in ([], ["demo"]):
        add_demo()
    else:
        for folder in reversed(arguments.folders):
            add_folder(folder)
        os.environ["ROLLSCOPE_START_PAGE"] = "library"
    # Ctrl-C is how the dashboard is meant to end.
    with suppress(click.Abort):
        cli.main(["run", str(APP_FOLDER / "app.py"), *flags], prog_name="streamlit", standalone_mode=False)
    return 0


def _check_port(port: int) -> None:
    if not 1 <= port <= 65535:
        raise UsageError(f"The port is {port}. Give a number from 1 to 65535.")
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        raise UsageError(f"Port {port} cannot be used ({error.strerror}). Give another --port.") from error
