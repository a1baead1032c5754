"""Compiles an export's C into a program, and runs rows through it in a process of its own."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfops.checks.answers import Answers, Rows, by_row, row_count
from tfops.codegen.c.header import Interface, Member
from tfops.runtime import observations

_SECONDS = 600
# Rows travel as packed fields, so the structs may be laid out in any way. A word ends in a zero.
# The tables come before the C library's headers, whose macros might have a member's name.
_DRIVER = """\
#include "model.c"

typedef struct {{ size_t holder, offset, bytes, words; }} check_field;
static const check_field check_inputs[] = {{{inputs}}}, check_outputs[] = {{{outputs}}};

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK_EACH(fields) \\
  for (field = fields; field < fields + sizeof fields / sizeof *field; field++) \\
    for (row = 0; row < rows; row++)

int main(int count, char **arguments) {{
  const size_t sizes[] = {{{sizes}}}, rows = atol(arguments[1]), bytes = atol(arguments[count - 1]);
  char *given = (char *)malloc(bytes), *next = given, *structs[3] = {{0}};
  const check_field *field;
  size_t row;
  if (!given || fread(given, 1, bytes, stdin) != bytes) return 1;
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
    if (!(structs[i] = (char *)calloc(rows, sizes[i]))) return 1;
  CHECK_EACH(check_inputs) {{
    char *to = structs[field->holder] + row * sizes[field->holder] + field->offset;
    memcpy(to, next, field->bytes);
    next += field->bytes;
    for (size_t i = 0; i < field->words; i++, next += strlen(next) + 1) ((char **)to)[i] = next;
  }}
  row = 0;
  {name}_run_many({arguments}, rows - rows / 4);
  for (row = rows - rows / 4; row < rows; row++) {name}_run({arguments});
  CHECK_EACH(check_outputs) {{
    char *from = structs[field->holder] + row * sizes[field->holder] + field->offset;
    fwrite(from, 1, field->bytes, stdout);
    for (size_t i = 0; i < field->words; i++) printf("%s%c", ((char **)from)[i], 0);
  }}
  for (size_t i = 0; i < 3; i++) free(structs[i]);
  free(given);
  return 0;
}}
"""
_EMPTY_PROGRAM = "#include <stdio.h>\nint main(void) { return 0; }\n"


class NoCompiler(RuntimeError):
    """No C can be run here."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The C was not run: {reason}. Set $CC to a C compiler.")


def find_compiler() -> list[str]:
    """The command in $CC, or else cc."""
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if not shutil.which(command[0]):
        raise NoCompiler(f"there is no compiler called {command[0]!r}")
    return command


class Build:
    """A runner for the model.c in `folder`. It compiles in the background, until `close`."""

    def __init__(self, interface: Interface, folder: Path, compiler: Sequence[str]) -> None:
        self._interface = interface
        self._command = [*compiler, "-I", str(folder)]
        self._scratch = tempfile.TemporaryDirectory(prefix="tfops-")
        self._program, self._log = (Path(self._scratch.name, name) for name in ("main", "log"))
        self._compile(_driver(interface))

    def __call__(self, rows: Rows) -> Answers:
        """The last quarter of the rows goes through the call for one row.

        Raises:
            NoCompiler: The compiler cannot build an empty program that runs here either.
            RuntimeError: The C does not compile, or its program fails.
        """
        count = row_count(rows)
        interface = self._interface
        given = b"".join(_as_bytes(rows[each.field.name], each) for each in interface.inputs)
        try:
            answer = self._run(given, str(count), str(len(given)))
        except (OSError, RuntimeError):
            self._require_a_compiler()
            raise
        outputs = {}
        logits = None
        for member in interface.outputs:
            size = count * member.field.value.size
            if member.field.value.dtype == object:
                *words, answer = answer.split(b"\0", size)
                result = np.array(words, object)
            else:
                result = np.frombuffer(answer, _stored(member), size)
                answer = answer[result.nbytes :]
            if member is interface.logits:
                logits = by_row(result, count)
            else:
                outputs[member.field.name] = by_row(result, count)
        return Answers(outputs, logits)

    def close(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._scratch.cleanup()

    def _compile(self, code: str) -> None:
        source = self._program.with_suffix(".c")
        source.write_text(code)
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*self._command, str(source), "-o", str(self._program), "-lm"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "TMPDIR": self._scratch.name},
                process_group=0,
            )

    def _run(self, given: bytes, *arguments: str) -> bytes:
        if self._process.wait(_SECONDS):
            raise RuntimeError(self._log.read_text(errors="replace"))
        command = [str(self._program), *arguments]
        done = subprocess.run(command, input=given, capture_output=True, timeout=_SECONDS)
        if done.returncode:
            complaint = done.stderr.decode(errors="replace")
            raise RuntimeError(complaint or f"exit status {done.returncode}")
        return done.stdout

    def _require_a_compiler(self) -> None:
        self._compile(_EMPTY_PROGRAM)
        try:
            self._run(b"")
        except (OSError, RuntimeError) as error:
            reason = f"{self._command[0]!r} cannot build a program that runs here"
            raise NoCompiler(reason) from error


def _stored(member: Member) -> np.dtype:
    dtype = member.field.value.dtype
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _as_bytes(values: np.ndarray, member: Member) -> bytes:
    if member.field.value.dtype != object:
        return values.astype(_stored(member)).tobytes()
    # C cannot be given a zero byte. No known word has one, so any unknown word will do.
    words = observations.as_bytes(values).flat
    return b"".join(word.replace(b"\0", b"\xff\xfe") + b"\0" for word in words)


def _driver(interface: Interface) -> str:
    structs = interface.structs

    def entry(member: Member) -> str:
        place = member.place
        value = member.field.value
        words = value.size if value.dtype == object else 0
        size = 0 if words else value.size * _stored(member).itemsize
        offset = f"offsetof({structs[place.holder]}, {place.name})"
        return f"{{{list(structs).index(place.holder)}, {offset}, {size}, {words}}},\n"

    return _DRIVER.format(
        name=interface.name,
        inputs="".join(map(entry, interface.inputs)),
        outputs="".join(map(entry, interface.outputs)),
        sizes=", ".join(f"sizeof({struct})" for struct in structs.values()),
        arguments=", ".join(f"({s} *)structs[{at}] + row" for at, s in enumerate(structs.values())),
    )
