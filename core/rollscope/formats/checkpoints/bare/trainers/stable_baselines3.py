"""The `policy.pth` of Stable-Baselines3, taken out of its zip."""

from rollscope.formats.checkpoints.bare.conventions import Trainer, tanh_for_ppo

TRAINER = Trainer(
    name="Stable-Baselines3",
    first_layer=r"^(mlp_extractor\.policy_net|q_net\.q_net|actor\.(latent_pi|mu))\.\d*\.?weight",
    activation=tanh_for_ppo,
    divides_pixels=True,
)
