"""Evaluates a saved policy with NumPy alone.

from tfops import runtime

policy = runtime.load("policy")
action = policy({"edge_count": 740, "callee_users": 1})
"""

from tfops.runtime.policy import Policy, from_bytes, load

__all__ = ["Policy", "from_bytes", "load"]
