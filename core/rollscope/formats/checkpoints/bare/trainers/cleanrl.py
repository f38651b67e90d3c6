"""CleanRL's single-file scripts."""

from rollscope.formats.checkpoints.bare.conventions import Trainer, tanh_for_ppo

TRAINER = Trainer(
    name="CleanRL",
    first_layer=r"^(actor_mean|network)\.0\.",
    activation=tanh_for_ppo,
    divides_pixels=True,
    is_copied=True,
)
