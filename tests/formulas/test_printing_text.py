"""Text is printed as a program would write it."""

import numpy as np
from programs import value

from blythdsl.formula import const


def test_printed_text_reads_back_as_itself():
    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list('ab"\\'), size)) for size in range(1, 7) for _ in range(20)]
    assert list(value(f"[{', '.join(str(const(text)) for text in texts)}]")) == texts


def test_a_lone_backslash_is_left_as_it_is():
    assert str(const(r"a\b")) == r'"a\b"'
