"""What a run leaves behind when it cannot write, or is stopped."""

import errno
import json
import os
import pickle
import signal
import stat
import subprocess
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path

import pytest

import blythdsl
from blythdsl.cli import main
from blythdsl.tables.table import Table

WRITTEN = ("curve.svg", "report.html", "rows.csv")
PROGRAM = 'plot x^2 for x in 0..3 to "curve.svg"\nsave table(x = 1..3) to "rows.csv"\n'


def run_with_report(folder, program=PROGRAM):
    (folder / "p.bdt").write_text(program)
    return main(["run", str(folder / "p.bdt"), "--report", str(folder / "report.html")])


def test_a_full_disk_leaves_the_earlier_plot_and_report(tmp_path, monkeypatch, capsys):
    for name in WRITTEN:
        (tmp_path / name).write_text("earlier")
    write = Path.write_bytes

    def half(path, content):
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    assert run_with_report(tmp_path) == 2
    assert capsys.readouterr().err.count("cannot be written: No space left") == 2
    assert [(tmp_path / name).read_text() for name in WRITTEN] == ["earlier"] * 3
    assert {path.name for path in tmp_path.iterdir()} == {"p.bdt", *WRITTEN}


@pytest.mark.skipif(os.name != "posix", reason="permission bits")
def test_files_have_the_usual_permissions_or_keep_their_own(tmp_path):
    def modes():
        return {stat.S_IMODE((tmp_path / name).stat().st_mode) for name in WRITTEN}

    assert run_with_report(tmp_path) == 0
    assert modes() == {stat.S_IMODE((tmp_path / "p.bdt").stat().st_mode)}
    for name in WRITTEN:
        (tmp_path / name).chmod(0o640)
    assert run_with_report(tmp_path) == 0
    assert modes() == {0o640}


SAVING = 'show 1\nsave table(x = 1..3) to "rows.csv"\n'


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
@pytest.mark.parametrize(("state", "status"), [("unread", 141), ("full", 2), ("closed", 2)])
def test_lost_output_does_not_skip_a_save(tmp_path, state, status):
    (tmp_path / "p.bdt").write_text(SAVING)
    reader, writer = os.pipe()
    os.close(reader)
    redirection = {"unread": "", "full": ">/dev/full", "closed": ">&-"}[state]
    command = ["sh", "-c", f'"$0" -m blythdsl run p.bdt {redirection}', sys.executable]
    run = subprocess.run(
        command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, text=True, check=False
    )
    os.close(writer)
    assert run.returncode == status
    assert ("cannot write to standard output" in run.stderr) == (status == 2)
    assert "Traceback" not in run.stderr
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 4


def press():
    signal.raise_signal(signal.SIGINT)


def disguised():
    try:
        press()
    except KeyboardInterrupt:
        raise ImportError("a library could not be loaded") from None


def swallowed():
    with suppress(KeyboardInterrupt):
        press()


def in_a_finaliser():
    weakref.finalize(set(), press)
    for _ in range(3000):
        time.sleep(0.01)
    pytest.fail("Ctrl-C was lost")


@pytest.mark.parametrize("fate", [press, disguised, swallowed, in_a_finaliser])
def test_ctrl_c_is_130_whatever_becomes_of_it(tmp_path, monkeypatch, capsys, fate):
    expect = Table.expect
    monkeypatch.setattr(Table, "expect", lambda *args: fate() or expect(*args))
    (tmp_path / "p.bdt").write_text(f"show table(x = 1..3).E[x]\n{SAVING}")
    assert main(["run", str(tmp_path / "p.bdt"), "--json"]) == 130
    printed = json.loads(capsys.readouterr().out)
    assert [each["message"] for each in printed["diagnostics"]] == ["interrupted"]
    assert not (tmp_path / "rows.csv").exists()


def test_escape_codes_stay_out_of_pages_and_errors():
    rows = {"g": ["\x1b[31mred\x9b", "plain"], "x": [1, 2]}
    shown = blythdsl.evaluate("let u = t", {"t": rows})["u"]
    with pytest.raises(blythdsl.BlythError) as caught:
        blythdsl.evaluate("show t.E[g]", {"t": rows})
    for text in (shown._repr_html_(), repr(shown), str(caught.value)):
        assert "[31mred" in text
        assert not {"\x1b", "\x9b"} & set(text)


def test_results_and_their_objects_pickle():
    results = blythdsl.evaluate(
        """
        set fair { P[side == "h"] == 0.25 }
        let fit = project(table(side = ["H", "T"]), onto = fair)
        let shares = fit.share[side]
        model m(theta in Real) { x ~ Normal(theta, sd = 1) }
        loss squared(theta, a) = (a - theta)^2
        let shrunk = bayes(Normal(0, sd = 1))
        let risk_at(t) = risk(shrunk, theta = t)
        """
    )
    copy = pickle.loads(pickle.dumps(results))
    assert (list(copy), copy.diagnostics) == (list(results), results.diagnostics)
    assert copy["shares"] == pytest.approx({"H": 0.25, "T": 0.75})
    assert copy["risk_at"](2) == pytest.approx(1.25)
    fit, rule = pickle.loads(pickle.dumps([results["fit"], results["shrunk"]]))
    assert (fit.probs[0], rule(3)) == pytest.approx((0.25, 1.5))
