"""Fetches Debian source packages through a private list, leaving the system's as it is."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

_SYSTEM_SOURCES = Path("/etc/apt/sources.list.d/debian.sources")


def fetch(names: Iterable[str], folder: Path) -> dict[str, Path]:
    """Unpacks each source package under `folder`, once, and returns name -> tree."""
    folder = folder.resolve()
    names = list(names)
    if missing := [name for name in names if _tree(name, folder) is None]:
        options = _private_list(folder / "apt")
        for command in (["update"], ["source", *missing]):
            subprocess.run(["apt-get", "-qq", *options, *command], cwd=folder, check=True)
    return {name: tree for name in names if (tree := _tree(name, folder))}


def _tree(name: str, folder: Path) -> Path | None:
    return next((p for p in sorted(folder.glob(f"{name}-[0-9]*")) if p.is_dir()), None)


def _private_list(state: Path) -> list[str]:
    (state / "parts").mkdir(parents=True, exist_ok=True)
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    stanza = _SYSTEM_SOURCES.read_text().split("\n\n")[0]
    (state / "parts/source.sources").write_text(stanza.replace("Types: deb", "Types: deb-src"))
    return [
        *("-o", "Dir::Etc::sourcelist=/dev/null"),
        *("-o", f"Dir::Etc::sourceparts={state / 'parts'}"),
        *("-o", f"Dir::State::lists={state / 'lists'}"),
    ]
