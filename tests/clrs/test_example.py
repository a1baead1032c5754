import re

import pytest

from examples import clrs_binary_search


@pytest.mark.both_keras
def test_the_exported_model_searches_arrays_four_times_as_long(tmp_path, capsys):
    clrs_binary_search.main(["--out", str(tmp_path), "--length", "6", "--steps", "150"])
    accuracy = dict(re.findall(r"Accuracy at length (\d+): ([\d.]+)%", capsys.readouterr().out))
    # A guess would be right about once in 6 and once in 24.
    assert float(accuracy["6"]) > 90
    assert float(accuracy["24"]) > 75
    assert (tmp_path / "model.tflite").is_file()
