"""`hf:owner/repo` sources: agents on the Hugging Face Hub, downloaded into its usual cache."""

import re
from fnmatch import fnmatch
from pathlib import Path

from rollscope.errors import RollscopeError, UsageError, describe_error, missing_extra
from rollscope.formats import limits
from rollscope.formats.checkpoints.table import TABLE

_SOURCE = re.compile(r"hf:(?://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w./-]*))?", re.ASCII)
# Checkpoints, configs, statistics and logs. Videos and code stay where they are.
_NAMES = ["*.yml", "*.pkl", "*.npz", "*.csv", "*tfevents*"]
_NAMES += [pattern for row in TABLE for pattern in (*row.files, *row.companions)]
_WANTED = [folders + name for name in dict.fromkeys(_NAMES) for folders in ("", "*/")]


def fetch_hub_source(source: str) -> Path:
    """The local folder of `hf:owner/repo` or `hf:owner/repo@revision`, downloaded if need be.

    `HF_TOKEN`, `HF_HOME`, `HF_ENDPOINT` and `HF_HUB_OFFLINE` apply as they do for any Hub client.
    """
    match = _SOURCE.fullmatch(source.strip())
    if match is None:
        raise UsageError(
            f"'{source}' is not a Hub source. Write it as hf:owner/repo or hf:owner/repo@revision."
        )
    try:
        import huggingface_hub as hub
        from huggingface_hub import errors
    except ImportError as error:
        raise missing_extra(f"Opening {source}", "hub") from error

    repo, revision = match["repo"], match["revision"]
    try:
        listing = hub.HfApi().model_info(repo, revision=revision, files_metadata=True, timeout=20)
        wanted = [file for file in listing.siblings or () if any(fnmatch(file.rfilename, w) for w in _WANTED)]
        if not wanted:
            raise UsageError(f"{source} holds no checkpoint. Check the repository's files.")
        for file in wanted:
            limits.check_size(file.size or 0, limits.MAX_FILE_BYTES, f"{file.rfilename} in {source}")
        return Path(hub.snapshot_download(repo, revision=revision, allow_patterns=_WANTED))
    except RollscopeError:
        raise
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError) as error:
        raise UsageError(
            f"{source} was not found on the Hub. Check the name; for a private repository, set HF_TOKEN."
        ) from error
    except Exception as failure:  # The client's HTTP library, and so its errors, vary by version.
        try:
            return Path(
                hub.snapshot_download(repo, revision=revision, allow_patterns=_WANTED, local_files_only=True)
            )
        except OSError:
            raise UsageError(
                f"{source} could not be downloaded ({describe_error(failure)[:200]}), and is not in the "
                "cache. Check the connection, then try again."
            ) from failure
