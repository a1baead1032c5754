"""Any rows of a random table, in any order and format, have the values that it was made from."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from tfops import data, vocab

ROWS = 40
NEW_YEAR = datetime.datetime(2024, 1, 1)


def random_table(random):
    """Each column as (its text in the training file, its value) pairs. Gaps have the value None."""

    def amount():
        value = int(random.integers(10**6)) / 10 ** int(random.integers(4))
        return f"{value:,}".translate(str.maketrans(",.", ".,")).removesuffix(",0"), value

    def day():
        value = NEW_YEAR + datetime.timedelta(int(random.integers(400)))
        return f"{value:%d/%m/%Y}", value

    def one_of(pairs):
        return lambda: pairs[random.integers(len(pairs))]

    makers = {
        "amount": amount,
        "count": lambda: (str(count := int(random.integers(1000))), count),
        "day": day,
        "code": one_of([("007", "007"), ("010", "010"), ("120", "120")]),
        "word": one_of([("True", "true"), ("Oslo ", "Oslo"), ("1.0", "1"), ("Köln", "Köln")]),
    }
    gap = one_of([("", None), ("NA", None), ("-999", None)])
    return {
        name: [gap() if random.random() < 0.15 else make() for _ in range(ROWS)]
        for name, make in makers.items()
    }


def routes(texts, values, folder):
    """The rows as text and as typed values, in every format."""
    as_text = pd.DataFrame(texts).assign(key=1)
    typed = {
        **values,
        "code": [code and int(code) for code in values["code"]],
        "key": [1] * len(as_text),
    }
    records = [dict(zip(typed, row, strict=True)) for row in zip(*typed.values(), strict=True)]
    as_text.to_csv(folder / "a.csv", sep=";", index=False)
    as_text.to_csv(folder / "a.tsv", sep="\t", index=False)
    pd.DataFrame(typed).to_csv(folder / "b.csv", index=False, float_format="%.4f")
    pd.DataFrame(typed).to_parquet(folder / "a.parquet")
    (folder / "a.jsonl").write_text(
        "".join(json.dumps(each, default=str) + "\n" for each in records)
    )
    book = openpyxl.Workbook()
    for row in [list(typed), *(list(each.values()) for each in records)]:
        book.active.append(row)
    book.save(folder / "a.xlsx")
    files = {
        name: folder / name
        for name in ("a.csv", "a.tsv", "b.csv", "a.parquet", "a.jsonl", "a.xlsx")
    }
    frames = {"pandas": pd.DataFrame(typed), "polars": pl.DataFrame(typed), "text": as_text}
    return {**files, **frames, "objects": pd.DataFrame(typed, dtype=object), "dict": typed}


def listed(column):
    return [None if value != value or value == "" else value for value in column.tolist()]


@pytest.mark.parametrize("seed", range(6))
def test_every_route_gives_each_row_its_values(seed, tmp_path):
    random = np.random.default_rng(seed)
    table = random_table(random)
    training = pd.DataFrame({name: [text for text, _ in cells] for name, cells in table.items()})
    training.to_csv(tmp_path / "training.csv", sep=";", index=False)
    schema = vocab.fit_table(tmp_path / "training.csv", missing=["-999"], notice=len).schema

    for size in 1, 3, ROWS:
        rows = random.permutation(ROWS)[:size]
        texts = {name: [cells[row][0] for row in rows] for name, cells in table.items()}
        values = {name: [cells[row][1] for row in rows] for name, cells in table.items()}
        for route, source in routes(texts, values, tmp_path).items():
            (batch,) = data.read(source, kinds=schema, columns=list(schema), notice=len)
            assert {name: listed(column) for name, column in batch.items()} == values, route
        first = schema.record({name: cells[0] for name, cells in texts.items()})
        assert first["word"] == (values["word"][0] or "")
