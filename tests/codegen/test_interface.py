"""The C as a user meets it: names, classes, linking, and the functions for text and tags."""

import ctypes
import subprocess

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.codegen import building
from tests.codegen.building import STRICT, Graph
from tfops import schema
from tfops.codegen.values import Unsupported

ODD_TEXT = [
    '"); abort(); ("',
    "*/ int x; /*",
    "a\\",
    "line\n#error",
    "??/",
    "*\\\n/",
    "größe\u202e",
    "%s",
]


@pytest.fixture(scope="module", autouse=True)
def tools():
    building.require("cc", "nm")


def output_of(folder, program, *sources, compiler=("gcc", "-std=c99")):
    building.require(compiler[0])
    (folder / "main.c").write_text(program)
    subprocess.run([*compiler, *STRICT, "main.c", *sources, "-o", "main"], cwd=folder, check=True)
    return subprocess.check_output([folder / "main"]).decode()


def scaled(factor, name="area"):
    graph = Graph()
    graph.output(
        graph.dense(graph.input(np.float32([[1]]), name), np.array([[factor]])), "output_0"
    )
    return graph


def test_two_models_link_into_one_program_with_no_library(tmp_path):
    for name, factor in {"price": 3, "rent": 5}.items():
        building.write_c(building.traced(scaled(factor).policy()), tmp_path / name, name)
        subprocess.run(
            ["cc", "-O2", "-fPIC", "-c", f"{name}/c/model.c", "-o", f"{name}.o"],
            cwd=tmp_path,
            check=True,
        )
    program = """
        #include <cstdio>
        #include "price/c/model.h"
        #include "rent/c/model.h"
        int main() {
          price_input home = {{2}}; price_output price; price_run(&home, &price);
          rent_input flats[] = {{{1}}, {{4}}}; rent_output rents[2]; rent_run_many(flats, rents, 2);
          rent_run_many(nullptr, nullptr, 0);
          std::printf("%g %g %g", price.output_0[0], rents[0].output_0[0], rents[1].output_0[0]);
        }"""
    assert output_of(tmp_path, program, "price.o", "rent.o", compiler=["g++"]) == "6 5 20"


@pytest.fixture(scope="module")
def odd_model(tmp_path_factory):
    """Words, classes, a label, a unit and column names that try to be code."""
    graph, words = Graph(), np.array(ODD_TEXT, object)
    settings = {"keys": words, "values": np.arange(len(words) + 1)}
    found = graph.node("find", [graph.input(words, "*/ city")], [], "int64", settings=settings)
    graph.output(found, "kind", classes=ODD_TEXT, scores="index", label=ODD_TEXT[1])
    for name in (
        "int",
        "int_",
        "new",
        "NULL",
        "linux",
        "size_t",
        "AGE",
        "delta_t",
        "c0",
        "dense",
        "TFOPS_SMALL",
    ):
        graph.output(
            graph.node("Neg", [graph.input(np.ones(len(words), "f4"), name)], [], "f4"), name
        )
    rules = {
        "*/ city": schema.Rule("word", words=ODD_TEXT),
        "AGE": schema.Rule("number", unit="*/"),
    }
    steps = building.traced(graph.policy(schema=schema.Schema(rules).to_json()))
    folder = tmp_path_factory.mktemp("odd")
    building.write_c(steps, folder)
    return graph, steps, folder


@pytest.mark.parametrize("form", building.FORMS)
def test_words_from_the_data_stay_data(form, odd_model, tmp_path):
    graph, steps, _ = odd_model
    found = building.runner(form, steps, tmp_path)(graph.rows).outputs
    assert found["kind"].ravel().tolist() == list(range(len(ODD_TEXT)))


def test_members_keep_their_keys_unless_c_has_taken_them(odd_model):
    program = """
        #include <stdio.h>
        #include "c/model.h"
        int main(void) {
          model_input in = {.x___city = NULL, .int__ = 1, .int_ = 2, .new_ = 3, .NULL_ = 4,
                            .linux_ = 5, .size_t_ = 6, .AGE = 7, .delta_t = 8};
          model_output out;
          model_run(&in, &out);
          printf("%d %g %g %g", (int)out.kind, out.int__, out.int_, out.AGE);
          for (int i = 0; model_kind_class(i); i++) printf("|%s", model_kind_class(i));
        }"""
    assert output_of(odd_model[2], program, "c/model.c").split("|") == ["8 -1 -2 -7", *ODD_TEXT]
    assert "3: 'line\\n#error'" in (odd_model[2] / "c/model.h").read_text(encoding="utf-8")


def test_it_has_no_writable_data_and_calls_no_library(odd_model):
    subprocess.run(
        ["cc", "-fPIC", "-fno-stack-protector", "-c", "c/model.c"], cwd=odd_model[2], check=True
    )
    symbols = subprocess.check_output(["nm", "-P", odd_model[2] / "model.o"], text=True)
    assert {line.split()[1] for line in symbols.splitlines()} <= {"r", "t", "T"}


def test_fast_math_is_refused_since_it_would_lose_missing_values(odd_model):
    done = subprocess.run(
        ["cc", "-ffast-math", "-c", "c/model.c"], cwd=odd_model[2], capture_output=True
    )
    assert done.returncode and b"without -ffast-math" in done.stderr


def test_a_word_with_a_zero_byte_has_no_c_form(tmp_path):
    graph, words = Graph(), np.array(["a\0b"], object)
    graph.output(
        graph.node(
            "find", [graph.input(words)], [], "i8", settings={"keys": words, "values": np.arange(2)}
        )
    )
    with pytest.raises(Unsupported, match="zero byte"):
        building.write_c(building.traced(graph.policy()), tmp_path)


@pytest.mark.parametrize(
    ("depth", "reason"), [(1_100_000, "kB of stack"), (9, "8,000,000 numbers")]
)
def test_a_model_too_large_for_c_is_refused_quickly(depth, reason, tmp_path):
    graph = Graph()
    x, table = graph.input(np.zeros((1, depth), np.int32)), np.ones(8_000_001 // depth * 9, "f4")
    graph.output(
        graph.node("lookup", [graph.constant(table), x], [depth], "f4", settings={"name": ""})
    )
    with pytest.raises(Unsupported, match=reason):
        building.write_c(building.traced(graph.policy()), tmp_path)


RULES = {
    "review": schema.Rule("text", missing=["nichts da"], length=48),
    "title": schema.Rule("text", length=5, buckets=7, piece=1),
    "tags": schema.Rule("tags", words=["red", "größe", "blue"], spellings={"Red": "red"}, length=3),
}


@pytest.fixture(scope="module")
def id_functions(tmp_path_factory):
    graph, folder = Graph(), tmp_path_factory.mktemp("ids")
    for name, rule in RULES.items():
        graph.output(graph.input(np.zeros((1, rule.length), np.int32), name))
    building.write_c(building.traced(graph.policy(schema=schema.Schema(RULES).to_json())), folder)
    command = ["cc", "-std=c99", *STRICT, "-shared", "-fPIC", "c/model.c", "-o", "model.so"]
    subprocess.run(command, cwd=folder, check=True)
    library = ctypes.CDLL(str(folder / "model.so"))

    def ids(name, *arguments):
        row = (ctypes.c_int32 * RULES[name].length)(-1)
        library[f"model_{name}_ids"](*arguments, row)
        return list(row)

    return ids


@given(st.text("ab Z9.-ÄßΩЖ日の€🙂\n", max_size=30))
@example(" Nichts DA\n")
@example("N/A")
@example("nichts da!")
def test_c_gives_a_text_the_ids_that_the_schema_does(id_functions, text):
    for name in ("review", "title"):
        assert id_functions(name, text.encode()) == RULES[name].value(text)


@given(st.lists(st.sampled_from(["red", "Red", "größe", "blue", "green", "", "NA"]), max_size=6))
def test_c_gives_tags_the_ids_that_the_schema_does(id_functions, tags):
    given_tags = (ctypes.c_char_p * len(tags))(*map(str.encode, tags))
    assert id_functions("tags", given_tags, ctypes.c_size_t(len(tags))) == RULES["tags"].value(tags)


def test_text_that_is_cut_off_or_missing_is_read_safely(id_functions):
    assert id_functions("review", b"good \xf0\x9f")[0] == RULES["review"].value("good")[0]
    assert id_functions("review", None) == [0] * 48
