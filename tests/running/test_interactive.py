import io
import json
import re
from importlib import resources
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from pygments.lexers import get_lexer_by_name
from pygments.token import Keyword, Name

from blythdsl.cli import main
from blythdsl.interactive.prompt import Names
from blythdsl.interpreter import Interpreter
from blythdsl.syntax.mistakes import OPERATOR_WORDS, STATEMENT_WORDS


def test_the_repl_redeclares_continues_and_survives_errors(monkeypatch, capsys):
    typed = ["let a = 2", "let f(x) = a * x", "let a = [1][4]", "a", "let a = 5", "f(a +", "1)"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join([*typed, "help sum", "quit", "a"])))
    assert main(["repl"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("a = 2\nf(a + 1) = 12\nsum(values)\n")
    assert "a = 5" not in out
    assert "3 | let a = [1][4]" in err


def test_the_repl_takes_blank_lines_in_blocks_and_statement_words_as_names(monkeypatch, capsys):
    typed = (
        "set s {\n\nE[x] == 1\n}\n(1 +\n\n\nlet loss = 3\nloss + 1\nfeasible(table(x = 0..2), s)"
    )
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert main(["repl"]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("loss + 1 = 4\nfeasible(table(x = 0..2), s) = true")
    assert err.count("error:") == 1


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("t.pr", ["probs"]), ("t.E[ag", ["age", "`age group`"]), ("show projec", ["project"])],
)
def test_completion(typed, offered):
    interpreter = Interpreter(Path("p"), interactive=True)
    interpreter.execute("let t = table(age = [1], `age group` = [2])")
    completions = Names(interpreter).get_completions(Document(typed), CompleteEvent())
    assert [completion.text for completion in completions] == offered


def test_the_lexer_tells_a_statement_from_an_argument():
    tokens = list(get_lexer_by_name("bdt").get_tokens("loss l(t, a) = f(\n  loss = 1)"))
    assert [kind for kind, text in tokens if text == "loss"] == [Keyword.Declaration, Name]


def test_the_textmate_grammar_knows_every_word():
    text = resources.files("blythdsl.grammar").joinpath("bdt.tmLanguage.json").read_text("utf-8")
    patterns = [re.compile(rule["match"]) for rule in json.loads(text)["patterns"]]
    for word in (*STATEMENT_WORDS, *OPERATOR_WORDS):
        assert any(pattern.fullmatch(word) for pattern in patterns), word


@pytest.fixture
def cell():
    manager, client = start_new_kernel()

    def run(code):
        messages = []
        reply = client.execute_interactive(code, timeout=120, output_hook=messages.append)
        return reply["content"]["status"], [message["content"] for message in messages]

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_the_magic_shares_names_with_a_real_kernel(cell):
    cell("%load_ext blythdsl\nimport pandas\ndf = pandas.DataFrame({'x': [0, 1]}); u = 0.8; x = 9")
    fit = "%%bdt\nset s { E[x] == u }\nshow fit = project(df, onto = s)\nplot fit"
    status, messages = cell(fit)
    pages = [message["data"]["text/html"] for message in messages if "data" in message]
    assert status == "ok"
    assert "<table" in pages[0]
    assert "<svg" in pages[1] or "<img" in pages[1]
    assert cell("assert abs(fit.probs[1] - 0.8) < 1e-10\nu = 0.3")[0] == "ok"
    assert cell(fit)[0] == "ok"
    status, messages = cell("%%bdt\nshow df.E[y]")
    assert status == "error"
    assert "no column `y`" in "".join(message.get("text", "") for message in messages)
    assert cell("assert abs(fit.probs[1] - 0.3) < 1e-10")[0] == "ok"
    assert cell("%%bdt\nlet v = [1, 2]\nlet huge = 10^400")[0] == "ok"
    cell("v[0] = 9")
    assert cell("%%bdt\nassert v == [9, 2] and huge > 1")[0] == "ok"
    cell("w = pandas.Series([3.0, 1.0], index=[1, 0])")
    status, messages = cell("%%bdt\nshow df.weighted[w].E[x]")
    assert status == "error"
    assert "another order" in "".join(message.get("text", "") for message in messages)
