"""The particle tasks of Roy et al. (2020), "Promoting Coordination through Policy Regularization".

The arena is [-1, 1]². An action is a force F in [-1, 1]², and each step of 0.1 s sets v ← 0.9 v + 0.1 F and
caps the speed at 1. Agents have radius 0.05, and push each other apart in spread, chase, gather and
intersection.

An observation is in the order of the authors' code, so their model files fit. It opens with the agent's
velocity and position, and other positions are relative to that. The rest is: in spread and gather, the
landmarks and teammates; in bounce, the ball, the target, the teammate and t/T; in compromise, both
landmarks and the teammate; in chase, the teammates, and the prey with their velocities; in intersection,
the others and the agent's exit; in imitation, the agent's two landmarks, and for agent 0 where the
demonstrator is, or for agent 1 which side is active.

Four things differ from that code. The ball bounces when its edge touches the line, checked three times a
step, so it cannot pass through. Bounce's t/T, and a landmark that has moved in compromise, are observed at
once and not a step late; `time_as_offset` restores the former for the authors' models. Intersection's arena
ends at ±1, not ±1.02. Start states come from each episode's own generator.
"""
