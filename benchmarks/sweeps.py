"""200 bootstrap rakings of 100,000 rows: two workers against one.

The whole command is timed by the clock, with the cluster's start, so run it on an idle machine.
The start is timed apart too, as a run with one replicate for each worker.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROWS, REPLICATES = 100_000, 200
LEVELS = (2, 5, 8, 12, 22, 51)


def write_problem(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    common = rng.standard_normal(ROWS)
    columns = {"w": rng.gamma(4, size=ROWS), "y": common + rng.standard_normal(ROWS)}
    lines = []
    for index, count in enumerate(LEVELS):
        latent = 0.6 * common + 0.8 * rng.standard_normal(ROWS)
        codes = columns[f"m{index}"] = pd.qcut(latent, count, labels=False)
        targets = np.bincount(codes) * np.exp(0.25 * rng.standard_normal(count))
        lines.append(f"share[m{index}] == normalize({dict(enumerate(targets.round().tolist()))})")
    pd.DataFrame(columns).to_parquet(folder / "people.parquet")
    program = folder / "bootstrap.bdt"
    program.write_text(
        'let people = read("people.parquet").weighted[w]\n'
        f"set census {{ {'; '.join(lines)} }}\n"
        "show means = [project(resample(people, seed = s), onto = census).E[y]\n"
        "  for s in 1..replicates]\n"
    )
    return program


def run(program: Path, *flags: str, replicates: int = REPLICATES) -> tuple[float, list[float]]:
    flags = (*flags, "--set", f"replicates={replicates}")
    command = [sys.executable, "-m", "blythdsl", "run", str(program), "--json", *flags]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)["results"][0]["value"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = write_problem(Path(folder))
        serial, expected = run(program)
        one, from_one = run(program, "--workers", "1")
        two, from_two = run(program, "--workers", "2")
        starts = [run(program, "--workers", str(n), replicates=n)[0] for n in (1, 2)]
    print(f"serial {serial:.3g} s, one worker {one:.3g} s, two workers {two:.3g} s")
    print(f"two against one: {one / two:.3g}; equal results: {expected == from_one == from_two}")
    print(
        f"starting takes {starts[0]:.3g} s and {starts[1]:.3g} s; "
        f"without it, two against one: {(one - starts[0]) / (two - starts[1]):.3g}"
    )


if __name__ == "__main__":
    main()
