"""Reads gin files and bindings for a command, and keeps a record of them with the run.

A gin file can import modules and call their functions, so treat it as code.
"""

import contextlib
import functools
import importlib.util
import inspect
import re
import sys
import tokenize
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

import gin
from gin import config_parser

from tfops import arguments
from tfops.outputs import atomic, ownership
from tfops.training import runs, upgrades
from tfops.workers import cluster  # noqa: F401  A gin file may bind DaskPool without an import.

CONFIG = "config.gin"
OPERATIVE_CONFIG = "operative_config.gin"
_SHIPPED = Path(__file__).parent.parent / "configs"
_GIN_ERRORS = (ValueError, SyntaxError, LookupError, ImportError, TypeError, tokenize.TokenError)


def shipped() -> list[str]:
    """The names of the gin files that come with tfops."""
    return sorted(path.stem for path in _SHIPPED.glob("*.gin"))


def parse(files: Iterable[atomic.StrPath] = (), bindings: Iterable[str] = ()) -> None:
    """Replaces gin's state with `files` and then `bindings`, so that a later value wins.

    A file, here or after `include`, is a path or the name of a shipped file. An included
    path is looked for beside the file that includes it, too. An error gives its place and cause.
    """
    gin.clear_config()
    for file in files:
        _parse_file(find(file), ())
    for binding in bindings:
        _parse_text(binding, f'the gin binding "{binding}"', None, ())
    # Finalizing finds unset macros. The lock that it leaves would stop later imports.
    with _explained("the gin config", has_lines=False), gin.unlock_config():
        gin.finalize()


def find(name: atomic.StrPath, beside: Path | None = None) -> Path:
    places = [beside.parent / name] if beside else []
    places += [Path(name).expanduser(), _SHIPPED / name, _SHIPPED / f"{name}.gin"]
    for place in places:
        # A user's file may include the shipped one of the same name.
        if place.exists() and not place.is_dir() and not (beside and place.samefile(beside)):
            return place
    origin = f", which {beside} includes" if beside else ""
    raise FileNotFoundError(
        f"There is no gin file {name}{origin}. Those that ship with tfops are: "
        f"{', '.join(shipped())}."
    )


def _parse_file(path: Path, parents: tuple[Path, ...]) -> None:
    if path.resolve() in parents:
        raise ValueError(f"The gin file {path} includes itself, by way of {parents[-1]}.")
    with _explained(str(path)):
        text = path.read_text(encoding="utf-8-sig")
    if path.name in (CONFIG, OPERATIVE_CONFIG) and path.with_name(runs.CHECKPOINT).exists():
        text = upgrades.gin_text(text)
    _parse_text(text, str(path), path, (*parents, path.resolve()))


def _parse_text(text: str, origin: str, path: Path | None, parents: tuple[Path, ...]) -> None:
    """Hands gin the text between `include` lines, since its own search path is fixed."""
    explained = functools.partial(_explained, origin, has_lines=path is not None)
    with explained():
        statements = list(config_parser.ConfigParser(text, _AsText()))
    lines, start = text.split("\n"), 0

    def parse_up_to(end: int) -> None:
        with explained():
            gin.parse_config("\n" * start + "\n".join(lines[start:end]))

    for statement in statements:
        if isinstance(statement, config_parser.ImportStatement):
            _reach(statement.module.partition(".")[0], path)
        elif isinstance(statement, config_parser.IncludeStatement):
            parse_up_to(statement.location.line_num - 1)
            _parse_file(find(statement.filename, path), parents)
            start = statement.location.line_num
    parse_up_to(len(lines))


def _reach(module: str, importer: Path | None) -> None:
    """Lets a module that is not installed be imported from beside the gin file, or from here."""
    if module in sys.modules or module == "__gin__" or importlib.util.find_spec(module):
        return
    for folder in (importer.resolve().parent if importer else Path.cwd(), Path.cwd()):
        if (folder / f"{module}.py").is_file() or (folder / module).is_dir():
            sys.path.append(str(folder))
            return


class _AsText(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> str:
        scope, slash, name = scoped_configurable_name.rpartition("/")
        return f"@{scope}{slash}{name.rpartition('.')[2]}{'()' if evaluate else ''}"

    def macro(self, macro_name: str) -> str:
        return f"%{macro_name}"


def _bindings(text: str) -> list[config_parser.BindingStatement]:
    statements = config_parser.ConfigParser(text, _AsText())
    return [each for each in statements if isinstance(each, config_parser.BindingStatement)]


@contextlib.contextmanager
def _explained(origin: str, has_lines: bool = True) -> Iterator[None]:
    try:
        yield
    except _GIN_ERRORS as error:
        cause = str(error).splitlines()[0].rstrip(".")
        numbers = re.findall(r"\n.*line (\d+)", str(error))
        if isinstance(error, SyntaxError):
            cause = "This is not gin. Write `name.parameter = value`, with text in quotes"
            numbers = [error.lineno] if error.lineno else []
        elif isinstance(error, tokenize.TokenError):
            cause = "A bracket or a quote is never closed"
        if numbers and has_lines:
            origin += f", line {numbers[0]}"
        raise ValueError(f"In {origin}: {cause}.{_suggestion(cause)}") from error


def _suggestion(cause: str) -> str:
    match = re.search(r"Configurable '(.+)' doesn't have a parameter named '(.+)'", cause)
    if not match:
        return ""
    known = inspect.signature(gin.get_configurable(match[1])).parameters
    hint = arguments.nearest(match[2], known, "Did you mean {}?")
    return hint or f" It has: {', '.join(known)}."


def _values(text: str, may_change: Collection[str]) -> dict[str, str]:
    values = {}
    for binding in _bindings(text):
        # How much of its module a name carries depends on what else has been imported.
        owner = binding.selector.rpartition(".")[2]
        name = ".".join(filter(None, (owner, binding.arg_name)))
        if not {owner, binding.arg_name, name}.intersection(may_change):
            values["/".join(filter(None, (binding.scope, name)))] = repr(binding.value)
    return values


def _operative() -> str:
    """gin's operative config, and the bindings that it lacks because only workers use them."""
    operative = gin.operative_config_str()
    used = _values(operative, ())
    statements = re.split(r"\n+(?=\S)", gin.config_str())
    others = [text for text in statements if _values(text, ()).keys() - used.keys()]
    if not others:
        return operative
    return "\n".join([operative, "# Bound for workers, or not used:", *others, ""])


def warn_unused(modules: Collection[str]) -> None:
    """Warns of macros that nothing refers to, and of these modules' bindings that nothing used."""

    def owners(text: str) -> set[tuple[str, str]]:
        return {(each.scope if each.arg_name else "%", each.selector) for each in _bindings(text)}

    text, used, flags = gin.config_str(), owners(gin.operative_config_str()), {}
    for scope, name in sorted(owners(text)):
        if scope == "%":
            is_named = re.search(rf"%([\w/]+/)?{re.escape(name)}\b", text)
            # `--env-arg` replaces a reference to a macro by its value, and so has used it.
            flags[name] = not is_named and (scope, name) not in used
        elif gin.get_configurable(name).__module__.startswith(tuple(modules)):
            # A binding also serves the scopes inside its own.
            inside = [f"{each}/" for each, other in used if other == name]
            prefix = scope and f"{scope}/"
            flags[prefix + name.rpartition(".")[2]] = not any(s.startswith(prefix) for s in inside)
    arguments.warn_ignored("bound in gin, but not used by this run", **flags)


def _recognise(folder: Path) -> list[str]:
    """The configs of a run from before folders had a record of our files."""
    old = _OUTPUT.kind not in ownership.read(folder) and (folder / runs.CHECKPOINT).exists()
    return [CONFIG, OPERATIVE_CONFIG] if old and (folder / OPERATIVE_CONFIG).exists() else []


_OUTPUT = atomic.Output("run's configuration", (CONFIG, OPERATIVE_CONFIG), _recognise)


@contextlib.contextmanager
def recorded(
    directory: atomic.StrPath, may_change: Collection[str] = ()
) -> Iterator[Callable[[], None]]:
    """Wraps a configured run: guards a resume, saves the config and shortens gin's errors.

    Yields a function to call after each step. It writes the config as given and the
    operative config, which also has the defaults that were used. Leaving the block does too.

    A checkpoint that was made under other bindings is refused, unless they are in `may_change`,
    each as `name`, `parameter` or `name.parameter`. So is a user's file with a config's name.
    """
    folder = Path(directory)
    atomic.check_directory(folder, _OUTPUT)
    if (folder / runs.CHECKPOINT).exists() and (folder / CONFIG).exists():
        with _explained(str(folder / CONFIG)):
            before = _values((folder / CONFIG).read_text(encoding="utf-8"), may_change)
        runs.require_same(folder, before, _values(gin.config_str(), may_change))
    written: dict[str, str] = {}

    def save() -> None:
        texts = {CONFIG: gin.config_str(), OPERATIVE_CONFIG: _operative()}
        if texts != written:
            with atomic.new_directory(folder, _OUTPUT) as staged:
                for name, text in texts.items():
                    (staged / name).write_text(text, encoding="utf-8")
            written.update(texts)

    with plain_errors():
        yield save
    save()


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Takes off the lines that gin adds to an error in a configurable function."""
    try:
        yield
    except (TypeError, ValueError, OSError, RuntimeError) as error:
        message, found, call = str(error).partition("\n  In call to configurable '")
        if not found:
            raise
        if isinstance(error, TypeError):
            # The usual cause is a binding that is absent, or whose value has the wrong type.
            owner = call.partition("'")[0]
            cause = message.splitlines()[0].rstrip(".")
            raise ValueError(f"Check the gin bindings of `{owner}`: {cause}.") from error
        kind = next(k for k in (ValueError, OSError, RuntimeError) if isinstance(error, k))
        raise kind(message) from error
