"""Compiles a corpus module to an object in memory, plainly or with an advisor deciding."""

import os
from collections.abc import Sequence

from tfops.llvm import channel, clang, corpus, decisions, process
from tfops.llvm.advisor_types import Advisor

__all__ = ["compile_module", "for_link", "start"]


def start(
    module: corpus.LoadedModuleSpec,
    decision: decisions.Decision | None = decisions.INLINING_WITH_LINKAGE,
    *,
    flags: Sequence[str] = (),
    timeout: float | None = channel.DEFAULT_TIMEOUT,
    bitcode: bool = False,
) -> channel.Channel:
    """Starts clang on `module`. Answer the channel's observations; `finish` gives the object.

    >>> module = corpus.LoadedModuleSpec("a", b"define void @f() { ret void }")
    >>> with start(module) as compiler:
    ...     compiler.answer(channel.default_advisor), compiler.finish()[1:4]
    (0, b'ELF')

    Args:
        module: What to compile.
        decision: What clang asks about. With None, it asks nothing.
        flags: More `-cc1` flags.
        timeout: The seconds that clang may take, not counting those spent on replies.
        bitcode: Whether to stop where an LTO build does, short of machine code.
    """
    if decision:
        clang.check(clang.find(), decision)
    with open(process.inheritable(os.memfd_create("index")), "wb") as index:
        index.write(module.thinlto_index or b"")
        index.flush()
        path = f"/proc/self/fd/{index.fileno()}" if module.thinlto_index else None
        return channel.Channel(
            corpus.compile_command(module, flags, thinlto_index=path, bitcode=bitcode),
            decision,
            stdin=module.loaded_ir,
            timeout=timeout,
            name=module.name,
            descriptors={index.fileno(): index.fileno()},
        )


def compile_module(
    module: corpus.LoadedModuleSpec,
    advisor: Advisor | None = None,
    decision: decisions.Decision = decisions.INLINING_WITH_LINKAGE,
    *,
    flags: Sequence[str] = (),
    timeout: float | None = channel.DEFAULT_TIMEOUT,
) -> bytes:
    """The module's object file.

    >>> module = corpus.LoadedModuleSpec("a", b"define void @f() { ret void }")
    >>> compile_module(module) == compile_module(module, channel.default_advisor)
    True

    Args:
        module: What to compile.
        advisor: Who decides. Without one, clang decides alone and no channel is open.
        decision: What the advisor decides.
        flags: More `-cc1` flags.
        timeout: The seconds that clang may take, not counting those spent on replies.
    """
    return start(module, decision if advisor else None, flags=flags, timeout=timeout).run(advisor)


def for_link(
    module: corpus.LoadedModuleSpec,
    advisor: Advisor | None = None,
    decision: decisions.Decision = decisions.INLINING_WITH_LINKAGE,
    *,
    flags: Sequence[str] = (),
    timeout: float | None = channel.DEFAULT_TIMEOUT,
) -> bytes:
    """What `tfops-cc` would hand to the linker: an object, or bitcode in an LTO build.

    >>> ir, options = b"define void @f() { ret void }", ("-cc1", "-Oz", "-flto=full")
    >>> for_link(corpus.LoadedModuleSpec("a", ir, None, options))[:2]
    b'BC'

    Args:
        module: What to compile.
        advisor: Who decides. Without one, clang decides alone.
        decision: What the advisor decides.
        flags: More `-cc1` flags.
        timeout: The seconds that each run of clang may take.
    """
    build = module.build
    if decision.backends and build.lto != "backend":
        advisor = None
    if build.lto not in ("full", "thin"):
        return compile_module(module, advisor, decision, flags=flags, timeout=timeout)

    if advisor and decision.linkage and build.markable:
        rehearsal = channel.Transcript(advisor)
        start(module, decision, flags=flags, timeout=timeout, bitcode=True).run(rehearsal.record)
        advisor, decision = rehearsal.replay, decisions.INLINING
    asked = decision if advisor else None
    return start(module, asked, flags=flags, timeout=timeout, bitcode=True).run(advisor)
