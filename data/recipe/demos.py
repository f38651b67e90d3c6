"""The demo's BabyAI set and its validation set, played by the bot."""

from data.recipe.scratch import scratch_workspace
from rollscope.demos.api import generate_demos
from rollscope.files import DEMO_FOLDER

LEVEL = "BabyAI-PutNextLocal-v0"
PATH = DEMO_FOLDER / "demos" / f"{LEVEL}_agent.pkl"


def main() -> None:
    if not PATH.exists():
        with scratch_workspace():
            generate_demos(env=LEVEL, path=PATH, episodes=500, valid_episodes=100)


if __name__ == "__main__":
    main()
