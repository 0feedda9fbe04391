import pytest
from programs import failure, value

DOUBLING_CALLS = "let f0(x) = x\n" + "".join(
    f"let f{i + 1}(x) = f{i}(x) + f{i}(x)\n" for i in range(40)
)
DOUBLING_LISTS = "let a0 = [1, 1]\n" + "".join(f"let a{i + 1} = [a{i}, a{i}]\n" for i in range(40))
SQUARINGS = "let a0 = 7\n" + "".join(f"let a{i + 1} = a{i} * a{i}\n" for i in range(50))


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("show 9^9^9^9", "too large to compute with"),
        ("show 1e999999999", "binary digits"),
        (SQUARINGS, "too large to compute with"),
        ("#" * 500_001, "longer than 500,000"),
        ("show " + "(" * 5000, "nested more than 100"),
        ("show " + "-" * 5000 + "1", "nested more than 100"),
        ("show 1..10^12", "at most 10,000,000"),
        ("show linspace(0, 1, 10^9)", "at most 10,000,000"),
        (DOUBLING_LISTS, "at most 10,000,000"),
        ("show [[i for i in 1..2000] for j in 1..2000]", "at most 1,000,000 steps"),
        ("show terms(1..50, degree = 9)", "at most 10,000"),
        ("show Real^100000", "at most 10,000"),
        ("let w(f) = f(f)\nshow w(w)", "nest too deeply"),
        (DOUBLING_CALLS + "show f40(1)", "100,000 calls"),
        ("let f(x) = x * x\nshow table(y = [1]).E[" + "f(" * 30 + "y" + ")" * 30 + "]", "terms"),
    ],
    ids=lambda text: text[:30],
)
def test_past_a_limit(program, words):
    assert words in failure(program)


def test_within_the_limits():
    assert value("(" * 90 + "1" + ")" * 90) == 1
    assert value(" + ".join(["1"] * 3000)) == 3000
    assert value("if false then 0 else " * 90 + "5") == 5
