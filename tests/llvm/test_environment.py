import subprocess

import numpy as np
import pytest

from tests.llvm import programs
from tfops.llvm import environment

pytestmark = pytest.mark.clang


def size_by_binutils(folder, *flags):
    programs.build(folder, "a.c", programs.CALLS, *flags)
    lines = subprocess.check_output(["size", "-A", folder / "a.o"], text=True).splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith((".text", ".eh_frame")))


def test_the_last_step_pays_the_share_of_bytes_saved(tmp_path):
    baseline = size_by_binutils(tmp_path)
    never = size_by_binutils(tmp_path, "-Xclang", "-fno-inline")
    compiler = environment.CompilerEnvironment([programs.module(programs.CALLS)])
    observation, _ = compiler.reset()
    assert observation["callee_users"].shape == ()
    rewards, ends = zip(*(compiler.step(0)[1:3] for _ in range(3)), strict=True)
    assert rewards == (0, 0, pytest.approx(1 - (never + 0.01) / (baseline + 0.01)))
    assert rewards[-1] < 0
    assert ends == (False, False, True)
    with pytest.raises(RuntimeError, match="Call `reset`"):
        compiler.step(0)


def test_modules_without_decisions_are_passed_over(tmp_path):
    folder = programs.write_corpus(tmp_path, quiet=programs.NO_CALLS, calls=programs.CALLS)
    compiler = environment.CompilerEnvironment(folder)
    assert {compiler.reset(seed=seed)[1]["module"] for seed in range(3)} == {"calls"}
    assert compiler.reset(options={"task": programs.module(programs.NO_CALLS)})[0] is None
    with pytest.raises(ValueError, match="No module has an eviction decision"):
        environment.CompilerEnvironment([programs.module(programs.NO_CALLS)], "eviction").reset()


def test_a_masked_action_never_reaches_the_compiler():
    compiler = environment.CompilerEnvironment([programs.module(programs.CROWDED)], "eviction")
    observation, _ = compiler.reset()
    assert observation["mask"].shape == (33,)
    with pytest.raises(ValueError, match="one that `mask` allows"):
        compiler.step(observation["mask"].argmin())
    compiler.close()


def test_tf_agents_accepts_the_environment():
    from tf_agents.environments import utils

    compiler = environment.py_environment([programs.module(programs.CALLS)])
    assert compiler.observation_spec()["inlining_default"].dtype == np.int64
    step = compiler.reset()
    while not step.is_last():
        step = compiler.step(step.observation["inlining_default"])
    assert step.reward == 0
    utils.validate_py_environment(compiler, episodes=2)
    compiler.close()
