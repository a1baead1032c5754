"""QuantileTransform beside scikit-learn's QuantileTransformer, on 35 skewed columns of floats.

Run `python -m benchmarks.quantile_transform`. Both fit 1,000 equal shares on all the rows.
"""

import argparse
import functools

import numpy as np
from sklearn.preprocessing import QuantileTransformer

from benchmarks import skewed
from benchmarks.measuring import print_table, race
from tfops import layers, sklearn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    x, new = (np.column_stack([*skewed.floats(given.rows, seed).values()]) for seed in (0, 1))
    rows = []
    for output in "uniform", "normal":
        theirs = QuantileTransformer(n_quantiles=1001, output_distribution=output, subsample=None)
        ours, layer = (
            sklearn.QuantileTransform(output=output),
            layers.QuantileTransform(output=output),
        )
        sides = [(theirs.fit, theirs.transform), (ours.fit, ours.transform), (layer.adapt, layer)]
        fits, transforms = (
            race(
                {str(at): functools.partial(side[step], data) for at, side in enumerate(sides)},
                rounds=given.rounds,
            ).values()
            for step, data in enumerate((x, new))
        )
        inner, expected = (
            (new > theirs.quantiles_[1]) & (new < theirs.quantiles_[-2]),
            theirs.transform(new),
        )
        apart = [
            np.abs(np.asarray(each(new)) - expected)[inner].max()
            for each in (ours.transform, layer)
        ]
        for step, (peer, *own) in ("fit", fits), ("transform", transforms):
            times = [f"{each * 1e3:.0f} ms, {peer / each:.1f}×" for each in own]
            difference = f"{max(apart):.1g}" * (step == "transform")
            rows.append([f"{output}, {step}", f"{peer * 1e3:.0f} ms", *times, difference])
    print_table(
        ["Step", "scikit-learn", "`tfops.sklearn`", "The layer", "Largest inner difference"], rows
    )


if __name__ == "__main__":
    main()
