"""Errors that a user can act on. Each message names the thing, the cause and the fix."""


class RollscopeError(Exception):
    """Base class. The dashboard and the command line show these without a traceback."""


class UsageError(RollscopeError):
    """The request itself is wrong: a missing path, an unknown env id, a bad number."""


class OverwriteError(UsageError):
    """Writing would replace an input, or a file that Rollscope did not write."""


class FormatError(RollscopeError):
    """A file is damaged, unsafe, over a limit, or not what it should be."""


class MismatchError(RollscopeError):
    """Two things do not fit together, such as a policy and an env."""


class MissingExtraError(RollscopeError):
    """An optional package or system library is needed. The message has the install command."""


class EpisodeError(RollscopeError):
    """An env or a policy failed while an episode ran or was replayed."""


class WorkspaceError(RollscopeError):
    """The workspace cannot be read or written."""


class ClusterError(RollscopeError):
    """The Dask cluster cannot be reached, or does not match this computer."""


class CancelledError(RollscopeError):
    """The user cancelled the job."""


def describe_error(error: BaseException) -> str:
    """Our own messages stand alone; anyone else's needs its type to make sense."""
    if isinstance(error, RollscopeError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def not_utf8(path: object) -> FormatError:
    return FormatError(
        f"{path} is not UTF-8 text. Save it again as UTF-8: in Excel, that is the type 'CSV UTF-8'."
    )


def missing_extra(what: str, extra: str) -> MissingExtraError:
    return MissingExtraError(
        f"{what} needs Rollscope's '{extra}' extra. In the Rollscope folder, run: pip install \".[{extra}]\""
    )
