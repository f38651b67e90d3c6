"""What an env may offer beyond Gymnasium's API, to be filmed without being simulated again."""

from typing import Protocol, runtime_checkable

from rollscope.episode import Array, Episode


@runtime_checkable
class Posable(Protocol):
    """Gymnasium's MuJoCo envs are adapted to this in `rollout.poses`."""

    def get_pose(self) -> Array:
        """A flat vector of fixed length that holds everything that is drawn."""

    def set_pose(self, pose: Array) -> None: ...


@runtime_checkable
class DrawsEpisodes(Protocol):
    """For envs whose film shows more than the present state: a trail, or a policy's subgoal."""

    def draw_episode(self, episode: Episode, step: int) -> Array:
        """uint8 [height, width, 3] of `episode.poses[step]`, for step in 0..T."""
