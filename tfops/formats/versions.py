"""Refuses what a newer tfops stored. The compiler wrapper loads this, so it imports nothing."""


class NewerFormatError(ValueError):
    """What was stored is not damaged, but this tfops is too old to read it."""


def check(version: object, newest: int, source: object) -> None:
    """Refuses a `version` above `newest`, or one that is no version. `source` names the file."""
    if type(version) is not int or version < 1:
        raise ValueError(f"{source} is damaged: its format version cannot be {version!r:.40}.")
    if version > newest:
        raise NewerFormatError(
            f"{source} has format version {version}, and this tfops reads up to {newest}. "
            "Upgrade tfops."
        )
