"""Compiles an export's C into a program, and runs rows through it in a process of its own."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tfops.codegen.c import source
from tfops.codegen.c.header import Interface, Member

_SECONDS = 600
# Rows travel as packed fields, so the program's structs may be laid out in any way. A word is an
# offset into the text that comes before the rows. On the way back it is the word itself.
_DRIVER = """\
#include "model.c"

typedef struct {{ size_t holder, offset, count, size; int is_word; }} check_field;
static const check_field check_inputs[] = {{{inputs}{{0, 0, 0, 0, 0}}}};
static const check_field check_outputs[] = {{{outputs}{{0, 0, 0, 0, 0}}}};

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {{
  const size_t sizes[] = {{{sizes}}};
  char *structs[3] = {{0}}, *text;
  uint32_t counts[2], start;
  if (fread(counts, sizeof counts, 1, stdin) != 1) return 0;
  const size_t rows = counts[0], together = rows - rows / 4;
  text = (char *)malloc(counts[1]);
  if (!text || fread(text, counts[1], 1, stdin) != 1) return 1;
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
    if (!(structs[i] = (char *)calloc(rows, sizes[i]))) return 1;
  for (const check_field *field = check_inputs; field->count; field++)
    for (size_t r = 0; r < rows; r++) {{
      char *to = structs[field->holder] + r * sizes[field->holder] + field->offset;
      if (!field->is_word && fread(to, field->size, field->count, stdin) != field->count) return 1;
      for (size_t i = 0; field->is_word && i < field->count; i++) {{
        if (fread(&start, sizeof start, 1, stdin) != 1) return 1;
        const char *word = text + start;
        memcpy(to + i * sizeof word, &word, sizeof word);
      }}
    }}
  size_t row = 0;
  {name}_run_many({arguments}, together);
  for (row = together; row < rows; row++) {name}_run({arguments});
  for (const check_field *field = check_outputs; field->count; field++)
    for (size_t r = 0; r < rows; r++) {{
      const char *word, *from = structs[field->holder] + r * sizes[field->holder] + field->offset;
      if (!field->is_word) fwrite(from, field->size, field->count, stdout);
      for (size_t i = 0; field->is_word && i < field->count; i++) {{
        memcpy(&word, from + i * sizeof word, sizeof word);
        fwrite(word, 1, strlen(word) + 1, stdout);
      }}
    }}
  for (size_t i = 0; i < 3; i++) free(structs[i]);
  free(text);
  return 0;
}}
"""
_STRUCTS = {"in": "input", "state": "state", "out": "output"}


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
    """A program that is being compiled in the background. `close` ends the compiler.

    Args:
        export: The folder that holds `c/`.
        scratch: An empty folder for the program.
        compiler: The compiler's command, with its options.
        emulator: What runs the program, if it is for another processor.
    """

    def __init__(
        self,
        interface: Interface,
        export: Path,
        scratch: Path,
        compiler: Sequence[str],
        emulator: Sequence[str] = (),
    ) -> None:
        self.interface, self._scratch = interface, scratch
        self._compiler, self._command = compiler, [*emulator, str(scratch / "main")]
        (scratch / "main.c").write_text(_driver(interface))
        self._is_built = False
        self._process = self._compile((export / source.SOURCE_NAME).parent)

    def _compile(self, include: Path) -> "subprocess.Popen[bytes]":
        files = ["-I", str(include), str(self._scratch / "main.c"), "-o", self._command[-1], "-lm"]
        with (self._scratch / "log").open("wb") as log:
            return subprocess.Popen(
                [*self._compiler, *files],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "TMPDIR": str(self._scratch)},
                process_group=0,
            )

    def close(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def wait(self) -> None:
        """Returns once the program is built.

        Raises:
            NoCompiler: The compiler cannot build an empty program that runs here either.
            RuntimeError: The C does not compile.
        """
        if self._is_built:
            return
        self._process.wait(_SECONDS)
        log = (self._scratch / "log").read_text(errors="replace")
        if not self._process.returncode and self._starts():
            self._is_built = True
            return
        (self._scratch / "main.c").write_text("#include <stdio.h>\nint main(void) { return 0; }\n")
        self._process = self._compile(self._scratch)
        if self._process.wait(_SECONDS) or not self._starts():
            raise NoCompiler(f"{self._compiler[0]!r} cannot build a program that runs here")
        raise RuntimeError(log or "the program does not start")

    def _starts(self) -> bool:
        try:
            self._run(b"")
        except (OSError, RuntimeError):
            return False
        return True

    def _run(self, given: bytes) -> bytes:
        done = subprocess.run(self._command, input=given, capture_output=True, timeout=_SECONDS)
        if done.returncode:
            raise RuntimeError(
                done.stderr.decode(errors="replace") or f"exit status {done.returncode}"
            )
        return done.stdout

    def __call__(self, rows: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """Each of the interface's outputs, as [rows, size]. The last quarter runs row by row."""
        self.wait()
        count, text, fields = len(next(iter(rows.values()))), bytearray(b"\0"), []
        for member in _not_empty(self.interface.inputs):
            given = rows[member.field.name]
            if member.field.value.dtype == object:
                words = [
                    w if isinstance(w, bytes) else w.encode(errors="surrogateescape")
                    for w in given.flat
                ]
                # C cannot be given a zero byte. No known word has one, so any unknown word will do.
                words = [word.replace(b"\0", b"\xff\xfe") + b"\0" for word in words]
                given = np.cumsum([len(text), *map(len, words)], dtype=np.uint32)[:-1]
                text += b"".join(words)
            else:
                given = given.astype(_stored(member))
            fields.append(given.tobytes())
        answer = self._run(
            b"".join([np.array([count, len(text)], np.uint32).tobytes(), text, *fields])
        )
        results = []
        for member in self.interface.outputs:
            size = count * member.field.value.size
            if member.field.value.dtype == object:
                *words, answer = answer.split(b"\0", size)
                result = np.array([word.decode(errors="surrogateescape") for word in words], object)
            else:
                result = np.frombuffer(answer, _stored(member), size)
                answer = answer[result.nbytes :]
            results.append(result.reshape(count, member.field.value.size))
        return results


def _stored(member: Member) -> np.dtype:
    dtype = member.field.value.dtype
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _not_empty(members: Sequence[Member]) -> list[Member]:
    return [member for member in members if member.field.value.size]


def _driver(interface: Interface) -> str:
    structs = {holder: f"{interface.name}_{_STRUCTS[holder]}" for holder in interface.arguments}

    def table(members: Sequence[Member]) -> str:
        return "".join(
            f"{{{interface.arguments.index(m.place.holder)}, "
            f"offsetof({structs[m.place.holder]}, {m.place.name}), {m.field.value.size}, "
            f"{_stored(m).itemsize}, {int(m.field.value.dtype == object)}}},\n"
            for m in _not_empty(members)
        )

    return _DRIVER.format(
        name=interface.name,
        inputs=table(interface.inputs),
        outputs=table(interface.outputs),
        sizes=", ".join(f"sizeof({struct})" for struct in structs.values()),
        arguments=", ".join(f"({s} *)structs[{at}] + row" for at, s in enumerate(structs.values())),
    )
