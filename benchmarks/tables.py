"""The built-in network for tables, against gradient boosting on the same seen rows, and on resampled small tables.

python -m benchmarks.tables real TABLE.csv ...    (the labels are in the last column)
python -m benchmarks.tables small
python -m benchmarks.tables large
"""

import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier

import adlcert
from adlcert.certificate.proofs.replay.split import split
from benchmarks.measure import run_adlcert

RESAMPLES = 10


def real(*paths: str) -> None:
    ratios = []
    for path in paths:
        whole = pd.read_csv(path)
        test = whole.sample(frac=0.3, random_state=0)
        table, label = whole.drop(test.index), whole.columns[-1]
        try:
            made = adlcert.train(table, label=label, repeats=True, progress=False)
        except adlcert.InputError as error:
            print(f"{Path(path).stem}: refused. {error}")
            continue
        sample = made.call.evidence.sample
        seen = table.index[split(sample.digests, Fraction(made.examples, len(table)))[0].numpy()]
        ours, theirs = (made.model.predict(test) != test[label]).mean(), boosted(whole, sample.features, seen, test)
        ratios.append(ours / theirs)
        print(f"{Path(path).stem}: {len(table):,} rows, bound {made.bound:.2%}, test {ours:.2%}, boosting {theirs:.2%}")
    print(f"The test error is on average {np.mean(ratios):.2f} times gradient boosting's.")


def boosted(whole: pd.DataFrame, columns: tuple[str, ...], seen: pd.Index, test: pd.DataFrame) -> float:
    x, y = whole[list(columns)].copy(), whole.iloc[:, -1]
    for name in x.select_dtypes(exclude="number"):  # it takes at most 255 categories
        x[name] = x[name].where(x[name].isin(x[name][seen].value_counts().index[:250])).astype("category")
    model = HistGradientBoostingClassifier(categorical_features="from_dtype", random_state=0)
    return 1 - model.fit(x.loc[seen], y[seen]).score(x.loc[test.index], y[test.index])


def small() -> None:
    """Leaving out one example deals the split again."""
    for load in datasets.load_digits, datasets.load_breast_cancer:
        x, y = load(return_X_y=True)
        samples = [(x, y), *((np.delete(x, row, 0), np.delete(y, row)) for row in range(RESAMPLES - 1))]
        first, *_ = bounds = [adlcert.train(sample, progress=False).bound for sample in samples]
        print(f"{load.__name__}: {first:.2%}; mean {np.mean(bounds):.2%}, from {min(bounds):.2%} to {max(bounds):.2%}")


def large() -> None:
    x, y = datasets.make_classification(10**6, 20, n_informative=10, n_clusters_per_class=8, random_state=0)
    with tempfile.TemporaryDirectory() as scratch:
        pd.DataFrame(x).add_prefix("x").assign(label=y).to_csv(path := Path(scratch, "large.csv"), float_format="%.5g")
        run = run_adlcert("train", "--data", path, "--out", Path(scratch, "large.json"))
    print(f"A million rows: bound {run.result['bound']:.2%}, {run.seconds:.0f} s, {run.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    {"real": real, "small": small, "large": large}[sys.argv[1]](*sys.argv[2:])
