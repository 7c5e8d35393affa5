"""The device check's slices, on toy checks, and its verdicts. test_launch.py has its script."""

import fcntl
import json
import pkgutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.device import agreement, checks, slices, worker
from ppvae_jax.errors import UserError
from tests import tiny

# The real command, with the checks that its first argument gives.
COMMAND = """
import json, sys
from benchmarks.device import __main__, checks, slices, worker
table = {name: worker.Call(*call) for name, call in json.loads(sys.argv.pop(1)).items()}
slices._MACHINE, checks.table = table.pop("machine"), lambda _: table
__main__.main()
"""


def toy(function, *arguments):
    return worker.Call(f"tests.toy_checks:{function}", arguments)


def check_device(out, *flags, **table):
    """The exit code, and device.json."""
    table = json.dumps({"machine": toy("describe"), **table})
    done = subprocess.run([sys.executable, "-c", COMMAND, table, out, *flags], cwd=tiny.ROOT)
    return done.returncode, json.loads((out / "device.json").read_text())


def column(record, key):
    return {check["name"]: check.get(key) for check in record["checks"]}


def test_failures_are_reported_and_only_they_are_tried_again(tmp_path):
    table = dict(broken=toy("broken"), late=toy("count", "late", 2), good=toy("count", "good"))
    code, record = check_device(tmp_path, **table)
    assert code == 1 and record["platform"] == "cpu"
    assert column(record, "passed") == {"broken": False, "late": False, "good": True}
    assert all(seconds > 0 for seconds in column(record, "seconds").values())
    assert "ValueError: It broke." in (tmp_path / "summary.txt").read_text()

    code, record = check_device(tmp_path, **table | {"broken": toy("count", "mended")})
    assert code == 0 and column(record, "calls") == {"good": 1, "broken": 1, "late": 2}
    assert column(check_device(tmp_path, "--only", "good", **table)[1], "calls")["good"] == 2


@pytest.mark.parametrize("saves", [False, True])
def test_a_stopped_check_is_listed_only_if_it_measured_something_and_goes_on(tmp_path, saves):
    table = dict(long=toy("stopped_once", saves), next=toy("count", "next"))
    code, record = check_device(tmp_path, **table)
    assert code == 3 and list(record["unfinished"]) == ["long", "next"]
    assert column(record, "finished") == ({"long": False} if saves else {})
    code, record = check_device(tmp_path, **table)
    assert code == 0 and column(record, "passed") == {"long": True, "next": True}


def test_a_kill_keeps_what_was_measured_and_leaves_no_process(tmp_path):
    table = dict(first=toy("count", "first"), killer=toy("kills_its_caller_once"))
    code, record = check_device(tmp_path, **table)
    assert code == -9 and column(record, "passed") == {"first": True}
    with (tmp_path / "work/killer").open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Waits for the check's process to end.
    code, record = check_device(tmp_path, **table)
    assert code == 0 and column(record, "calls") == {"first": 1, "killer": None}


def test_a_check_that_ignores_the_end_of_its_time_is_killed(tmp_path):
    assert worker.run(toy("deaf"), tmp_path, tmp_path / "log", 0.3, 0.05) == (None, True)


def test_mistakes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(slices, "_MACHINE", toy("describe"))
    slices.run({}, tmp_path, 480)
    with pytest.raises(UserError, match="no check other"):
        slices.run({}, tmp_path, 480, ["other"])
    with pytest.raises(UserError, match="no folder yelp"):
        checks.table(tmp_path)
    monkeypatch.setattr(slices, "_MACHINE", toy("describe", "another"))
    with pytest.raises(UserError, match="is of 1 x toy, and JAX finds 1 x another"):
        slices.run({}, tmp_path, 480)


def test_every_check_exists_and_the_papers_needs_a_corpus(config_file):
    table = checks.table(config_file.parent)
    assert all(callable(pkgutil.resolve_name(call.function)) for call in table.values())
    assert table.keys() - checks.table(None).keys() == {"yelp_paper"}


@pytest.mark.parametrize(
    ("name", "found", "passed"),
    [
        ("latents", [3.0, 4.0], ["float32", "bfloat16"]),
        ("latents", [3.0, 4.02], ["bfloat16"]),
        ("latents", [4.0, 3.0], []),
        ("latents", [3.0, np.nan], []),
        ("update", [0.0, 0.0], []),
        ("texts", ["3", "4"], ["float32", "bfloat16"]),
        ("texts", ["3", "5"], []),
    ],
)
def test_agreement_allows_rounding_and_no_more(name, found, passed):
    found = np.array(found)
    expected = np.array([3, 4]).astype(found.dtype)
    for precision in ("float32", "bfloat16"):
        verdict = agreement.verdict({name: found}, {name: expected}, precision)
        assert verdict["passed"] == (precision in passed)
