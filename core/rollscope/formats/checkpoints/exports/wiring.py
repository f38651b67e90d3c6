"""Works out from a graph which output is the action, how it ends, and which inputs are memory."""

import re
from collections.abc import Iterator

from rollscope.policies.exported import Ending, Graph, Node, Wiring
from rollscope.policies.operations import UnknownOperationError

_SHAPE_ONLY = {"shape", "size"}
_REARRANGING = {"identity", "cast", "clone", "reshape", "view", "flatten", "squeeze", "unsqueeze", "expand"}
_REARRANGING |= {"transpose"}
_LAYERS = {"gemm", "matmul", "linear", "addmm"}
_RANDOM = re.compile("random|multinomial|bernoulli")
_ACTION = re.compile(r"(?i)(deterministic_\w*)?actions?|mus?|means?|logits|q_?values")
_VALUE = re.compile(r"(?i)value|critic|(^|\W)vf?\b")
_OTHER = re.compile(r"(?i)std|sig(?!moid)|log_?(p|var)|entropy")
_DIRECTION = re.compile(r"(?i)(in|out)(put)?|new|next|prev|[\W_]")


class Analysis:
    """Raises `UnknownOperationError` for a graph that is no agent, or leaves open which output acts."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._makers = {name: node for node in graph.nodes for name in node.outputs}
        self._varying = set(graph.inputs)
        for node in graph.nodes:
            if node.operation not in _SHAPE_ONLY and not self._varying.isdisjoint(node.inputs):
                self._varying.update(node.outputs)
        self._examples = dict(zip(graph.outputs, graph.compile(graph.outputs)(graph.inputs), strict=True))
        memory = self._memory()
        outputs = [name for name in graph.outputs if name not in memory.values() and name in self._varying]
        shapes = [self._examples[name].shape for name in outputs]
        self.is_sb3_policy = shapes[1:] == [(1, 1), (1,)] and not any(map(_ACTION.fullmatch, outputs[1:]))
        """It gives actions, values and log-probabilities."""
        action = self._action(outputs)
        if any(_RANDOM.search(node.operation) for node in self._behind(action)):
            raise UnknownOperationError(
                "it draws its own random numbers, so no episode could be repeated (in Stable-Baselines3, "
                "export with deterministic=True)"
            )
        values = [one for one in outputs if one != action and _VALUE.search(self.label(one))]
        values = [one for one in values if self._examples[one].size == 1]
        value = outputs[1] if self.is_sb3_policy else next(iter(values), None)
        self.wiring = Wiring(action=action, ending=self._ending(action), value=value, memory=memory)
        scores = [node.inputs[0] for node in self._choices(action)]
        self.size = sum(one.size for one in graph.compile(scores or [action])(graph.inputs))
        """Of the continuous action, or of the scores that discrete ones are picked from."""

    @property
    def trainer(self) -> str | None:
        """One whose way from the output to the env is fixed."""
        graph, action = self._graph, self.wiring.action
        weights = " ".join(name for node in self._behind(action) for name in node.inputs)
        is_sac = self.wiring.ending == "tanh" and "latent_pi" in weights
        if is_sac or (self.is_sb3_policy and re.search(r"action_net|\bCONSTANTS", weights)):
            return "Stable-Baselines3"
        is_named = graph.observation == "obs" and re.match(r"actions (mlp|actor)\.\d", self.label(action))
        return (
            "rsl_rl"
            if is_named or re.search("rsl_rl|legged_gym|_TorchPolicyExporter", graph.origin)
            else None
        )

    @property
    def first_operation(self) -> str:
        """The first thing that is done to an observation's numbers."""
        seen = {self._graph.observation}
        for node in self._graph.nodes:
            if node.operation not in _SHAPE_ONLY and not seen.isdisjoint(node.inputs):
                if node.operation not in _REARRANGING:
                    return node.operation
                seen.update(node.outputs)
        return ""

    def label(self, name: str) -> str:
        """An output's name, and those of the weights in the layer that gives it."""
        layers = [node for node in self._behind(name, _LAYERS) if node.operation in _LAYERS]
        return " ".join([name, *(one for node in layers for one in node.inputs if one not in self._varying)])

    def _memory(self) -> dict[str, str]:
        graph, memory = self._graph, dict(self._graph.memory)
        for name in [one for one in list(graph.inputs)[1:] if one not in memory]:
            free = [one for one in graph.outputs[1:] if one not in memory.values()]
            fitting = [one for one in free if self._examples[one].shape == graph.inputs[name].shape]
            alike = [one for one in fitting if _DIRECTION.sub("", one) == _DIRECTION.sub("", name)]
            if not alike and not (fitting and graph.inputs[name].ndim == 3):
                raise UnknownOperationError(
                    f"it takes '{name[:60]}' beside the observation, and gives no recurrent state to match"
                )
            memory[name] = (alike or fitting)[0]
        return memory

    def _action(self, outputs: list[str]) -> str:
        if self.is_sb3_policy or len(outputs) == 1:
            return outputs[0]
        plain = [one for one in outputs if not _OTHER.search(self.label(one).partition(" ")[0])]
        for fitting in (
            [one for one in plain if self._choices(one)],
            [one for one in plain if _ACTION.fullmatch(one)],
            [
                one
                for one in plain
                if not _VALUE.search(self.label(one)) and not _OTHER.search(self.label(one))
            ],
            [one for one in plain if self._examples[one].size > 1],
        ):
            if len(fitting) == 1:
                return fitting[0]
        raise UnknownOperationError(f"nothing says which of its {len(outputs)} outputs is the action")

    def _choices(self, name: str) -> list[Node]:
        """The argmax operations whose indices it holds."""
        last = list(self._behind(name, {"argmax"}))
        is_plain = all(node.operation in {"argmax", "concat", "cat", *_REARRANGING} for node in last)
        return [node for node in last if node.operation == "argmax"] if is_plain else []

    def _ending(self, action: str) -> Ending:
        if self._choices(action):
            return "index"
        last = [node.operation for node in self._behind(action, _LAYERS)]
        if self._examples[action].dtype.kind != "f" or "argmax" in last:
            raise UnknownOperationError("it gives whole numbers that are not simply the best action's index")
        last = [one for one in last if one not in _REARRANGING | _LAYERS]
        if last[:1] == ["softmax"]:
            return "softmax"
        if last[:1] == ["tanh"]:
            return "tanh"
        return "linear" if set(last) <= {"add"} else "scaled"

    def _behind(self, name: str, stops: set[str] | None = None) -> Iterator[Node]:
        """The operations whose numbers reach it, the nearest first. `stops` leaves out work on constants."""
        names, seen = [name], {name}
        for one in names:
            node = self._makers.get(one)
            if node is not None and (stops is None or one in self._varying):
                yield node
                if node.operation not in _SHAPE_ONLY | (stops or set()):
                    names += [new for new in dict.fromkeys(node.inputs) if new not in seen]
                    seen.update(node.inputs)
