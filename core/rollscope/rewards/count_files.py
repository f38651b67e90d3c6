"""Feature counts and chains, written in the published layout."""

from pathlib import Path

from rollscope.files import PathLike, absolute_path, existing_path
from rollscope.formats.reward_files.chains import write_chain
from rollscope.formats.reward_files.counts import FeatureCounts, counts_text
from rollscope.outputs import Output
from rollscope.rewards.audit import Audit
from rollscope.rewards.feature_counts import CountKind, count_features, file_names
from rollscope.rewards.loading import open_chain


def count_files(audit: Audit, kind: CountKind, horizon: int | None) -> dict[str, FeatureCounts]:
    """Each source's counts, under the name of its file."""
    counts = [count_features(one, kind, horizon) for one in audit.sets]
    return dict(zip(file_names(counts, kind), counts, strict=True))


def write_count_files(
    audit: Audit, folder: PathLike, kind: CountKind, horizon: int | None, *, overwrite: bool
) -> list[Path]:
    inputs = [path for scored in audit.sets for path in scored.episodes.files]
    files = {
        Output.at(absolute_path(folder) / name, overwrite=overwrite, inputs=inputs): counts
        for name, counts in count_files(audit, kind, horizon).items()
    }
    return [output.write(counts_text(counts)) for output, counts in files.items()]


def export_chain(reward: PathLike, out: PathLike, *, overwrite: bool = False) -> Path:
    """Write a fitted posterior's samples."""
    source = existing_path(reward)
    output = Output.at(out, overwrite=overwrite, inputs=[source])
    with output.writing() as draft:
        write_chain(draft, open_chain(source))
    return output.path
