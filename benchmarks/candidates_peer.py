"""One run of sb3-contrib's MaskablePPO for `benchmarks.candidates`, in an environment of its own.

It has the library's defaults, with its 2,048 steps an update spread over eight copies, and
`VecNormalize`. It trains until the deadline, and then prints its returns on fresh episodes.
"""

import argparse
import json
import pkgutil
import time

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common import callbacks, env_util, vec_env

from benchmarks import playing

Observation = dict[str, np.ndarray]
_COPIES = 8


class Masked(gymnasium.ObservationWrapper):
    """Offers the observation's mask where MaskablePPO looks for it."""

    def observation(self, observation: Observation) -> Observation:
        self._mask = observation["action_mask"]
        return observation

    def action_masks(self) -> np.ndarray:
        return self._mask != 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the environment's module:class")
    parser.add_argument("size", type=int)
    parser.add_argument("seed", type=int)
    parser.add_argument("deadline", type=float, help="in seconds since 1970")
    parser.add_argument("episodes", type=int)
    given = parser.parse_args()
    torch.set_num_threads(1)  # Faster than the default for networks this small.
    kind = pkgutil.resolve_name(given.name)
    copies = env_util.make_vec_env(lambda: Masked(kind(given.size)), _COPIES, given.seed)
    numbers = [key for key in copies.observation_space.spaces if key != "action_mask"]
    scaler = vec_env.VecNormalize(copies, norm_obs_keys=numbers)
    model = MaskablePPO("MultiInputPolicy", scaler, n_steps=2048 // _COPIES, seed=given.seed)
    model.learn(10**9, callbacks.ConvertCallback(lambda *_: time.time() < given.deadline))

    def act(observation: Observation) -> int:
        seen, mask = scaler.normalize_obs(observation), observation["action_mask"] != 0
        return int(model.predict(seen, deterministic=True, action_masks=mask)[0])

    returns = playing.returns(act, kind(given.size), given.episodes)
    print(json.dumps({"returns": returns, "steps": model.num_timesteps}))


if __name__ == "__main__":
    main()
