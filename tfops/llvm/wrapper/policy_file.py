"""Makes an advisor from the runtime's file, without NumPy where the policy allows.

The usual inlining policy is an encoder, dense ReLU layers and the largest score. Any other, and
any file or compiler that is at fault, goes to `tfops.runtime`, which evaluates or explains it.
"""

from __future__ import annotations

import os
import struct
import zlib

from tfops.llvm import cache, decisions
from tfops.runtime.fixed_point import Policy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfops.formats import logformat
    from tfops.llvm.advisor_types import Advisor, Decide

_FILE_NAME = "policy.tfops"


def load(directory: str) -> tuple[Advisor, decisions.Decision]:
    """The advisor for an export's folder, or for a run that holds one, and what it decides."""
    if not os.path.exists(directory):
        relative = "" if os.path.isabs(directory) else f" in {os.getcwd()}; give its full path"
        raise FileNotFoundError(
            "TFOPS_POLICY must be `default` or an exported policy's folder. "
            f"There is no {directory}{relative}."
        )
    if not os.path.exists(f"{directory}/{_FILE_NAME}") and os.path.isdir(f"{directory}/policy"):
        directory = f"{directory}/policy"
    try:
        with open(os.path.join(directory, _FILE_NAME), "rb") as file:
            policy = Policy(_latest(file.read()))
    except (NotImplementedError, OSError, ValueError, LookupError, TypeError, struct.error):
        return _with_numpy(directory)

    def advisor(header: logformat.Header) -> Decide:
        slowly: Decide | None = None
        try:
            quickly = bind(policy, header)
        except (NotImplementedError, OverflowError):
            return _with_numpy(directory)[0](header)

        def decide(observation: bytes) -> int:
            nonlocal slowly
            try:
                return quickly(observation)
            except OverflowError:
                slowly = slowly or _with_numpy(directory)[0](header)
                return slowly(observation)

        return decide

    return advisor, decisions.of(policy.description)


def _with_numpy(directory: str) -> tuple[Advisor, decisions.Decision]:
    # One decision at a time gains nothing from threads, and the build has other uses for cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tfops.llvm import advisors

    return advisors.load(directory)


def _latest(content: bytes) -> bytes:
    """A file in the latest format. Upgrading takes NumPy, so the result is kept in the cache."""
    if not content.startswith(b"tfops-runtime 1 "):
        return content
    path = f"{cache.folder()}/policy-2-{len(content)}-{zlib.crc32(content)}"
    if not os.path.exists(path):
        from tfops import runtime
        from tfops.outputs import atomic

        atomic.write_bytes(path, runtime.from_bytes(content).to_bytes())
    with open(path, "rb") as file:
        return file.read()


def bind(policy: Policy, header: logformat.Header) -> Decide:
    """The action for an observation. A value too large for it raises OverflowError."""
    layout = {(spec.code, spec.size) for spec in header.features.values()}
    if layout != {("q", 1)} or policy.actions != 2:
        raise NotImplementedError
    return policy.bind(header.features)
