"""The real worker for evolution strategies. It runs clang, and never imports TensorFlow."""

from collections.abc import Callable, Sequence

import gin

from tfops import runtime
from tfops.llvm import advisors, channel, compiling, decisions, linking, sizes
from tfops.llvm.corpus import LoadedModuleSpec

__all__ = ["InliningWorker"]


@gin.configurable(module="tfops.llvm")
class InliningWorker:
    """Scores a policy by code size. In gin: `evolve.worker = @InliningWorker`.

    >>> module = LoadedModuleSpec("a", b"define void @f() { ret void }")
    >>> InliningWorker().compile(None, [module]) > 0
    True

    Args:
        policy: `runtime.Policy.to_bytes()` of the policy whose parameters are being tried.
        timeout: Seconds for one compile.
    """

    def __init__(self, policy: bytes | None = None, timeout: float = channel.DEFAULT_TIMEOUT):
        self._policy = runtime.from_bytes(policy) if policy else None
        self._timeout = timeout

    def compile(self, policy: bytes | None, modules: Sequence[LoadedModuleSpec]) -> int:
        """The objects' code and data bytes, under flat float32 parameters or, for None, clang."""
        return sum(map(sizes.object_bytes, self._objects(policy, modules).values()))

    def compile_corpus_and_evaluate(
        self,
        modules: Sequence[LoadedModuleSpec],
        function_index_path: object,
        bb_trace_path: object,
        policy_as_bytes: bytes | None,
    ) -> int:
        """The bytes that the linker keeps of all the modules. Size needs neither path."""
        objects = self._objects(policy_as_bytes, modules, compiling.for_link)
        options = dict(zip(objects, (module.build for module in modules), strict=True))
        linked = linking.linked_sizes(objects, options=options)
        return sum(size.total for size in linked.values())

    def _objects(
        self,
        parameters: bytes | None,
        modules: Sequence[LoadedModuleSpec],
        make: Callable[..., bytes] = compiling.compile_module,
    ) -> dict[str, bytes]:
        advisor, decision = None, decisions.INLINING
        if parameters is not None:
            if self._policy is None:
                raise ValueError(
                    "InliningWorker needs the policy that the parameters belong to. "
                    "Pass `policy=runtime.load(folder).to_bytes()`."
                )
            self._policy.set_parameters(parameters)
            decision = decisions.of(self._policy.description)
            advisor = advisors.from_policy(self._policy, decision)
        return {
            f"{number:09} {module.name}": make(
                module, advisor, decision, flags=linking.SECTION_FLAGS, timeout=self._timeout
            )
            for number, module in enumerate(modules)
        }
