"""The `tfops` entry point: finds a command and turns bad input into one line."""

import importlib
import importlib.util
import io
import os
import sys
from typing import Any

import click

import tfops

# Summaries live here so that `tfops --help` imports no command.
_COMMANDS = {
    "demo": "Fit, train, export and check a policy on real compiler traces.",
    "fit": "Fit a vocabulary of quantiles to data files.",
    "inspect": "Report a vocabulary's health, and its drift against new data.",
    "train": "Train a model on a --table, or a policy by cloning or PPO.",
    "es": "Train a policy by evolution strategies.",
    "verify": "Check that every runtime agrees on an export.",
    "convert": "Add the C and ONNX forms to an earlier export.",
    "predict": "Write an export's predictions for the rows of data files.",
    "corpus": "Turn a finished build into a corpus of modules.",
    "record": "Record the compiler's decisions on a corpus as traces.",
    "optimize": "Train a policy that makes a corpus smaller than -Oz.",
    "evaluate": "Measure a policy against its rivals, or against clang.",
    "tune": "Search the linker's switches to make an LTO link smaller.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"tfops.cli.{name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # A table and a policy share no options, so each has a command of its own under one name.
        if args[0] == "train" and any(word.partition("=")[0] == "--table" for word in args):
            return "train", importlib.import_module("tfops.cli.train_table").command, args[1:]
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except click.UsageError as error:
            raise _one_line(error.format_message(), error.exit_code) from error
        except (ValueError, OSError, RuntimeError, ImportError) as error:
            if os.environ.get("TFOPS_DEBUG"):
                raise
            raise _one_line(str(error) + _what_to_install(error), 1) from error


def _what_to_install(error: Exception) -> str:
    if not isinstance(error, ModuleNotFoundError) or importlib.util.find_spec("tensorflow"):
        return ""
    return (
        ". This command needs the complete package: run `pip uninstall tfops-slim`, and then "
        "`pip install .` in a clone of tfops."
    )


def _one_line(message: str, exit_code: int) -> click.ClickException:
    from tfops.cli.console import printable

    error = click.ClickException(printable(" ".join(message.split())))
    error.exit_code = exit_code  # type: ignore[misc, unused-ignore]
    return error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(tfops.__version__, prog_name="tfops")
def main() -> None:
    """From raw features to a checked, deployed policy.

    Set TFOPS_DEBUG=1 to see tracebacks and TensorFlow's own log.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A word that the terminal's encoding lacks must not end a command after its work.
        sys.stdout.reconfigure(errors="backslashreplace")
