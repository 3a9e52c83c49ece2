"""A table with texts and gaps, and the models that people fit to one."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

NUMBERS = ["age", "income"]


def customers(rows=800, seed=0):
    rng = np.random.default_rng(seed)
    age, income, town = rng.normal(40, 10, rows), rng.lognormal(3, 1, rows), rng.choice(["Ur", "Kish", "Eridu"], rows)
    leaves = (age - 40) / 5 + 2 * (town == "Ur") + rng.normal(size=rows) > 1
    table = pd.DataFrame({"age": age.round(3), "town": town, "income": income.round(2)})
    return table.mask(rng.random(table.shape) < [0, 0.03, 0.1]).assign(outcome=np.where(leaves, "leaves", "stays"))


def pipeline(steps=20):
    table = customers(seed=1)
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["town"]), (SimpleImputer(), NUMBERS))
    return make_pipeline(columns, HistGradientBoostingClassifier(max_iter=steps)).fit(table.iloc[:, :-1], table.outcome)


def boosted(steps=20):
    table = customers(seed=1)
    return XGBClassifier(n_estimators=steps, max_depth=2, n_jobs=1).fit(table[NUMBERS], table.outcome == "stays")


def longer():
    return pipeline(21)
