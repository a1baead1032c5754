"""What a command would do: read from its words where they are certain, else asked of the driver."""

from tfops.llvm import builds, clang
from tfops.llvm.wrapper import arguments

_RECORD_THE_COMMAND = {"-record-command-line", "-dwarf-debug-flags", "-fembed-bitcode=all"}


class Meaning:
    """One run of clang's driver. `levels` are the only ones that the caller needs to know about.

    Attributes:
        jobs: The driver's jobs, if it had to be asked.
        compiles: Those in which LLVM's passes run.
        at_level: Whether there are compiles, and all are at one of the `levels`.
        links_thinly: Whether lld then runs ThinLTO's back ends, at one of the `levels`.
        records_command: Whether the command line itself ends up in an object.
    """

    def __init__(
        self, request: arguments.Request, driver: list[str], compiler: str, levels: list[str]
    ) -> None:
        self.jobs: list[list[str]] = []
        self.compiles: list[builds.Build] = []
        target = request.sure and request.level and clang.usual_target(compiler)
        if target and request.plain:
            cxx = driver != [compiler] or any(
                name.endswith(builds.CXX_SUFFIXES) for name in request.sources
            )
            self.compiles = [builds.Build(request.words, target=target, cxx=cxx)]
        elif not request.sure or request.level in levels or (request.level and not target):
            self._ask(request, driver)
        self.at_level = bool(self.compiles) and all(b.level in levels for b in self.compiles)
        last = self.jobs[-1] if self.jobs else [""]
        thin = "lld" in last[0] and "-plugin-opt=thinlto" in last
        self.links_thinly = thin and request.level in levels
        self.records_command = request.records_command or any(
            _RECORD_THE_COMMAND.intersection(job) for job in self.jobs
        )

    def _ask(self, request: arguments.Request, driver: list[str]) -> None:
        """This costs a start of clang, about as much as a small C file does."""
        from tfops.llvm import jobs

        if request.words[:1] != ["-cc1"] and "-###" not in request.words:
            self.jobs = jobs.ask([*driver, *request.arguments])
        found = (builds.Build(job) for job in self.jobs if job[1:2] == ["-cc1"])
        self.compiles = [build for build in found if build.optimizes]
