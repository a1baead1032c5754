"""The error and the time of TableRegressor and TableClassifier, beside CatBoost and LightGBM.

Run `make table-bench`, or `python -m benchmarks.tables` where both peers are installed. Each fit
has one core to itself, except on the million rows, where each has them all.
"""

import argparse
import multiprocessing
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from benchmarks.measuring import print_table
from benchmarks.public_tables import LABEL, OTHERS, SIXTEEN, million_rows
from tfops.sklearn import TableClassifier, TableRegressor

Rows = pd.DataFrame
Predictor = Callable[[Rows], np.ndarray]
_PATIENCE = 200


def cores() -> int:
    return len(os.sched_getaffinity(0))


def words_of(x: Rows) -> list[str]:
    return list(x.select_dtypes(exclude=["number", "bool"]))


def predictor(model: Any, classes: bool, prepare: Callable[[Rows], Rows]) -> Predictor:
    return lambda x: (model.predict_proba if classes else model.predict)(prepare(x))


def ours(x: Rows, y: pd.Series, classes: bool, seed: int) -> Predictor:
    model = (TableClassifier if classes else TableRegressor)(random_state=seed)
    return predictor(model.fit(x, y), classes, lambda rows: rows)


def catboost_on_all(
    x: Rows, y: pd.Series, classes: bool, seed: int, stops: bool = False
) -> Predictor:
    words = words_of(x)

    def prepare(rows: Rows) -> Rows:
        return rows.assign(**{name: rows[name].astype(str).fillna("") for name in words})

    model = (catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor)(
        cat_features=words, random_seed=seed, thread_count=cores(), allow_writing_files=False
    )
    x, cut = prepare(x), len(x) * 4 // 5 if stops else len(x)
    stopping = {"eval_set": (x[cut:], y[cut:]), "early_stopping_rounds": _PATIENCE} if stops else {}
    return predictor(model.fit(x[:cut], y[:cut], verbose=False, **stopping), classes, prepare)


def catboost_stopped(x: Rows, y: pd.Series, classes: bool, seed: int) -> Predictor:
    return catboost_on_all(x, y, classes, seed, stops=True)


def lightgbm_stopped(x: Rows, y: pd.Series, classes: bool, seed: int) -> Predictor:
    types = {name: pd.CategoricalDtype(x[name].dropna().unique()) for name in words_of(x)}

    def prepare(rows: Rows) -> Rows:
        return rows.astype(types).set_axis(range(rows.shape[1]), axis=1)

    model = (lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor)(
        n_estimators=2000, learning_rate=0.05, random_state=seed, n_jobs=cores(), verbose=-1
    )
    x, cut = prepare(x), len(x) * 4 // 5
    stopping = [lightgbm.early_stopping(_PATIENCE // 2, verbose=False)]
    model.fit(x[:cut], y[:cut], eval_set=[(x[cut:], y[cut:])], callbacks=stopping)
    return predictor(model, classes, prepare)


METHODS = {
    "tfops": ours,
    "CatBoost, all rows": catboost_on_all,
    "CatBoost, stopped": catboost_stopped,
    "LightGBM": lightgbm_stopped,
}


def measure(method: str, training: Rows, test: Rows, classes: bool, seed: int) -> list[float]:
    """The log loss or the root mean squared error, and the seconds that the fit took."""
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        predict = METHODS[method](training.drop(columns=LABEL), training[LABEL], classes, seed)
        seconds = time.perf_counter() - start
        predicted, y = predict(test.drop(columns=LABEL)), test[LABEL].to_numpy()
    if classes:
        return [-np.log(predicted[np.arange(len(y)), y].clip(1e-7)).mean(), seconds]
    return [np.mean((predicted - y) ** 2) ** 0.5, seconds]


def on_table(name: str, seed: int) -> list[list[float]]:
    table = next(each for each in (*SIXTEEN, *OTHERS) if each.name == name)
    *known, test = table.split(seed)
    found = [measure(each, pd.concat(known), test, table.scale is None, seed) for each in METHODS]
    print(name, f"seed {seed}:", *(f"{e:.4f} in {s:.1f} s;" for e, s in found), flush=True)
    return found


def take_a_core(free: Any) -> None:
    os.sched_setaffinity(0, {free.get()})
    import tfops.tabular.fitting  # noqa: F401  Importing TensorFlow is no part of a fit's time.


def compare(names: list[str], seeds: list[int]) -> None:
    context = multiprocessing.get_context("spawn")
    free = context.Queue()
    for core in os.sched_getaffinity(0):
        free.put(core)
    with ProcessPoolExecutor(cores(), context, take_a_core, (free,)) as pool:
        jobs = [[pool.submit(on_table, name, seed) for seed in seeds] for name in names]
        found = np.array([[job.result() for job in row] for row in jobs])
    errors, seconds = np.exp(np.log(found[..., 0]).mean(axis=1)), found[..., 1].mean(axis=1)
    ratios = errors / errors[:, 1:3].min(axis=1, keepdims=True)
    rows = [[f"`{n}`", *(f"{x:.3f}" for x in row)] for n, row in zip(names, ratios, strict=True)]
    rows.append(["Geometric mean", *(f"{x:.3f}" for x in np.exp(np.log(ratios).mean(axis=0)))])
    rows.append(["Seconds to fit them all", *(f"{x:.0f}" for x in seconds.sum(axis=0))])
    print_table(["Error, over that of CatBoost's better way on the table", *METHODS], rows)


def forecast(seed: int) -> list[float]:
    """The error over 300 days ahead, of tfops and of ridge regression on the series' true terms."""
    random, at = np.random.default_rng(seed), np.arange(1600)
    x = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=len(at))})
    x["offer"], weekday = random.random(len(at)) < 0.2, x["day"].dt.dayofweek.to_numpy()
    angle = at * 2 * np.pi / 365.25
    terms = np.c_[at / 1000, np.sin(angle), np.cos(angle), x["offer"], np.eye(7)[weekday]]
    y = 100 + terms @ [40, 10, 0, 8, 0, 0, 0, 0, 0, 5, 5] + random.normal(0, 3, len(at))
    models = TableRegressor(time="day", random_state=seed), Ridge(0.1)
    predicted = [
        model.fit(rows[:1300], y[:1300]).predict(rows[1300:])
        for model, rows in zip(models, (x, terms), strict=True)
    ]
    return [np.mean((each - y[1300:]) ** 2) ** 0.5 for each in predicted]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["sixteen", "others", "forecast", "million"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", help="the names of some tables")
    given = parser.parse_args()
    for part, tables in ("sixteen", SIXTEEN), ("others", OTHERS):
        names = [each.name for each in tables if not given.only or each.name in given.only]
        if names and given.part in (part, None):
            compare(names, given.seeds)
    if given.part in ("forecast", None) and not given.only:
        rows = [[seed, *(f"{error:.2f}" for error in forecast(seed))] for seed in given.seeds]
        print_table(["A made-up forecast, seed", "tfops", "Ridge"], rows)
    if given.part in ("million", None) and not given.only:
        import tfops.tabular.fitting  # noqa: F401

        training, test = million_rows()
        methods = [method for method in METHODS if method != "CatBoost, stopped"]
        found = {method: measure(method, training, test, False, 0) for method in methods}
        rows = [[method, f"{e:.4f}", f"{seconds:.0f}"] for method, (e, seconds) in found.items()]
        print_table(["A million made-up rows", "Error", "Seconds"], rows)


if __name__ == "__main__":
    main()
