import json

import pytest

from tfops.formats import quickjson


@pytest.mark.parametrize("text", ['{"a":[1,2.5,null,"\\u00f6"]}', ' {"a": 1e400}\r\n', "true"])
def test_values_are_those_of_json(text):
    assert quickjson.loads(text) == json.loads(text)


@pytest.mark.parametrize("text", ["", "{", '{"a" 1}', "[1] 2"])
def test_errors_are_those_of_json(text):
    with pytest.raises(json.JSONDecodeError):
        quickjson.loads(text)
