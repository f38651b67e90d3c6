"""`rollscope open`: start the dashboard."""

import argparse
import os
import socket
import sys
from contextlib import suppress

from rollscope.cli.options import Commands, add_import_option, add_options
from rollscope.errors import UsageError
from rollscope.files import APP_FOLDER
from rollscope.rollout_options import ComputeOptions


def add_open(commands: Commands) -> None:
    summary = "open the dashboard on some folders, or on the demo"
    parser = commands.add_parser("open", help=summary, description=summary)
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help="folders to add to the Library")
    parser.add_argument("--port", type=int, metavar="N", help="default: the first free one from 8501")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser tab")
    add_import_option(parser)
    add_options(parser, ComputeOptions, only=["cluster"])
    add = parser.add_argument_group("sharing").add_argument
    where = "where to listen; beyond this machine, visitors need the access token that is printed"
    add("--host", default="127.0.0.1", metavar="ADDRESS", help=where)
    other_name = "another name that visitors reach it by, such as a proxy's; may be repeated"
    add("--allow-host", action="append", default=[], metavar="NAME", help=other_name)
    add("--read-only", action="store_true", help="visitors look and watch, but launch and change nothing")
    parser.set_defaults(handler=run)


def run(arguments: argparse.Namespace) -> int:
    import click
    from streamlit.web import cli

    from rollscope.workspace.access import HOSTS_VARIABLE, READ_ONLY_VARIABLE, AccessRules

    if arguments.allow_host:
        os.environ[HOSTS_VARIABLE] = ",".join(arguments.allow_host)
    AccessRules.on(arguments.host)  # A bad token is refused here, without a traceback.
    _check_address(arguments.host, arguments.port)
    _add_folders(arguments.folders, demo_by_default=not arguments.read_only)
    if arguments.read_only:
        os.environ[READ_ONLY_VARIABLE] = "1"
    if not arguments.no_browser and _has_a_desktop():
        os.environ["ROLLSCOPE_OPEN_BROWSER"] = "1"
    flags = [f"--server.address={arguments.host}", "--browser.gatherUsageStats=false"]
    if arguments.port is not None:
        flags.append(f"--server.port={arguments.port}")
    # Ctrl-C is how the dashboard is meant to end.
    with suppress(click.Abort):
        cli.main(["run", str(APP_FOLDER / "app.py"), *flags], prog_name="streamlit", standalone_mode=False)
    return 0


def _add_folders(folders: list[str], *, demo_by_default: bool) -> None:
    from rollscope.library.api import add_demo, add_folder
    from rollscope.workspace.folders import library_folders

    if folders == ["demo"] or (not folders and (demo_by_default or not library_folders())):
        add_demo()
    elif folders:
        for folder in reversed(folders):
            add_folder(folder)
        os.environ["ROLLSCOPE_START_PAGE"] = "library"


def _has_a_desktop() -> bool:
    """Without one, Python would start a text browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def _check_address(host: str, port: int | None) -> None:
    if port is not None and not 1 <= port <= 65535:
        raise UsageError(f"The port is {port}. Give a number from 1 to 65535.")
    if not host.strip():
        raise UsageError("--host is empty. Give an address of this machine, or 0.0.0.0 for all of them.")
    _try_binding(host, 0, f"--host {host}", "Give an address of this machine, or 0.0.0.0 for all of them.")
    if port is not None:
        _try_binding(host, port, f"Port {port}", "Give another --port.")


def _try_binding(host: str, port: int, what: str, advice: str) -> None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            if os.name == "posix":  # Or a port that was in use a moment ago would count as taken.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except (OSError, TypeError, UnicodeError) as error:
        raise UsageError(f"{what} cannot be used ({getattr(error, 'strerror', error)}). {advice}") from error
