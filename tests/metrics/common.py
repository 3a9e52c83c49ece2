"""Tables whose truth is known."""

import json

import numpy as np
import pandas as pd

import adlcert


def screening(rows=3000, seed=0, share=0.1):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < share
    table = pd.DataFrame(rng.normal(size=(rows, 3)) + 2 * ill[:, None] * [1, 0.5, 0], columns=list("abc"))
    return table.assign(result=np.where(ill, "ill", "well"))


def prices(rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    return table.assign(price=300_000 + 50_000 * table.a - 20_000 * table.b + 5_000 * rng.normal(size=rows))


def tags(rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    return table.assign(red=table.a > 0, big=(table.b > 0.5).astype(int), old=np.where(table.a > table.c, "yes", "no"))


def visits(patients, each, seed=0):
    """A patient's visits look alike, and the label is mostly noise."""
    rng = np.random.default_rng(seed)
    traits = rng.normal(size=(patients, 12))
    ill = traits[:, 0] + 1.5 * rng.normal(size=patients) > 0
    table = pd.DataFrame(traits.repeat(each, 0) + 0.3 * rng.normal(size=(patients * each, 12))).add_prefix("f")
    return table.assign(patient_id=np.arange(patients).repeat(each) + 10_000 * seed, label=ill.repeat(each).astype(int))


def by_name(result):
    return {(each["name"], each["label"]): each for each in result.metrics}


def edited(certificate, folder, change):
    certificate.save(path := folder / "edited.json")
    change(file := json.loads(path.read_text()))
    path.write_text(json.dumps(file))
    return path


def quickly(*given, **options):
    return adlcert.train(*given, **{"effort": "quick", "epochs": 6} | options)
