"""Reading, raking and saving a million rows of CSV as a whole command, beside a Polars script."""

import json
import tempfile
from pathlib import Path

import peers
import polars as pl
from harness import command, report, timed
from reweighting import margin_lines, survey


def write_job(folder):
    table, shares = survey()
    pl.DataFrame(table | {"w": table["w"].round(4)}).write_csv(folder / "survey.csv")
    listed = {name: wanted.tolist() for name, wanted in shares.items()}
    (folder / "shares.json").write_text(json.dumps(listed))
    (folder / "rake.bdt").write_text(
        f"set census {{ {'; '.join(margin_lines(shares))} }}\n"
        'save project(read("survey.csv").weighted[w], onto = census) to "raked.csv"\n'
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_job(folder)
        ours = timed(command("-m", "blythdsl", "run", "rake.bdt", folder=folder), 7)
        theirs = timed(command(peers.__file__, folder=folder), 7)
        raked, by_hand = (pl.read_csv(folder / f)["prob"] for f in ("raked.csv", "by-hand.csv"))
    apart = f"the weights differ by {(raked - by_hand).abs().sum():.1g} in total"
    report("CSV, 1,000,000 rows", ours, "a Polars script", theirs, apart)


if __name__ == "__main__":
    main()
