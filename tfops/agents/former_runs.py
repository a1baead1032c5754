"""Lets the runs of earlier releases resume under the rules with which they began.

Their checkpoints do not name the settings that came later. A run keeps its "rules" for good:

0. Every array's elements shared their edges, and Gymnasium's spaces were not read.
1. The network was flat. No mask was found unasked. Cloning validated on random rows, took
   `x[0]` as a feature of its own, and took the compiler's own answer as an input.
2. Today's.
"""

from tfops.training import runs

RULES = 2


def rules_of(saved: runs.Checkpoint | None) -> int:
    if saved is None:
        return RULES
    return int(saved.settings.get("rules", "activation" in saved.settings))


def cloning_settings(rules: int) -> dict[str, object]:
    """The value of each setting from before it was stored."""
    return {"rules": rules, "activation": "relu", "network": "flat"}


def ppo_settings(rules: int) -> dict[str, object]:
    """The value of each setting from before it was stored."""
    later = {"refit": False, "pooled": True, "anneal_steps": None, "teacher": None}
    return cloning_settings(rules) | later
