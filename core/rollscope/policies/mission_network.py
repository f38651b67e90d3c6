"""A network that follows BabyAI's missions: the view is matched against the words, with a memory."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollscope.episode import Array

MEMORY = 128
_PADDING, _UNKNOWN = 0, 1
_CODES = (11, 6, 3)
"""How many objects, colours and door states MiniGrid has."""
_WORD, _CELL, _MATCHES = 32, 32, 8


def words_of(mission: str) -> list[str]:
    return re.findall("[a-z]+", mission.lower())


def vocabulary_of(missions: Iterable[str]) -> list[str]:
    return sorted({word for mission in set(missions) for word in words_of(mission)})


def encode_missions(missions: Sequence[str], vocabulary: Sequence[str]) -> Array:
    """int64 [B, words], padded on the right. A word that was never seen has a number of its own."""
    numbers = {word: number for number, word in enumerate(vocabulary, _UNKNOWN + 1)}
    sentences = [[numbers.get(word, _UNKNOWN) for word in words_of(text)] or [_UNKNOWN] for text in missions]
    encoded = np.full((len(sentences), max(map(len, sentences))), _PADDING)
    for row, sentence in zip(encoded, sentences, strict=True):
        row[: len(sentence)] = sentence
    return encoded


class MissionNet(nn.Module):
    """Each cell is compared with the mission on its own (FiLM), by weights that all cells share.

    So "this is the thing that was asked for" is learned once, not once for every position, and a few
    thousand demonstrations go a long way.
    """

    def __init__(self, vocabulary_size: int, view_size: int, actions: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary_size + _UNKNOWN + 1, _WORD)
        self.reader = nn.GRU(_WORD, _WORD, batch_first=True)
        self.attention = nn.Linear(_WORD, 2)
        self.film = nn.Linear(4 * _WORD, 2 * _CELL)
        self.cells = nn.Linear(sum(_CODES), _CELL)
        self.matches = nn.Linear(_CELL, _MATCHES)
        self.scene = nn.Linear(_MATCHES * (view_size**2 + 1), MEMORY)
        self.dropout = nn.Dropout(0.1)
        self.memory = nn.GRU(MEMORY, MEMORY)
        self.head = nn.Sequential(nn.Linear(2 * MEMORY, 64), nn.ReLU(), nn.Linear(64, actions))

    def read(self, missions: Tensor) -> Tensor:
        """[B, 2 * cell]: how each mission scales and shifts a cell's features."""
        words = self.words(missions)
        in_context = self.reader(words)[0]
        scores = self.attention(in_context).masked_fill((missions == _PADDING)[..., None], -torch.inf)
        gist = scores.softmax(dim=1).transpose(1, 2) @ torch.cat([words, in_context], dim=2)
        film: Tensor = self.film(gist.flatten(1))
        return film

    def see(self, images: Tensor, film: Tensor) -> Tensor:
        """[N, MEMORY] from uint8 views [N, side, side, 3], each with its mission's `read`."""
        codes = images.flatten(1, 2).long().minimum(torch.tensor(_CODES) - 1)
        offsets = torch.tensor([0, _CODES[0], _CODES[0] + _CODES[1]])
        one_hot = torch.zeros(*codes.shape[:2], sum(_CODES)).scatter_(2, codes + offsets, 1.0)
        scale, shift = film[:, None].chunk(2, dim=2)
        matches = self.matches(torch.addcmul(shift, self.cells(one_hot), 1 + scale).relu())
        seen: Tensor = self.scene(torch.cat([matches.flatten(1), matches.amax(dim=1)], dim=1)).relu()
        return seen

    def choose(self, seen: Tensor, remembered: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(torch.cat([seen, remembered], dim=1)))
        return logits

    def forward(self, missions: Tensor, images: Tensor, lengths: Tensor) -> Tensor:
        """Logits [N, actions] for whole episodes, whose N steps lie end to end in `images`."""
        seen = self.see(images, self.read(missions).repeat_interleave(lengths, dim=0))
        episode = torch.arange(len(lengths)).repeat_interleave(lengths)
        time = torch.arange(len(images)) - (lengths.cumsum(0) - lengths)[episode]
        padded = seen.new_zeros(int(lengths.max()), len(lengths), MEMORY).index_put((time, episode), seen)
        return self.choose(seen, self.memory(padded)[0][time, episode])

    def step(self, films: Tensor, images: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One step of B episodes, given their missions' `read`: the logits, and the next memory."""
        seen = self.see(images, films)
        memory = self.memory(seen[None], memory[None])[0][0]
        return self.choose(seen, memory), memory
