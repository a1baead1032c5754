"""One run of Stable-Baselines3's PPO for `benchmarks.control`, in an environment of its own.

The settings are those that the RL Baselines3 Zoo publishes for each task. One process trains
and saves a model. Another, with `--score`, prints its mean return over 100 fresh episodes.
"""

import argparse
import functools
import json
from pathlib import Path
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


def _vector(name: str, readings: str, count: int, seed: int, training: bool) -> vec_env.VecEnv:
    _, _, normalize, settings = PUBLISHED[name]
    envs = env_util.make_vec_env(functools.partial(playing.make, name, readings), count, seed)
    if normalize or readings != "plain":
        # Only the readings are distorted, so rewards are scaled only if the settings say so.
        rewards, gamma = training and normalize, settings.get("gamma", 0.99)
        return vec_env.VecNormalize(envs, training, norm_reward=rewards, gamma=gamma)
    return envs


def train(name: str, readings: str, folder: Path, seed: int, target: float | None) -> int:
    """Saves a model in `folder`, and returns the steps that it took."""
    copies, steps, _, settings = PUBLISHED[name]
    model = PPO("MlpPolicy", _vector(name, readings, copies, seed, True), seed=seed, **settings)
    check = None
    if target is not None:
        check = callbacks.EvalCallback(
            _vector(name, readings, _EPISODES_A_CHECK, seed + 1000, False),
            callbacks.StopTrainingOnRewardThreshold(target),
            n_eval_episodes=_EPISODES_A_CHECK,
            eval_freq=_STEPS_BETWEEN_CHECKS // copies,
            verbose=0,
        )
    model.learn(steps, check)
    model.save(folder / "model")
    if scaler := model.get_vec_normalize_env():
        scaler.save(folder / "scaler")
    return model.num_timesteps


def score(name: str, readings: str, folder: Path) -> float:
    model, scaler = PPO.load(folder / "model"), None
    if (folder / "scaler").exists():
        scaler = vec_env.VecNormalize.load(folder / "scaler", _vector(name, readings, 1, 0, False))

    def act(observation: Any) -> Any:
        seen = scaler.normalize_obs(observation) if scaler else observation
        return model.predict(seen, deterministic=True)[0]

    return playing.play(act, playing.make(name, readings)).mean_return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PUBLISHED)
    parser.add_argument("readings", choices=playing.READINGS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target", type=float)
    parser.add_argument("--score", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(1)  # Faster than the default for networks this small.
    run = given.name, given.readings, given.folder
    if given.score:
        print(json.dumps({"return": score(*run)}))
    else:
        print(json.dumps({"steps": train(*run, given.seed, given.target)}))


if __name__ == "__main__":
    main()
