import shutil
import sys

import gin
import pytest

from tfops.training import ginconfig, runs


@gin.configurable(module="tests")
def brew(leaves, minutes=3, cups=1):
    if minutes < 0:
        raise ValueError(f"`minutes` must be positive. Received {minutes}.")
    return leaves, minutes, cups


@gin.configurable(module="tests")
def pour(pots=()):
    return pots


@pytest.fixture(autouse=True)
def clean_gin():
    yield
    gin.clear_config()


def refusal(files=(), bindings=()):
    with pytest.raises((ValueError, OSError)) as caught:
        ginconfig.parse(files, bindings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_later_values_win_and_includes_are_found_beside_the_file(tmp_path):
    (tmp_path / "base.gin").write_text("brew.leaves = 'green'\nbrew.minutes = 1\nbrew.cups = 1")
    text = "\ufeffbrew.leaves = 'lost'\r\ninclude 'base.gin'\r\nbrew.minutes = 2\r\n"
    (tmp_path / "mine.gin").write_text(text)
    ginconfig.parse([tmp_path / "mine.gin"], ["brew.cups = 4"])
    assert brew() == ("green", 2, 4)


def test_a_module_beside_the_gin_file_can_be_imported(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    (tmp_path / "my_garden.py").write_text("import gin\n@gin.register\ndef pick(): return 'mint'")
    (tmp_path / "tea.gin").write_text("import my_garden\nbrew.leaves = @pick()")
    ginconfig.parse([tmp_path / "tea.gin"])
    assert brew() == ("mint", 3, 1)


def test_parsing_again_forgets_the_earlier_config():
    ginconfig.parse([], ["brew.cups = 4"])
    ginconfig.parse([], ["brew.leaves = 'black'"])
    assert brew() == ("black", 3, 1)


@pytest.mark.parametrize(
    ("binding", "cause"),
    [
        ("brew.minuts = 2", "Did you mean 'minutes'?"),
        ("brew.zzz = 2", "It has: leaves, minutes, cups."),
        ("brow.minutes = 2", "No configurable matching 'brow'"),
        ("brew.leaves = green", "with text in quotes"),
        ("brew.leaves", "name.parameter = value"),
        ("brew.leaves = [1,", "never closed"),
        ("brew.leaves = @nothing", "nothing"),
        ("import no_such_module", "no_such_module"),
    ],
)
def test_a_wrong_binding_is_one_line_that_quotes_it(binding, cause):
    message = refusal(bindings=[binding])
    assert binding in message and cause in message


def test_an_unset_macro_is_named():
    assert "KIND" in refusal(bindings=["brew.leaves = %KIND"])


@pytest.mark.parametrize("wrong", ["brew.minuts = 2", "brew.leaves = green"])
def test_an_error_in_a_file_gives_its_line(tmp_path, wrong):
    (tmp_path / "empty.gin").touch()
    (tmp_path / "tea.gin").write_text(f"include 'empty.gin'\n\n{wrong}\n")
    assert f"{tmp_path / 'tea.gin'}, line 3" in refusal([tmp_path / "tea.gin"])


def test_a_missing_file_lists_the_shipped_ones():
    assert "no gin file absent.gin. Those that ship" in refusal(["absent.gin"])


def test_files_that_include_each_other_are_refused(tmp_path):
    (tmp_path / "a.gin").write_text("include 'b.gin'")
    (tmp_path / "b.gin").write_text("include 'a.gin'")
    assert "includes itself" in refusal([tmp_path / "a.gin"])


def run_brew(folder, *bindings):
    ginconfig.parse([], bindings)
    with ginconfig.recorded(folder, may_change=["cups"]), runs.Run(folder, "tea") as run:
        brew()
        run.save({})


def test_the_operative_config_has_the_defaults_that_were_used(tmp_path):
    run_brew(tmp_path, "brew.leaves = 'green'")
    assert "brew.minutes = 3" in (tmp_path / "operative_config.gin").read_text()
    assert "minutes" not in (tmp_path / "config.gin").read_text()


def test_the_operative_config_keeps_bindings_that_only_workers_use(tmp_path):
    run_brew(tmp_path, "brew.leaves = 'green'", f"pour.pots = {list(range(99))}")
    ginconfig.parse([tmp_path / "operative_config.gin"])
    assert (brew(), pour()) == (("green", 3, 1), list(range(99)))


def test_a_resume_under_other_bindings_is_refused_unless_they_may_change(tmp_path):
    run_brew(tmp_path, "brew.leaves = 'green'")
    run_brew(tmp_path, "brew.leaves = 'green'", "brew.cups = 2")
    with pytest.raises(ValueError, match="`brew.leaves` was 'green' and is now 'black'"):
        run_brew(tmp_path, "brew.leaves = 'black'")
    assert "green" in (tmp_path / "config.gin").read_text()


@pytest.mark.parametrize(
    ("bindings", "message"),
    [
        ([], "^Check the gin bindings of `brew`: .*'leaves'.$"),
        (["brew.leaves = 1", "brew.minutes = 'x'"], "^Check the gin bindings of `brew`: .*str"),
        (["brew.leaves = 1", "brew.minutes = -1"], "^`minutes` must be positive. Received -1.$"),
    ],
)
def test_errors_in_a_configured_call_lose_gins_extra_lines(tmp_path, bindings, message):
    with pytest.raises(ValueError, match=message):
        run_brew(tmp_path, *bindings)


@pytest.mark.parametrize("name", ["config.gin", "operative_config.gin"])
def test_a_users_gin_file_in_the_folder_is_refused_and_kept(tmp_path, name):
    (tmp_path / name).write_text("# Mine.")
    with pytest.raises(FileExistsError, match=name):
        run_brew(tmp_path, "brew.leaves = 'green'")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "# Mine.")]


def test_a_folder_from_before_the_record_of_files_resumes(tmp_path):
    run_brew(tmp_path, "brew.leaves = 'green'")
    (tmp_path / ".tfops-files.json").unlink()
    run_brew(tmp_path, "brew.leaves = 'green'", "brew.cups = 2")
    assert "brew.cups = 2" in (tmp_path / "config.gin").read_text()


@pytest.mark.parametrize(
    "old",
    [
        "import tfops.rollouts\nX = @tfops.rollouts.CartPoleEnvironment",
        "import tfops.control.balancing\nX = @tfops.control.cartpole_evaluator",
        "import tfops.configs.balancing\nX = @cartpole_evaluator",
    ],
)
def test_a_released_runs_config_is_read_and_compared_under_todays_names(tmp_path, testdata, old):
    shutil.copytree(testdata / "runs" / "v1", tmp_path, dirs_exist_ok=True)
    for name in "config.gin", "operative_config.gin":
        (tmp_path / name).write_text(old)
    ginconfig.parse([tmp_path / "config.gin"])
    with ginconfig.recorded(tmp_path):
        pass
    assert "rollouts" not in (tmp_path / "config.gin").read_text()
