"""`hf:owner/repo` sources: agents on the Hugging Face Hub, downloaded into its usual cache."""

import glob
import re
from fnmatch import fnmatch
from pathlib import Path

from rollscope.errors import RollscopeError, UsageError, describe_error, missing_extra
from rollscope.formats import limits
from rollscope.formats.checkpoints.table import TABLE

_SOURCE = re.compile(r"hf:(?://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w./-]*))?", re.ASCII)
# Checkpoints, configs, statistics and logs. Videos and code stay where they are.
_NAMES = ["*.yml", "*.yaml", "*.json", "*.pkl", "*.npz", "*.csv", "*tfevents*"]
_NAMES += [pattern for row in TABLE for pattern in (*row.files, *row.companions)]
_WANTED = [folders + name for name in dict.fromkeys(_NAMES) for folders in ("", "*/")]
# A run may be named after its buffer's size, as in `sac_buffer_1e6.zip`, so only data files count.
_BUFFER = re.compile(
    r"(buffer|replay|memory)[^/]*\.(pkl|pickle|np[yz]|hdf5)$|(replay_?(buffer|memory)[^/]*|buffer)\.(pth?|h5)$|"
    r"(^|/)(replay_?)?buffers?/",
    re.IGNORECASE,
)
_SIDE_DATA = (".npy", ".hdf5", ".json", ".csv")
_MOST_SIDE_BYTES = 2**28
"""Larger ones are data sets."""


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
        sizes = {file.rfilename: file.size or 0 for file in listing.siblings or ()}
        wanted = [name for name, size in sizes.items() if _is_wanted(name, size)]
        if all(name.endswith((".json", ".yaml")) for name in wanted):
            raise UsageError(f"{source} holds no checkpoint. Check the repository's files.")
        for name in wanted:
            limits.check_size(sizes[name], limits.MAX_FILE_BYTES, f"{name} in {source}")
        return Path(
            hub.snapshot_download(repo, revision=revision, allow_patterns=[*map(glob.escape, wanted)])
        )
    except RollscopeError:
        raise
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError) as error:
        raise UsageError(
            f"{source} was not found on the Hub. Check the name; for a private repository, set HF_TOKEN."
        ) from error
    except Exception as failure:  # The client's HTTP library, and so its errors, vary by version.
        try:
            # With no patterns to meet, whatever was fetched earlier counts as complete.
            return Path(
                hub.snapshot_download(repo, revision=revision, allow_patterns=[], local_files_only=True)
            )
        except OSError:
            raise UsageError(
                f"{source} could not be downloaded ({describe_error(failure)[:200]}), and is not in the "
                "cache. Check the connection, then try again."
            ) from failure


def _is_wanted(name: str, size: int) -> bool:
    is_data = _BUFFER.search(name) or (name.endswith(_SIDE_DATA) and size > _MOST_SIDE_BYTES)
    return not is_data and any(fnmatch(name, pattern) for pattern in _WANTED)
