"""Running small programs from tests."""

import pytest

import blythdsl


def value(expression, preamble="", **inputs):
    """The value of one expression, after the declarations of the preamble."""
    return blythdsl.evaluate(f"{preamble}\nlet answer_ = {expression}", inputs=inputs)["answer_"]


def estimate(expression, preamble="", **inputs):
    """The value of one expression with its `.value`, `.error`, `.method` and `.reason`."""
    results = blythdsl.evaluate(f"{preamble}\nlet answer_ = {expression}", inputs=inputs)
    return results.estimate("answer_")


def failure(program, exit_code=2, **inputs):
    """The full text of the diagnostics of a program that must fail with this exit code."""
    with pytest.raises(blythdsl.BlythError) as caught:
        blythdsl.evaluate(program, inputs=inputs)
    assert caught.value.exit_code == exit_code, str(caught.value)
    return str(caught.value)


def assert_covers(found, exact, within=1e-10):
    """The stated error reaches the exact value, and is itself small."""
    assert abs(found.value - float(exact)) <= found.error <= within
