"""Evaluates a saved model or policy with NumPy alone.

from tfops import runtime

answer = runtime.load("model").predict({"area": 48.5, "city": "Oslo"})

policy = runtime.load("policy")
action = policy({"edge_count": 740, "callee_users": 1})
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfops.runtime.policy import Policy, from_bytes, load

__all__ = ["Policy", "from_bytes", "load"]


def __getattr__(name: str) -> object:
    # The compiler wrapper imports `fixed_point`, and must not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfops.runtime import policy

    return getattr(policy, name)
