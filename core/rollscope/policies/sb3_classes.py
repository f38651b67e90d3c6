"""The classes that a Stable-Baselines3 zip may name without `--import`."""

_VARIANTS = ("CnnPolicy", "MultiInputPolicy")
_ACTIVATIONS = (
    "CELU", "ELU", "GELU", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU", "LogSigmoid", "Mish", "PReLU",
    "ReLU", "ReLU6", "SELU", "SiLU", "Sigmoid", "Softplus", "Softsign", "Tanh", "Tanhshrink",
)  # fmt: skip
_KNOWN = {
    "stable_baselines3.common.policies": (
        "ActorCriticPolicy",
        "ActorCriticCnnPolicy",
        "MultiInputActorCriticPolicy",
    ),
    "stable_baselines3.dqn.policies": ("DQNPolicy", *_VARIANTS),
    "stable_baselines3.sac.policies": ("SACPolicy", *_VARIANTS),
    "stable_baselines3.td3.policies": ("TD3Policy", *_VARIANTS),
    "sb3_contrib.ars.policies": ("ARSPolicy", "ARSLinearPolicy"),
    "sb3_contrib.crossq.policies": ("CrossQPolicy",),
    "sb3_contrib.qrdqn.policies": ("QRDQNPolicy", *_VARIANTS),
    "sb3_contrib.tqc.policies": ("TQCPolicy", *_VARIANTS),
    "sb3_contrib.common.maskable.policies": (
        "MaskableActorCriticPolicy",
        "MaskableActorCriticCnnPolicy",
        "MaskableMultiInputActorCriticPolicy",
    ),
    "sb3_contrib.common.recurrent.policies": (
        "RecurrentActorCriticPolicy",
        "RecurrentActorCriticCnnPolicy",
        "RecurrentMultiInputActorCriticPolicy",
    ),
    "stable_baselines3.common.torch_layers": ("FlattenExtractor", "NatureCNN", "CombinedExtractor"),
    "torch.nn.modules.activation": _ACTIVATIONS,
    "torch.nn.modules.linear": ("Identity",),
}


def is_known_class(reference: str) -> bool:
    module, _, name = reference.partition(":")
    return name in _KNOWN.get(module, ())
