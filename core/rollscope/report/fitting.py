"""Makes a report small enough to mail, by spending fewer bytes on its films. Nothing else is touched."""

import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rollscope.media.video import compress

_TRIES, _MARGIN = 3, 0.97
_LEAST_SHARE = 1 / 30
"""Of its own size. Below that, a film shows too little to be worth sending."""


def fitted(films: Mapping[str, bytes], room: float) -> dict[str, bytes]:
    """The films, in this many bytes if they can be. The large ones lose the same share; no frame is lost."""
    found, large = dict(films), sorted(films, key=lambda name: len(films[name]))
    if sum(map(len, films.values())) <= room:
        return found
    # Compressing the smallest would save little.
    spared = 0
    while spared + len(films[large[0]]) <= room / 4:
        spared += len(films[large.pop(0)])
    share = 1.0
    for _ in range(_TRIES):
        if (size := sum(len(found[name]) for name in large)) <= room - spared or share == _LEAST_SHARE:
            break
        share = max(_LEAST_SHARE, share * _MARGIN * (room - spared) / size)
        found |= {name: _compressed(films[name], share) for name in large}
    return found


def fit_deck(path: Path, most_bytes: int) -> None:
    """Films that stand side by side are joined as the deck is written, so only then is their size known."""
    if (excess := path.stat().st_size - most_bytes) <= 0:
        return
    with zipfile.ZipFile(path) as deck:
        parts = {name: deck.read(name) for name in deck.namelist()}
        films = {name: part for name, part in parts.items() if name.endswith(".mp4")}
        room = sum(deck.getinfo(name).compress_size for name in films) - excess
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as deck:
        for name, part in (parts | fitted(films, max(room, 0))).items():
            deck.writestr(name, part)


def _compressed(film: bytes, share: float) -> bytes:
    # A film that cannot be read stays as it is.
    with tempfile.TemporaryDirectory() as folder, suppress(OSError):
        (source := Path(folder) / "source.mp4").write_bytes(film)
        compress(source, target := Path(folder) / "target.mp4", share * len(film))
        return min(film, target.read_bytes(), key=len)
    return film
