"""The compiler as an environment: an episode is a module, and a step is one decision.

`CompilerEnvironment` has Gymnasium's step API and needs no TensorFlow, so PPO's workers stay
light. `py_environment` gives the same as a TF-Agents PyEnvironment.
"""

import contextlib
import hashlib
import os
import random
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import gin
import numpy as np

from tfops.llvm import channel, compiling, decisions, observations, recording, sizes
from tfops.llvm.corpus import Corpus, LoadedModuleSpec
from tfops.outputs import atomic

if TYPE_CHECKING:
    from tf_agents.environments import PyEnvironment

__all__ = ["CompilerEnvironment", "py_environment"]

Observation = dict[str, np.ndarray]


@gin.configurable(module="tfops.llvm")
def modules(corpus: atomic.StrPath) -> Corpus:
    """A corpus for `train_ppo.tasks`, which sends each module to the worker that compiles it."""
    return Corpus(corpus)


@gin.configurable(module="tfops.llvm")
class CompilerEnvironment:
    """Clang, paused at each decision. The last step's reward is the share of bytes saved.

    >>> ir = b"define internal void @g() { fence seq_cst ret void }"
    >>> ir += b"define void @f() { call void @g() ret void }"
    >>> compiler = CompilerEnvironment([LoadedModuleSpec("a", ir)])
    >>> observation, info = compiler.reset()
    >>> compiler.step(observation["inlining_default"])[1:3]
    (0.0, True)

    Args:
        corpus: A corpus folder or its modules. Without one, each `reset` brings its module.
        decision: The name of a kind in `decisions.DECISIONS`, such as "eviction".
        timeout: The seconds that a compile may take, not counting the agent's time.
    """

    def __init__(
        self,
        corpus: atomic.StrPath | Sequence[LoadedModuleSpec] | None = None,
        decision: str = "inlining",
        timeout: float | None = channel.DEFAULT_TIMEOUT,
    ) -> None:
        self._decision = decisions.named(decision)
        self._timeout = timeout
        self.num_actions = self._decision.num_actions
        self._modules = Corpus(corpus) if isinstance(corpus, str | os.PathLike) else corpus
        self._random = random.Random(0)
        self._baselines: dict[tuple[bytes, tuple[str, ...]], int] = {}
        self._compiler: channel.Channel | None = None

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, LoadedModuleSpec] | None = None
    ) -> tuple[Observation | None, dict[str, str]]:
        """Starts on `options["task"]`, or else on a random module that has a decision to make.

        The observation is None for a task that has none.
        """
        if seed is not None:
            self._random.seed(int(seed))
        if options and options.get("task") is not None:
            return self._start(options["task"]), {"module": self._module.name}
        if not self._modules:
            raise ValueError("The environment has no modules. Give it a `corpus`.")
        for index in self._random.sample(range(len(self._modules)), len(self._modules)):
            if (observation := self._start(self._modules[index])) is not None:
                return observation, {"module": self._module.name}
        raise ValueError(
            f"No module has an {self._decision.name} decision to make. Was it built with -Oz?"
        )

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, int]]:
        """Replies, and returns the observation, reward, terminated, truncated and info."""
        if self._compiler is None:
            raise RuntimeError("No compile is under way. Call `reset` first.")
        action, mask = int(action), self._decision.mask
        if not 0 <= action < self.num_actions or (mask and not self._observation[mask][action]):
            rule = f"one that `{mask}` allows" if mask else self._decision.replies
            raise ValueError(f"The action must be {rule}. Received {action}.")
        self._compiler.reply(action)
        if (result := self._advance(self._compiler)) is None:
            return self._observation, 0.0, False, False, {}
        size = sizes.object_bytes(result)
        baseline = self._baseline()
        info = {"policy_bytes": size, "baseline_bytes": baseline}
        return self._observation, recording.size_reward(size, baseline), True, False, info

    def close(self) -> None:
        """Ends the compile that is under way, if any."""
        if self._compiler:
            self._compiler.close()
            self._compiler = None

    def _start(self, module: LoadedModuleSpec) -> Observation | None:
        self.close()
        self._module = module
        self._compiler = compiling.start(module, self._decision, timeout=self._timeout)
        return self._observation if self._advance(self._compiler) is None else None

    def _advance(self, compiler: channel.Channel) -> bytes | None:
        """Takes the next observation or, when there is none, returns the object."""
        with contextlib.ExitStack() as ending:
            ending.callback(self.close)
            if (raw := next(compiler, None)) is None:
                return compiler.finish()
            ending.pop_all()
        self._observation = observations.one(raw, compiler.header)
        return None

    def _baseline(self) -> int:
        key = (hashlib.sha256(self._module.loaded_ir).digest(), tuple(self._module.orig_options))
        if key not in self._baselines:
            plain = compiling.compile_module(self._module, timeout=self._timeout)
            self._baselines[key] = sizes.object_bytes(plain)
        return self._baselines[key]


def py_environment(
    corpus: atomic.StrPath | Sequence[LoadedModuleSpec], decision: str = "inlining"
) -> "PyEnvironment":
    """A TF-Agents PyEnvironment over a corpus. Its specs come from the compiler's header.

    >>> ir = b"define internal void @g() { fence seq_cst ret void }"
    >>> ir += b"define void @f() { call void @g() ret void }"
    >>> environment = py_environment([LoadedModuleSpec("a", ir)])
    >>> int(environment.action_spec().maximum)
    1
    >>> environment.close()

    Args:
        corpus: A corpus folder or its modules.
        decision: The name of a kind in `decisions.DECISIONS`.
    """
    from tfops.agents import environments

    return environments.AsPyEnvironment(lambda: CompilerEnvironment(corpus, decision))
