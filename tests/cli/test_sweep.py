import json
import os
import re

from mil.cli.terminal import _Console


def test_sweep_prints_headings_and_summary_table(milbench, tmp_path):
    code, out, _ = milbench("-m dataset=musk1 method=mikernel method.gamma=scale method.C=0.1,10,-1 seed=0,1")
    assert code == 1
    assert re.findall("^== (.*)", out, re.MULTILINE) == [
        f"method.C={C} seed={seed}" for C in (0.1, 10, -1) for seed in (0, 1)
    ]
    header, _, *table = (line.split() for line in out.partition("All 6 runs")[2].strip().splitlines())
    assert header[:3] == ["method.C", "seed", "accuracy"]
    stored = [json.loads(path.read_text()) for path in tmp_path.rglob("summary.json")]
    expected = {
        (str(s["config"]["method"]["C"]), str(s["config"]["seed"]), f"{100 * s['accuracy_mean']:.1f}") for s in stored
    }
    assert {tuple(row[:3]) for row in table} == expected | {("-1", "0", "failed"), ("-1", "1", "failed")}


def test_summary_labels_optimistic_runs_and_truncates_no_cell(milbench):
    out = milbench("-m dataset=synthetic method=max_norm,best_threshold selection=nested,best_of_grid")[1]
    rows = out.partition("All 4 runs")[2].strip().splitlines()[2:]
    assert [("optimistic" in row, "oracle" in row) for row in rows] == [(0, 0), (1, 0), (0, 1), (1, 1)]


def test_single_run_prints_no_summary(milbench):
    out = milbench("method=max_norm")[1]
    assert "accuracy" in out and "==" not in out and "All 1" not in out


def test_run_continues_after_broken_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        console = _Console(file=pipe)
        console.print("unread")
        assert console.quiet
