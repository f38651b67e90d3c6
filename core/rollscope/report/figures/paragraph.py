"""A pin's protocol as a paragraph for a paper. It states only what the protocol does."""

import re
from collections.abc import Iterator

from rollscope.report.document import Section
from rollscope.wording import listed

# These describe a file or a command, not how the numbers were made.
_LEFT_OUT = ("Command", "Contents")
_SENTENCES = {
    "Step limit": "An episode lasted at most {} steps.",
    "Steps per subgoal": "The high level set a subgoal every {} steps.",
    "Rules checked on seeds": "Rules were checked on the episodes from seeds {}.",
    "Learned from": "It was learned from {}.",
    "Computed with": "Rollscope's fast paths were used ({}).",
}


def paragraph(section: Section) -> str:
    facts = {label: fact for label, fact in section.protocol if label not in _LEFT_OUT and "\n" not in fact}
    sentences = [section.headline] if section.kind == "film" else []
    if env := facts.pop("Env", ""):
        several = "; " in env or " and " in env
        envs = env.split("; ")
        sentences.append(f"The environment{'s were' if several else ' was'} {listed(envs, len(envs))}.")
    sentences += _episodes(facts.pop("Episodes", ""), facts.pop("Seeds", ""))
    if actions := facts.pop("Actions", ""):
        varied = ", depending on the policy" * ("; " in actions)
        sentences.append(f"Actions were {_either(actions)}{varied}.")
    interval = facts.pop("Interval", "")
    for label, fact in facts.items():
        if label in _SENTENCES:
            sentences.append(_SENTENCES[label].format(_either(fact) if fact[0].isdigit() else fact))
        elif label == "Method":
            sentences.append(re.sub(r"(?<=over seeds), with .*", ".", fact))  # The interval comes next.
        else:
            sentences.append(f"{label}: {fact.rstrip('.')}.")
    if found := re.fullmatch(r"(.+), ([\d.]+%)(; .+)?", interval):
        sentences.append(f"Intervals are {found[2]} ({found[1]}{found[3] or ''}).")
    elif interval:
        sentences.append(f"Uncertainty: {interval}.")
    sentences.append(f"The analysis was made with {f'Rollscope {section.version}'.strip()}.")
    return " ".join(filter(None, sentences))


def paragraph_and_notes(section: Section) -> str:
    """A note may say that runs were left out, or how a checkpoint was chosen, which a paper must too."""
    notes = "\n".join(f"- {note}" for note in section.notes)
    return "\n\n".join(filter(None, [paragraph(section), notes and f"Notes:\n{notes}"]))


def _episodes(episodes: str, seeds: str) -> Iterator[str]:
    starts = []
    for part in filter(None, seeds.split("; ")):
        if part.startswith("Training seeds "):
            yield f"Training used {part.removeprefix('Training ')}."
        elif part.endswith(" for each"):
            yield f"Each algorithm has {part.removesuffix(' for each')} on each task."
        else:
            starts.append(re.sub("^(episodes|from) ", "", part))
    seed = "seed" if len(starts) == 1 and starts[0].isdigit() else "seeds"
    origin = f"started from {seed} {' or '.join(starts)}" if starts else ""
    if counts := re.fullmatch(r"(\d[\d,]*(?:; \d[\d,]*)*)(.*)", episodes):
        noun = "episode" if counts[1] == "1" else "episodes"
        yield f"The results cover {_either(counts[1])} {noun}{counts[2]}{origin and f', {origin}'}."
    else:
        yield from (episodes and f"Episodes: {episodes}.", origin and f"Episodes {origin}.")


def _either(variants: str) -> str:
    *first, last = variants.split("; ")
    return f"{', '.join(first)} or {last}" if first else last
