"""Makes a build's `-cc1` line fit to run again on its bitcode, anywhere and without the build."""

import functools
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from tfops.llvm import decisions, jobs, linkage

# These would embed the bitcode again, or choose the output.
_ACTIONS = {"-disable-llvm-passes", "-emit-llvm", "-emit-llvm-bc", "-S", "-emit-obj", "-c"}
_ACTIONS |= {"-emit-llvm-uselists", "-fembed-bitcode", "-Werror"}
# The front end has read these files already, and clang would fail if they were gone.
_READ_WITH_VALUE = {"-ivfsoverlay", "-vfsoverlay", "-include-pch", "-working-directory"}
_READ = (
    *("--warning-suppression-mappings=", "-fsanitize-ignorelist=", "-fprofile-list="),
    *("-fsanitize-system-ignorelist=", "-fxray-attr-list=", "-fxray-always-instrument="),
    *("-fxray-never-instrument=", "-fmodule-file=", "-fmodule-map-file=", "-fdepfile-entry="),
    *("-frandomize-layout-seed-file=", "-working-directory=", "-fthinlto-index="),
)
# LLVM's passes read these, so they are used for as long as they exist.
_PROFILES = (
    *("-fprofile-instrument-use-path=", "-fprofile-sample-use=", "-fprofile-remapping-file="),
    *("-fmemory-profile-use=", "-fbasic-block-sections=list="),
    *("-fsanitize-coverage-allowlist=", "-fsanitize-coverage-ignorelist="),
)
# A build made by tfops-cc records the options of its own channel.
_NOT_THE_BUILDS = {option for kind in decisions.DECISIONS.values() for option in kind.options}
_NOT_THE_BUILDS |= {*linkage.OPTIONS, "-lto-embed-bitcode=post-merge-pre-opt"}


def values(options: Sequence[str], *prefixes: str) -> list[str]:
    """What follows the prefix, in each option that has one of them."""
    return [word[len(p) :] for word in options for p in prefixes if word.startswith(p)]


def profiles(options: Sequence[str]) -> list[str]:
    """The files outside a corpus that have a say in a module's code."""
    return values(options, *_PROFILES)


def anchored(options: Sequence[str], folders: Sequence[Path]) -> tuple[str, ...]:
    """Gives profiles and the ThinLTO index their full paths, by the first folder that has them."""

    def anchor(word: str) -> str:
        for path in values([word], *_PROFILES, "-fthinlto-index="):
            found = next((each / path for each in folders if (each / path).exists()), path)
            return f"{word.removesuffix(path)}{found}"
        return word

    return tuple(map(anchor, options))


def lost_profiles(options: Sequence[str]) -> list[str]:
    """The options whose file is gone. Each file gets a notice, once."""
    lost = [word for word in options if not all(map(os.path.exists, profiles([word])))]
    for path in profiles(lost):
        _notice(path)
    return lost


@functools.cache
def _notice(path: str) -> None:
    logging.getLogger(__name__).warning(
        "The profile %r is gone. Modules are compiled without it, so their code can differ from "
        "the build's.",
        path,
    )


def options_for(options: Sequence[str]) -> list[str]:
    """The options less the input, the output, and all that would touch the build."""
    lost = lost_profiles(options)
    prefixes: tuple[str, ...] = ("-fembed-bitcode=", *_READ)
    if values(lost, _PROFILES[0]):
        prefixes += ("-fprofile-instrument-use=",)
    words = jobs.without_side_outputs(options)
    kept: list[str] = []
    for word in jobs.without(words, {*_ACTIONS, *lost}, {"-o", "-x", *_READ_WITH_VALUE}, prefixes):
        if word in _NOT_THE_BUILDS and kept[-1:] == ["-mllvm"]:
            kept.pop()
        else:
            kept.append(word)
    return kept
