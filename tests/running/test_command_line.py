import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from blythdsl.cli import main
from blythdsl.objects.digits import number_text


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, program=None):
        if program is not None:
            Path("p.bdt").write_text(program, "utf-8")
        return main(words), *capsys.readouterr()

    return run


def test_json_has_values_errors_and_methods(command):
    program = """show r = Normal(0, sd = 1).E[cos(x)]
show [1 / 4, inf, -inf, undefined]
show {"a": true}
show 1 + "a"
"""
    status, out, err = command("run", "p.bdt", "--json", program=program)
    document = json.loads(out)
    first, second, third = document["results"]
    assert (status, err, document["format"]) == (2, "", 1)
    assert (first["name"], first["line"]) == ("r", 1)
    assert abs(first["value"] - 0.6065306597126334) <= first["error"] < 1e-9
    assert first["method"]
    assert second["name"] == "[1 / 4, inf, -inf, undefined]"
    assert second["value"] == [0.25, "inf", "-inf", "undefined"]
    assert third["value"] == {"a": True}
    (diagnostic,) = document["diagnostics"]
    assert (diagnostic["severity"], diagnostic["line"], diagnostic["column"]) == ("error", 4, 6)


@pytest.mark.parametrize("words", [("absent.bdt",), ("p.bdt", "--set", "x"), ("p.bdt", "--what")])
def test_json_is_one_document_on_any_failure(command, words):
    status, out, _ = command("run", *words, "--json", program="show 1")
    assert status == 2
    assert len(json.loads(out)["diagnostics"]) == 1


def test_a_failed_assertion_lets_the_run_go_on(command):
    status, out, err = command("run", "p.bdt", program="assert 1 == 2\nshow 3")
    assert (status, out) == (1, "3 = 3\n")
    assert "\x1b" not in err


@pytest.mark.parametrize(
    ("setting", "shown"),
    [("n=2^5", 32), ("n=[1, 2]", [1, 2]), ('n="a b"', "a b"), ("n=data/a.csv", "data/a.csv")],
)
def test_set_replaces_a_let(command, setting, shown):
    _, out, _ = command("run", "p.bdt", "--json", "--set", setting, program="let n = 1\nshow n")
    assert json.loads(out)["results"][0]["value"] == shown


def test_set_of_an_unused_name_is_refused(command):
    status, _, err = command("run", "p.bdt", "--set", "sise=3", program="let size = 1\nshow size")
    assert status == 2
    assert "never uses the input `sise`" in err
    assert "`size`" in err


def test_check_reads_no_data_and_names_each_file(command):
    Path("bad.bdt").write_text("show exp(1, 2)\nshow y")
    status, out, err = command("check", "p.bdt", "bad.bdt", program='show read("none.csv").E[x]')
    assert (status, out) == (2, "p.bdt: ok\n")
    assert "bad.bdt:1:13" in err
    assert "bad.bdt:2:6" in err


def test_a_program_that_is_not_utf8(command):
    Path("p.bdt").write_bytes("show 1".encode("utf-16"))
    status, _, err = command("run", "p.bdt")
    assert status == 2
    assert "save it as UTF-8" in err


def test_paths_are_relative_to_the_program(command):
    Path("sub").mkdir()
    Path("sub/d.csv").write_text("x\n1\n3\n")
    Path("sub/p.bdt").write_text('show m = read("d.csv").E[x]')
    status, out, _ = command("run", "sub/p.bdt")
    assert status == 0
    assert out.startswith("m = 2")


def test_text_from_a_file_cannot_control_the_terminal(command):
    _, out, _ = command("run", "p.bdt", program='show t = table(x = ["\x1b[2Ja"])')
    assert "\x1b" not in out


def test_version_plugins_and_help(command):
    assert command("--version")[1] == f"blythdsl {version('blythdsl')}\n"
    listing = command("plugins")[1]
    assert all(word in listing for word in ("Normal", "posterior", "blyth", "project", "cvar"))
    assert command("help", "Gamma")[1].startswith("Gamma(shape, rate = | scale =)")
    assert "did you mean `project`?" in command("help", "projct")[2]


def test_a_copied_example_runs_and_an_edited_one_is_kept(command):
    assert "loaded-die" in command("examples")[1]
    assert command("examples", "loaded-die", "--to", "here")[0] == 0
    assert command("run", "here/loaded-die.bdt")[0] == 0
    Path("here/loaded-die.bdt").write_text("mine")
    assert command("examples", "--to", "here")[0] == 2
    assert Path("here/loaded-die.bdt").read_text() == "mine"


def test_a_plot_with_no_file_goes_beside_the_program(command):
    _, out, _ = command("run", "p.bdt", program="plot t^2, 2 - t for t in [-3, 3]")
    assert "p-plot-1.svg" in out
    assert Path("p-plot-1.svg").read_text().count("<svg") == 1


def test_a_small_program_imports_nothing_heavy(tmp_path):
    program = tmp_path / "p.bdt"
    program.write_text(
        "model m(t in Real) { x ~ Normal(t, sd = 1) }\nprior flat(t in Real) = 1\n"
        "loss l(t, a) = (a - t)^2\nshow risk(bayes(flat), t = 0)\n"
        "set s { E[face] == 4.5 }\nshow project(table(face = 1..6), onto = s)"
    )
    command = [sys.executable, "-X", "importtime", "-m", "blythdsl", "run", program]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"cvxpy", "scipy.stats", "matplotlib", "polars", "distributed", "pandas"}


@pytest.mark.parametrize(
    ("number", "error", "text"),
    [
        (0.123456789123456, 3e-8, "0.1234568"),
        (1234.56789, 0.004, "1234.57"),
        (0.25, 1e-17, "0.25"),
        (0.123456, 0.0021, "0.123 ± 0.0021"),
        (3e-17, 1e-15, "0"),
        (3.72314875e-165, 1e-171, "3.72315e-165"),
    ],
)
def test_only_supported_digits_are_shown(number, error, text):
    assert number_text(number, error) == text


@pytest.mark.parametrize(
    "text", ["2024-01-05", "30-45", "1/2/2024", "00123", "survey (1).csv", "2024 #2 [a].XLSX"]
)
def test_set_keeps_dates_and_ids_as_text(command, text):
    _, out, _ = command("run", "p.bdt", "--json", "--set", f"day={text}", program="show day")
    (result,) = json.loads(out)["results"]
    assert (result["value"], result["method"]) == (text, "exact")


def test_json_does_not_call_computed_columns_exact(command):
    program = "show exp(table(x = [1, 2]).column[x])"
    (result,) = json.loads(command("run", "p.bdt", "--json", program=program)[1])["results"]
    assert result["method"] == "floating point"
    assert min(result["error"]) > 0


def test_showing_a_built_in_explains_it(command):
    assert "exp(x)\n  The exponential" in command("run", "p.bdt", program="show exp")[1]
