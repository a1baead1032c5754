import json
import subprocess
import sys

import pytest

from tfops.formats import quickjson


@pytest.mark.parametrize("text", ['{"a":[1,2.5,null,"\\u00f6"]}', ' {"a": 1e400}\r\n', "true"])
def test_values_are_those_of_json(text):
    assert quickjson.loads(text) == json.loads(text)


@pytest.mark.parametrize("text", ["", "{", '{"a" 1}', "[1] 2"])
def test_errors_are_those_of_json(text):
    with pytest.raises(json.JSONDecodeError):
        quickjson.loads(text)


def test_pythons_private_json_scanner_still_works_without_the_json_package():
    code = "import sys; from tfops.formats import quickjson as q; q.loads('[1]')"
    code += "; sys.exit('json' in sys.modules)"
    assert subprocess.run([sys.executable, "-S", "-c", code]).returncode == 0
