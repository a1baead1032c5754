import os
import subprocess
import sys


def test_an_import_that_comes_too_late_says_what_to_do():
    run = subprocess.run(
        [sys.executable, "-c", "import tensorflow; import tfops.agents"],
        env={**os.environ, "TF_USE_LEGACY_KERAS": "0"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 1 and "set TF_USE_LEGACY_KERAS=1" in run.stderr.splitlines()[-1]
