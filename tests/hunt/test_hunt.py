"""One case from each generator."""

import pytest

from hunt.cases import MAKERS
from hunt.judge import run_case


@pytest.mark.parametrize("index", range(len(MAKERS)), ids=[make.__name__ for _, make in MAKERS])
def test_a_generated_case_is_answered_rightly(index):
    outcome = run_case(index, seed=0)
    assert outcome.verdict == "right", f"{outcome.detail}\n{outcome.program}"
