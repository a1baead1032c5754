"""Compiles a corpus module to an object in memory, plainly or with an advisor deciding."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from tfops.llvm import channel, clang, corpus, decisions, process, replay
from tfops.llvm.advisor_types import Advisor
from tfops.workers import threads

__all__ = ["compile_module", "for_link", "start"]

Result = TypeVar("Result")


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
    options = replay.options_for(module.orig_options or ("-cc1", "-Oz"))
    if options[:1] != ["-cc1"]:  # A `global_command_override` may be written for the driver.
        options.append("-c")
    else:
        options.append("-emit-llvm-bc" if bitcode else "-emit-obj")
    with open(process.memory_file(module.thinlto_index or b""), "rb") as index:
        if module.thinlto_index:
            options.append(f"-fthinlto-index=/proc/self/fd/{index.fileno()}")
            options += ["-mllvm", "-thinlto-assume-merged"]
        return channel.Channel(
            [clang.find(), *options, *flags, "-x", "ir", "-", "-o", "-"],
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
    """As `compile_module`, with the same arguments, but gives bitcode in an LTO build.

    >>> ir, options = b"define void @f() { ret void }", ("-cc1", "-Oz", "-flto=full")
    >>> for_link(corpus.LoadedModuleSpec("a", ir, None, options))[:2]
    b'BC'
    """
    build = module.build
    if decision.backends and build.lto != "backend":
        advisor = None

    def run(advisor: Advisor | None, decision: decisions.Decision) -> bytes:
        asked = decision if advisor else None
        bitcode = build.before_lto
        return start(module, asked, flags=flags, timeout=timeout, bitcode=bitcode).run(advisor)

    if not (advisor and decision.linkage and build.before_lto and build.markable):
        return run(advisor, decision)
    rehearsal = channel.Transcript(advisor)
    run(rehearsal.record, decision)
    return run(rehearsal.replay, decisions.INLINING)


def each(
    function: Callable[[corpus.LoadedModuleSpec], Result],
    modules: Sequence[corpus.LoadedModuleSpec],
    workers: int | None,
) -> Iterator[Result | channel.CompileError]:
    """Calls `function` on several modules at once. Each is read only when its turn comes."""

    def attempt(position: int) -> Result | channel.CompileError:
        try:
            return function(modules[position])
        except channel.CompileError as error:
            return error

    return threads.commands_in_order(attempt, range(len(modules)), workers)
