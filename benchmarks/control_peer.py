"""One run of Stable-Baselines3's PPO for `benchmarks.control`, in an environment of its own.

The settings are those that the RL Baselines3 Zoo publishes for each task. It prints when the
trained model was saved, and then that model's mean return over 100 fresh episodes.
"""

import argparse
import functools
import json
import tempfile
import time
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common import callbacks, env_util, vec_env

from benchmarks import playing

# The copies of the environment, the steps, whether to use VecNormalize, and PPO's arguments.
PUBLISHED: dict[str, tuple[int, int, bool, dict[str, Any]]] = {
    "CartPole-v1": (8, 100_000, False, {
        "n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8,
        "learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left,
    }),
    "Acrobot-v1": (16, 1_000_000, True, {"n_steps": 256, "n_epochs": 4, "gae_lambda": 0.94}),
    "Pendulum-v1": (4, 100_000, False, {
        "n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4,
    }),
}  # fmt: skip
_STEPS_BETWEEN_CHECKS, _EPISODES_A_CHECK = 8192, 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PUBLISHED)
    parser.add_argument("readings", choices=playing.READINGS)
    parser.add_argument("seed", type=int)
    parser.add_argument("--target", type=float)
    given = parser.parse_args()
    torch.set_num_threads(1)  # Faster than the default for networks this small.
    copies, steps, normalize, settings = PUBLISHED[given.name]
    make = functools.partial(playing.make, given.name, given.readings)

    def vector(count: int, seed: int, training: bool) -> Any:
        envs = env_util.make_vec_env(make, count, seed)
        if normalize or given.readings != "plain":
            # Only the readings are distorted, so rewards are scaled only if the settings say so.
            rewards, gamma = training and normalize, settings.get("gamma", 0.99)
            return vec_env.VecNormalize(envs, training, norm_reward=rewards, gamma=gamma)
        return envs

    model = PPO("MlpPolicy", vector(copies, given.seed, True), seed=given.seed, **settings)
    check = None
    if given.target is not None:
        check = callbacks.EvalCallback(
            vector(_EPISODES_A_CHECK, given.seed + 1000, False),
            callbacks.StopTrainingOnRewardThreshold(given.target),
            n_eval_episodes=_EPISODES_A_CHECK,
            eval_freq=_STEPS_BETWEEN_CHECKS // copies,
            verbose=0,
        )
    model.learn(steps, check)
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model")
    figures = {"ended": time.time(), "cpu": time.process_time(), "steps": model.num_timesteps}
    scaler = model.get_vec_normalize_env()

    def act(observation: Any) -> Any:
        seen = scaler.normalize_obs(observation) if scaler else observation
        return model.predict(seen, deterministic=True)[0]

    print(json.dumps({**figures, "return": playing.play(act, make()).mean_return}))


if __name__ == "__main__":
    main()
