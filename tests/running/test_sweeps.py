"""A real scheduler and two worker processes, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from blythdsl.cli import main

SWEEP = """
let people = table(age = [20 + i for i in 1..60], g = [i > 20 for i in 1..60])
set census { E[age] == 47; P[g] == 0.6 }
let fits = [project(resample(people, seed = s), onto = census) for s in 1..6]
show [fit.kl for fit in fits]
model m(theta in Real) { x ~ Normal(theta, sd = 1) }
loss squared(theta, a) = (a - theta)^2
let rules = [bayes(table(theta = [-c, c])) for c in 1..3]
show [risk(r, theta = 1) for r in rules if r(1) > 0]
show {n: table(k = 1..n).E[sum(1..k)] for n in 1..3}
"""
FAILING = """
set mean_is(u) { E[x] == u }
show [project(table(x = 1..6), onto = mean_is(u)).kl for u in 2..9]
"""
LONG = """
let t = table(x = 1..3000)
set mean_is(u) { E[x] == u }
show [sum([project(t, onto = mean_is(u + i)).kl for i in 1..4]) for u in 1001..1064]
"""


@pytest.fixture(scope="module")
def cluster():
    options = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as local:
        yield local


def outcome(tmp_path, capsys, program, *flags):
    (tmp_path / "p.bdt").write_text(program)
    status = main(["run", str(tmp_path / "p.bdt"), "--json", *flags])
    return status, json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("program", "status"), [(SWEEP, 0), (FAILING, 3)], ids=["sweep", "error"])
def test_a_cluster_gives_the_serial_run(cluster, tmp_path, capsys, program, status):
    serial = outcome(tmp_path, capsys, program)
    assert serial[0] == status
    assert outcome(tmp_path, capsys, program, "--scheduler", cluster.scheduler_address) == serial


def test_local_workers(tmp_path, capsys):
    serial = outcome(tmp_path, capsys, FAILING)
    assert "(for u = 7)" in serial[1]["diagnostics"][0]["message"]
    assert outcome(tmp_path, capsys, FAILING, "--workers", "1") == serial


def test_a_table_travels_once(cluster, tmp_path, capsys, monkeypatch):
    sent, scatter = [], Client.scatter

    def recording(client, data, **options):
        sent.extend(data)
        return scatter(client, data, **options)

    monkeypatch.setattr(Client, "scatter", recording)
    program = "let t = table(x = 1..50000)\n" + "show [t.E[x^k] for k in 1..4]\n" * 2
    assert outcome(tmp_path, capsys, program, "--scheduler", cluster.scheduler_address)[0] == 0
    assert sum(not isinstance(each, bytes) for each in sent) == 1
    assert all(len(each) < 10_000 for each in sent if isinstance(each, bytes))


def test_ctrl_c_while_workers_start(tmp_path, capsys, monkeypatch):
    def pressed(**options):
        signal.raise_signal(signal.SIGINT)
        return LocalCluster(**options)

    monkeypatch.setattr("distributed.LocalCluster", pressed)
    status, printed = outcome(tmp_path, capsys, "show 1", "--workers", "1")
    assert (status, printed["results"]) == (130, [])


def test_every_worker_is_killed_midway(cluster, tmp_path, capsys):
    _, serial = outcome(tmp_path, capsys, LONG)
    command = [sys.executable, "-m", "blythdsl", "run", Path(tmp_path, "p.bdt"), "--json"]
    command += ["--scheduler", cluster.scheduler_address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        states = set()
        while not {"memory", "processing"} <= states:
            assert run.poll() is None, "the run ended before a worker could be killed"
            time.sleep(0.005)
            tasks = list(cluster.scheduler.tasks.values())
            states = {task.state for task in tasks if "run_share" in str(task.key)}
        for worker in cluster.workers.values():
            os.kill(worker.pid, signal.SIGKILL)
        assert json.loads(run.communicate(timeout=120)[0]) == serial


def test_replicates_on_workers_are_those_of_a_serial_run(tmp_path):
    (tmp_path / "rows.csv").write_text("c,y\n" + "".join(f"{k // 2},{k % 7}\n" for k in range(40)))
    (tmp_path / "p.bdt").write_text("""let s = design(read("rows.csv"), cluster = "c")
    set known { P[y > 3] == 0.4 }
    show estimate(project(s, known).E[y], method = "bootstrap", replicates = 40).se""")
    command = [sys.executable, "-m", "blythdsl", "run", str(tmp_path / "p.bdt"), "--json"]
    serial, spread = (
        json.loads(subprocess.check_output(command + flags))["results"][0]["value"]
        for flags in ([], ["--workers", "1"])
    )
    assert spread == pytest.approx(serial, rel=1e-9)
