"""A table as people have them, and pictures."""

import numpy as np
import pandas as pd
from PIL import Image

import adlcert


def customers(rows=500, seed=0):
    """The label follows from a category, a gap, a skewed number and the day of the week."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer_id": rng.permutation(10 * rows)[:rows],
            "name": [f"person {seed} {number}" for number in range(rows)],
            "plan": rng.choice(["basic", "Café", "gold"], rows),
            "active": rng.choice(["yes", "no"], rows),
            "income": np.where(rng.random(rows) < 0.2, np.nan, np.exp(rng.normal(10, 2, rows)).round(2)),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=rows), "D"),
        }
    )
    rich = (table.income > np.exp(10)) | table.income.isna()
    stays = np.where(table.plan == "Café", table.joined.dt.day_of_week < 5, rich)
    return table.assign(outcome=np.where(stays, "stays", "leaves"))


def pictures(count, seed=0):
    """Stripes that run across or down, in mixed sizes and colours."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        height, width = rng.integers(20, 90, 2)
        down, across = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
        waves = np.sin(rng.uniform(15, 30) * (across if number % 2 else down) + rng.uniform(0, 6))
        pixels = 128 + waves[..., None] * rng.uniform(40, 90, 3) + rng.normal(0, 10, (height, width, 3))
        yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), ["flat", "upright"][number % 2]


def train(data, **options):
    return adlcert.train(data, **{"effort": "quick", "epochs": 24, "rate": 0.01} | options)
