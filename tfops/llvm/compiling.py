"""Compiles a corpus module to an object in memory, plainly or with an advisor deciding."""

import os
from collections.abc import Callable, Sequence

from tfops.formats import logformat
from tfops.llvm import channel, clang, corpus, process

__all__ = ["Advisor", "compile_module", "start"]

Advisor = Callable[[logformat.Header], Callable[[bytes], int]]


def start(
    module: corpus.LoadedModuleSpec,
    decision: channel.Decision | None = channel.INLINING_WITH_LINKAGE,
    *,
    flags: Sequence[str] = (),
    timeout: float | None = channel.DEFAULT_TIMEOUT,
) -> channel.Channel:
    """Starts clang on `module`. Answer the channel's observations; `finish` gives the object."""
    if decision and decision is not channel.EVICTION:
        clang.check(clang.find())
    with open(process.inheritable(os.memfd_create("index")), "wb") as index:
        index.write(module.thinlto_index or b"")
        index.flush()
        path = f"/proc/self/fd/{index.fileno()}" if module.thinlto_index else None
        return channel.Channel(
            corpus.compile_command(module, flags, thinlto_index=path),
            decision,
            stdin=module.loaded_ir,
            timeout=timeout,
            name=module.name,
            descriptors={index.fileno(): index.fileno()},
        )


def compile_module(
    module: corpus.LoadedModuleSpec,
    advisor: Advisor | None = None,
    decision: channel.Decision = channel.INLINING_WITH_LINKAGE,
    *,
    flags: Sequence[str] = (),
    timeout: float | None = channel.DEFAULT_TIMEOUT,
) -> bytes:
    """The module's object file. Without an advisor, clang decides alone and no channel is open."""
    with start(module, decision if advisor else None, flags=flags, timeout=timeout) as compiler:
        if advisor:
            compiler.answer(advisor)
        return compiler.finish()
