"""What a user would write by hand. This imports no blythdsl, so its start-up is its own.

As a command, it rakes `survey.csv` to `shares.json` and writes `by-hand.csv`.
"""

import json
from pathlib import Path

import numpy as np


def fitted_in_turn(codes, targets, base, tolerance=1e-10):
    """Iterative proportional fitting on the rows."""
    probs, worst = base / base.sum(), np.inf
    while worst > tolerance:
        gaps = []
        for levels, wanted in zip(codes, targets, strict=True):
            reached = np.bincount(levels, probs)
            gaps.append(np.abs(reached - wanted).max())
            probs *= (wanted / reached)[levels]
        worst = max(gaps)
    return probs


def rake_file():
    import polars as pl

    people, shares = pl.read_csv("survey.csv"), json.loads(Path("shares.json").read_text())
    codes, base = [people[name].to_numpy() for name in shares], people["w"].to_numpy()
    probs = fitted_in_turn(codes, [np.array(wanted) for wanted in shares.values()], base)
    people.with_columns(weight=probs * base.sum(), prob=probs).write_csv("by-hand.csv")


if __name__ == "__main__":
    rake_file()
