"""A fit settles each column's rule from the training data, and new rows are read by it."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfops import data, schema, vocab
from tfops.data import blocks, sources
from tfops.data.options import Options


@pytest.fixture
def table(tmp_path):
    """Writes cells as the column `c` of a new text table."""

    def write(*cells, separator=","):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(f"k{separator}c\n" + "".join(f'1{separator}"{cell}"\n' for cell in cells))
        return path

    return write


@pytest.fixture
def fit(tmp_path):
    """The schema of a source, as it comes back from a saved vocabulary."""

    def fit(source, **options):
        fitted = vocab.fit_table(source, 2, notice=fit.notices.append, **options)
        fitted.save(tmp_path / "vocab")
        assert vocab.load(tmp_path / "vocab").schema == fitted.schema
        return fitted.schema

    fit.notices = []
    return fit


def read(source, rules, **options):
    (batch,) = data.read(source, 10**6, kinds=rules, columns=["c"], notice=len, **options)
    return [None if each != each else each for each in batch["c"].tolist()]


def day(*parts):
    return datetime.datetime(*parts)


def test_a_mark_for_missing_holds_in_every_type_and_format(fit, table, tmp_path):
    rules = fit(table(1.5, -999, 2.5), missing=["-999"])
    assert rules["c"].seen == (2, 1, 0, 1.5, 2.5)
    pq.write_table(pa.table({"c": [-999, 2]}), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text('{"c": -999.0}\n{"c": 2}\n')
    frame = pd.DataFrame({"c": np.float32([-999, 2])})
    for source in table("-999.0", 2), frame, tmp_path / "a.parquet", tmp_path / "a.jsonl":
        assert read(source, rules) == [None, 2]


def test_marks_hold_after_the_first_block_and_in_a_trace(table, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4096)
    assert read(table(*[1.5] * 20_000, "-999.00"), "all", missing=[-999])[-1] is None
    data.write_episodes(tmp_path / "a.tfrecord", [{"c": [1, -999]}])
    assert read(tmp_path / "a.tfrecord", None, missing=["-999"]) == [1, None]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_the_decimal_mark_of_training_settles_a_lone_cell(fit, table, separator):
    new = table("2.400", separator=separator)
    assert read(new, fit(table("1.299,50", "2.400", separator=separator))) == [2400]
    assert read(new, fit(table("2.400", "3.100"), decimal=",")) == [2400]
    assert read(new, fit(table("1,299.50", "2.400"))) == [2.4]


def test_a_file_with_the_other_decimal_mark_is_read_unless_a_cell_has_two_readings(fit, table):
    rules = fit(table(0.5, 1200))
    assert read(table("0,5", "1.200,25", separator=";"), rules) == [0.5, 1200.25]
    doubtful = table("0,5", "1.200", separator=";")
    with pytest.raises(schema.Question, match="line 3: '1.200' in column 'c' .*--decimal"):
        read(doubtful, rules)
    assert read(doubtful, rules, decimal=",") == [0.5, 1200]
    with pytest.raises(schema.Question, match="--decimal"):
        read(table("1.200", separator=";"), fit(table(5, 1200)))


def test_stored_numbers_do_not_take_the_decimal_comma_of_the_text_beside_them(fit, table):
    assert read(table(1.125), fit(pd.DataFrame({"c": [1.125], "k": ["1,5"]}))) == [1.125]


def test_a_cell_far_down_tells_the_decimal_mark_of_the_first(fit, table, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4096)
    rules = fit(table(*["2.400"] * 10_000, "1.299,50", separator=";"))
    assert (rules["c"].decimal, rules["c"].seen.high) == (",", 2400)


def test_a_unit_is_stored(fit, table):
    rules = fit(table("5%", "25%"))
    assert read({"c": np.array([schema.Percent(0.25)], object)}, rules) == [25]
    assert read({"c": [25.0, 1]}, rules) == [25, 1]
    with pytest.raises(schema.CellError, match="has 0.25. .*look like fractions"):
        read({"c": [0.25]}, rules)
    with pytest.raises(schema.CellError, match="line 2: .*'5%'.*had no unit"):
        read(table("5%"), fit(table(0.05, 0.25)))


def test_a_bare_fraction_among_percentages_does_not_depend_on_the_other_rows(fit, table):
    whole, fine = fit(table("0%", "5%", "25%")), fit(table("0.5%", "25%"))
    routes = [
        lambda rules, cell: rules["c"].value(cell),
        lambda rules, cell: rules["c"].apply([cell, 30])[0],
        lambda rules, cell: read({"c": [cell]}, rules)[0],
        lambda rules, cell: read(table(cell, cell), rules)[0],
    ]
    for route in routes:
        assert route(fine, 0.25) == route(whole, "0.25%") == 0.25
        for bare in 0.25, "0.25", "-.25":
            with pytest.raises(schema.CellError, match="look like fractions"):
                route(whole, bare)
    assert whole["c"].apply(np.float32([0.25])) == [0.25]
    with pytest.raises(schema.CellError, match="look like fractions"):
        read(table(*[0.25] * 10), fine)


def test_a_date_does_not_depend_on_the_other_rows(fit, table):
    rules = fit(table("2024-01-05", "2024-02-06"))
    assert read(table(20240301, 99991231), rules) == [day(2024, 3, 1), day(9999, 12, 31)]
    assert read({"c": np.array([1_709_251_200_000])}, rules) == [day(2024, 3, 1)]
    with pytest.raises(schema.CellError, match="line 2: .*--day-first"):
        read(table("01/03/2024", "13/03/2024"), rules)
    assert read(table("01/03/2024"), rules, day_first=True) == [day(2024, 3, 1)]


def test_seconds_around_1970_are_read_only_where_training_had_such_times(fit):
    hours = np.arange(-5, 5) * 3601
    assert read({"c": hours}, fit({"c": hours.astype("M8[s]")})) == hours.astype("M8[s]").tolist()
    births = fit({"c": ["1950-01-01", "1990-01-01"]})
    with pytest.raises(schema.CellError, match="spreadsheet"):
        read({"c": [25_000]}, births)


def test_two_digit_years_are_right_or_refused(fit, table):
    births = table("16-07-55", "30-11-94")
    with pytest.raises(ValueError, match="line 2: .*'16-07-55'.*--last-year"):
        fit(births)
    assert read(births, fit(births, last_year=2020)) == [day(1955, 7, 16), day(1994, 11, 30)]
    # The century is that of the training data.
    assert read(births, fit(table("1940-01-01", "2001-01-01")))[0] == day(1955, 7, 16)


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d", "%d.%m.%y", "%m/%d/%y", "%y-%b-%d"])
def test_a_column_shows_whether_its_year_is_first(fit, table, form):
    days = [day(2023, 12, 20) + datetime.timedelta(n) for n in range(60)]
    source = table(*(f"{each:{form}}" for each in days))
    assert read(source, fit(source)) == days


def test_a_year_that_may_be_first_or_last_is_asked_for(fit, table):
    source = table("24-03-13", "23-04-14")
    with pytest.raises(schema.Question, match="line 2: '24-03-13' .*--year-first"):
        fit(source)
    assert read(source, fit(source, year_first=True))[0] == day(2024, 3, 13)
    assert read(source, fit(source, day_first=True))[0] == day(2013, 3, 24)


def test_the_spellings_of_training_are_kept(fit, table):
    rule = fit(table("True", "False", "Maybe", "1.0", "Oslo ", "New\u00a0York", " NA"))["c"]
    assert rule.words == ("1", "Maybe", "New York", "Oslo", "false", "true")
    assert rule.spellings == {
        **{"True": "true", "False": "false", "1.0": "1", "Oslo ": "Oslo"},
        **{"New\u00a0York": "New York", " NA": ""},
    }


def test_codes_come_back_through_pandas(fit, table):
    source = table("007", "010", "-999", "")
    rules = fit(source, missing=["-999"])
    assert read(pd.read_csv(source), rules) == read(source, rules) == ["007", "010", "", ""]


def test_text_in_a_typed_source_is_no_mark_and_the_usual_marks_can_be_turned_off(fit, table):
    regions = ["EU", "NA", "AS"]
    for typed in pd.DataFrame({"c": pd.Categorical(regions)}), {"c": regions}:
        rules = fit(typed)
        assert read(table("NA", "null"), rules) == ["NA", ""]
    assert fit({"c": regions}, missing=["NA"])["c"].words == ("AS", "EU")
    assert fit(table(*regions))["c"].words == ("AS", "EU")
    assert read(table("NA", "null"), fit(table(*regions), default_missing=False)) == ["NA", "null"]


def test_large_integers_stay_apart(fit, tmp_path):
    ids = [2**63 + 1, 2**63 + 2]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"c": each}) + "\n" for each in ids))
    rules = fit(tmp_path / "a.jsonl", kinds={"c": "word"})
    assert list(rules["c"].words) == read({"c": ids}, rules) == list(map(str, ids))
    nullable = pd.DataFrame({"c": pd.array([2**53 + 1, None], "Int64")})
    assert read(nullable, {"c": "word"}) == [str(2**53 + 1), ""]
    assert read({"c": [2**53 + 1, 0.5, True]}, {"c": "word"}) == [str(2**53 + 1), "0.5", "true"]


def test_a_spreadsheets_days_get_a_notice(fit, table):
    fit(table(*range(45_000, 45_020)))
    assert "column 'c'" in fit.notices[0] and "format them as dates" in fit.notices[0]


def test_a_hint_is_given_only_where_it_fits(table, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    with pytest.raises(schema.CellError) as refusal:
        read(table(*[1.5] * 9000, "oops"), {"c": "number"})
    assert "header" not in str(refusal.value) and "--exclude" not in str(refusal.value)
    with pytest.raises(ValueError, match="has no column 'weight'.$"):
        next(data.read(table(1), columns=["weight"]))


def test_a_second_fit_keeps_the_rules_and_takes_in_new_words(fit):
    first = fit({"c": ["Oslo", "Oslo", "Lima"], "n": ["1,5", "2", "3"]})
    second = fit({"c": ["LIMA", "Lima", "Pune"], "n": ["2.400", "1", "2"]}, kinds=first)
    assert (second["c"].words, second["n"].seen.high) == (("Oslo", "Lima", "Pune"), 2400)


def test_raw_cells_come_beside_the_values(table):
    options = Options(columns=["c"], kinds={"c": "number"}, raw=["c", "k"])
    (chunk,) = sources.chunks(sources.resolve(table("1.50"), options), options)
    assert list(chunk.batch) == ["c"]
    assert {name: cells.to_pylist() for name, cells in chunk.raw.items()} == {
        "c": ["1.50"],
        "k": ["1"],
    }


def mixed_table(rows=3000):
    random = np.random.default_rng(0)

    def some(words, least, most):
        return random.choice(words, random.integers(least, most), replace=False).tolist()

    tags, nouns = ["gym", "pool", "spa", "wifi", "bar"], [f"noun{i}" for i in range(300)]
    popularity = random.lognormal(0, 1.5, 200)
    return {
        "review": [" ".join(some(nouns, 3, 9)) for _ in range(rows)],
        "extras": ["; ".join(some(tags, 0, 4)) for _ in range(rows)],
        "lists": [some(tags, 0, 4) for _ in range(rows)],
        "opens": [f"{random.integers(24)}:{random.integers(60):02}" for _ in range(rows)],
        "clock": [datetime.time(random.integers(24)) for _ in range(rows)],
        "place": [f"Town {random.integers(50)}, Land {random.integers(5)}" for _ in range(rows)],
        "job": random.choice(["head of sales and marketing", "clerk of the court"], rows),
        "userId": random.integers(100, size=rows),
        "shop": random.choice(200, rows, p=popularity / popularity.sum()),
        "age": random.normal(40, 12, rows).clip(0).astype(int),
        "row_id": np.arange(rows),
    }


@pytest.mark.parametrize("holder", [dict, pa.table])
def test_text_tags_times_and_ids_are_found(fit, holder):
    rules = fit(holder(mixed_table()))
    assert {name: "id" if rule.ids else rule.kind for name, rule in rules.items()} == {
        **{"review": "text", "extras": "tags", "lists": "tags", "opens": "time", "clock": "time"},
        **{"place": "word", "job": "word", "userId": "id", "shop": "id"},
        **{"age": "number", "row_id": "number"},
    }
    new = {"extras": ["SPA;sauna", None], "lists": [["spa"], []], "opens": ["2:30 pm", None]}
    batch = next(data.read(holder(new), kinds=rules.select(new)))
    spa = {name: 2 + rules[name].words.index("spa") for name in ("extras", "lists")}
    assert batch["extras"][:, :3].tolist() == [[1, spa["extras"], 0], [0, 0, 0]]
    assert batch["lists"][:, :2].tolist() == [[spa["lists"], 0], [0, 0]]
    np.testing.assert_array_equal(batch["opens"], [52_200, np.nan])


def test_a_kind_that_the_user_names_is_kept(fit):
    kinds = {"review": "word", "job": "text", "age": "id", "userId": "number", "place": "tags"}
    rules = fit(mixed_table(200), kinds=kinds)
    assert {n: "id" if rules[n].ids else rules[n].kind for n in kinds} == kinds
    assert fit({"c": [[1, 2], [3]]}, kinds={"c": "tags"})["c"].words == ("1", "2", "3")
    with pytest.raises(ValueError, match="column 'c' holds times of day, but has 'noon'"):
        fit({"c": ["10:00", "noon"]}, kinds={"c": "time"})


def test_a_row_of_text_is_sized_for_the_whole_column_though_long_cells_are_dropped(
    fit, monkeypatch
):
    reviews = {"c": [" ".join(f"w{i}x{n}" for n in range(3 + i % 2 * 20)) for i in range(200)]}
    whole = fit(reviews)["c"].length
    monkeypatch.setattr(vocab.words, "MAX_WORD_CHARACTERS", 1000)
    assert whole / 2 <= fit(reviews)["c"].length <= 2 * whole
