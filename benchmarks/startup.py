"""A whole run of small programs, against Python's import of NumPy and scipy.optimize."""

import tempfile
from pathlib import Path

from harness import command, timed

PROGRAMS = {
    "a projection": "set s { E[face] == 4.5 }\nshow project(table(face = 1..6), onto = s)",
    "a risk": """model m(theta in Real) { x ~ Normal(theta, sd = 1) }
        prior flat(theta in Real) = 1
        loss squared(theta, a) = (a - theta)^2
        show risk(bayes(flat), theta = 0)""",
}


def seconds(*arguments: str) -> float:
    return timed(command(*arguments), 7).seconds


def main() -> None:
    peer = seconds("-c", "import numpy, scipy.optimize")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in PROGRAMS.items():
            program = Path(folder, "small.bdt")
            program.write_text(text)
            ours = seconds("-m", "blythdsl", "run", str(program))
            print(f"{name}: {ours:.3g} s, {ours / peer:.3g} times the imports ({peer:.3g} s)")


if __name__ == "__main__":
    main()
