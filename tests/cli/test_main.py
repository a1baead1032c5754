import pytest
from click.testing import CliRunner

import tfops
from tfops.cli.main import main

COMMANDS = [
    "demo",
    "fit",
    "inspect",
    "train",
    "es",
    "verify",
    "convert",
    "predict",
    "corpus",
    "record",
    "optimize",
    "evaluate",
    "tune",
]


def run(*arguments):
    return CliRunner().invoke(main, arguments)


def test_help_lists_the_commands_in_the_order_of_use():
    listed = run("--help").stdout.split("Commands:\n")[1].splitlines()
    assert [line.split()[0] for line in listed] == COMMANDS


def test_the_version_is_the_packages():
    assert run("--version").stdout == f"tfops, version {tfops.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    shown = run(command, "-h")
    assert shown.exit_code == 0 and "Options:" in shown.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "fit absent --out out",
        "inspect absent",
        "verify absent",
        "predict absent absent.csv --out out.csv",
        "corpus absent --out out",
        "record absent --out out",
        "optimize absent --out out",
        "evaluate shipped absent",
        "tune --out out -- absent a.o",
        "es --gin-file absent --out out",
        "train --gin-file absent --out out",
        "absent",
    ],
)
def test_a_wrong_name_is_one_line_and_writes_nothing(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed = run(*arguments.split())
    assert failed.exit_code != 0 and failed.stderr.count("\n") == 1 and "absent" in failed.stderr
    assert list(tmp_path.iterdir()) == []
