"""`holdout` against the model's own `predict`, and the betting tail against a sort, on a million rows. CPU seconds.

python -m benchmarks.holdout
"""

import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import adlcert
from adlcert.certificate.betting import betting_bound, in_units

ROWS, FITTED = 10**6, 20_000


def seconds(job: Callable[[], object]) -> float:
    started = time.process_time()
    job()
    return time.process_time() - started


def main() -> None:
    x, y = make_classification(ROWS + FITTED, 20, n_informative=10, n_redundant=0, random_state=0)
    numbers, rng = pd.DataFrame(x).add_prefix("x"), np.random.default_rng(0)
    mixed = numbers.assign(x0=rng.choice(list("abcdef"), len(x)), x1=numbers.x1.mask(rng.random(len(x)) < 0.1))
    columns = make_column_transformer((OneHotEncoder(), ["x0"]), remainder=SimpleImputer())
    models = {
        "a pipeline with gradient boosting": (make_pipeline(columns, HistGradientBoostingClassifier()), mixed),
        "XGBoost": (XGBClassifier(), numbers),
        "logistic regression": (LogisticRegression(), numbers),
    }
    for name, (model, table) in models.items():
        model.fit(table[:FITTED], y[:FITTED])
        inputs = table[FITTED:]
        test = inputs.assign(label=y[FITTED:])
        adlcert.holdout(model, test[:1000], progress=False)  # start-up
        own, ours = map(
            seconds, [partial(model.predict, inputs), partial(adlcert.holdout, model, test, progress=False)]
        )
        print(f"{name}: predict {own:.2f} s, holdout {ours:.2f} s, {ours / own:.2f} times")
    losses = torch.from_numpy(rng.beta(2, 5, ROWS))
    tail = seconds(lambda: betting_bound(in_units(losses), Fraction(1, 20)))
    print(f"the betting tail: {tail:.2f} s, {tail / seconds(losses.sort):.2f} times a sort")


if __name__ == "__main__":
    main()
