"""Feature counts and chains, written in the published layout."""

from pathlib import Path

from rollscope.errors import UsageError
from rollscope.files import PathLike, existing_path, output_path
from rollscope.formats.reward_files.chains import write_chain
from rollscope.formats.reward_files.counts import FeatureCounts, write_counts
from rollscope.rewards.audit import Audit
from rollscope.rewards.feature_counts import CountKind, count_features, file_names
from rollscope.rewards.loading import open_chain


def count_files(audit: Audit, kind: CountKind, horizon: int | None) -> dict[str, FeatureCounts]:
    """Each source's counts, under the name of its file."""
    counts = [count_features(one, kind, horizon) for one in audit.sets]
    return dict(zip(file_names(counts, kind), counts, strict=True))


def write_count_files(audit: Audit, folder: PathLike, kind: CountKind, horizon: int | None) -> list[Path]:
    place = output_path(folder)
    files = {place / name: counts for name, counts in count_files(audit, kind, horizon).items()}
    try:
        for path, counts in files.items():
            write_counts(path, counts)
    except OSError as error:
        raise UsageError(f"{folder} cannot be written ({error.strerror}). Choose another folder.") from error
    return list(files)


def export_chain(reward: PathLike, out: PathLike) -> Path:
    """Write a fitted posterior's samples."""
    chain, path = open_chain(existing_path(reward)), output_path(out)
    try:
        write_chain(path, chain)
    except OSError as error:
        raise UsageError(f"{path} cannot be written ({error.strerror}). Choose another place.") from error
    return path
