"""The launch scripts, run in a temporary copy against stand-ins that record their arguments."""

import os
import re
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
AWKWARD = """--config.note=it's  "two" spaces; $(false) `false` $HOME & * \\ é\nsecond line"""
BUCKET = "--workdir=gs://bucket/run"
TRANSFORMERS = "transformers==5.27.1"

# PATH holds these and the stand-ins only, so that a real gcloud, apt-get or pip is out of reach.
REAL = "bash cat cksum cp date dirname env flock gzip ln mkdir mktemp rm sed sh sleep tail tar true"
STAND_INS = "apt-get gcloud my-python nvidia-smi old-python python3 sbatch srun"
STAND_IN = r"""#!/usr/bin/env bash
name=${0##*/}
if [[ $1 == -c && $2 == *find_spec* ]]; then [[ $HAS_PACKAGES ]]; exit; fi
if [[ $1 == -c ]]; then [[ $name != old-python ]]; exit; fi  # The version check.
printf '%s\037' "$name" "$@" $'\036' >>"$CALLS"
last=${!#}

case "$name $*" in
  *python*" -m venv "* | "uv venv "*)
    mkdir -p "$last/bin"
    for tool in python ruff mypy lint-imports shellcheck pytest; do
      ln -sf "$0" "$last/bin/$tool"
    done ;;
  "python -m pip install "*" uv") ln -sf "$0" "${0%/*}/uv" ;;
  *" --target "*) target=${*: -2:1}; mkdir -p "$target/bin"; ln -sf "$0" "$target/bin/uv" ;;
  "python -m ppvae_jax.main "*)
    trap 'echo saved; exit 143' TERM
    echo "job $$ in $PWD on ${JAX_PLATFORMS:-default}"
    while [[ -e $HOLD ]]; do sleep 0.02; done ;;
  "gcloud compute tpus tpu-vm describe "*) set -- "$HOSTS"/*; echo $# ;;
  "gcloud compute tpus tpu-vm scp "*) for host in "$HOSTS"/*; do cp "$5" "$host"; done ;;
  "gcloud compute tpus tpu-vm ssh "*)
    status=0
    for host in "$HOSTS"/*; do
      for _ in 1 $RETRY; do
        (cd "$host" && HOME=$host exec sh -c "${7#--command=}") || status=$?
      done
    done
    exit $status ;;
  "apt-get install "*) sleep "${APT_SECONDS:-0}"; printf '%s\037' installed $'\036' >>"$CALLS" ;;
  "sbatch "*) SLURM_CPUS_PER_TASK=4 exec sh -c "${last#--wrap=}" ;;
  "srun "*) shift; exec "$@" ;;
esac
[[ -z $FAIL || "$name $*" != *"$FAIL"* ]] || exit 7
"""

needs_linux = pytest.mark.skipif(not shutil.which("flock"), reason="a TPU host has Linux's tools")


class Sandbox:
    """A copy of the scripts, a folder to call them from, and one TPU host's home folder."""

    def __init__(self, root: Path):
        self.root = root
        self.repo = root / "my repo's copy"
        self.bin = root / "bin"
        self.cwd = root / "elsewhere"
        self.hosts = root / "hosts"
        self.hold = root / "hold"  # A stand-in job runs for as long as this exists.
        for folder in (self.bin, self.cwd, self.hosts / "0", self.repo / "configs"):
            folder.mkdir(parents=True)
        for folder in ("launch", ".ci"):
            shutil.copytree(ROOT / folder, self.repo / folder)
        for file in ("pyproject.toml", "requirements.txt", "requirements-dev.txt"):
            shutil.copy(ROOT / file, self.repo)
        (self.repo / "configs/yelp.py").touch()
        self.default_config = f"--config={self.repo}/configs/yelp.py"

        for name in REAL.split():
            if path := shutil.which(name):
                (self.bin / name).symlink_to(path)
        (root / "stand-in").write_text(STAND_IN)
        (root / "stand-in").chmod(0o755)
        for name in STAND_INS.split():
            (self.bin / name).symlink_to(root / "stand-in")

    def start(self, script: str, *arguments: str, **env: str) -> subprocess.Popen[str]:
        paths = {
            "PATH": self.bin,
            "HOME": self.cwd,
            "TMPDIR": self.cwd,
            "CALLS": self.root / "calls",
            "HOSTS": self.hosts,
            "HOLD": self.hold,
        }
        return subprocess.Popen(
            [self.repo / "launch" / script, *arguments],
            cwd=self.cwd,
            env=paths | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def run(self, script: str, *arguments: str, status: int = 0, **env: str) -> tuple[str, str]:
        """Returns stdout and stderr, having checked the exit status."""
        process = self.start(script, *arguments, **env)
        out, err = process.communicate(timeout=30)
        assert process.returncode == status, err
        return out, err

    def calls(self, *prefix: str) -> list[list[str]]:
        """What follows `prefix` in each recorded call that starts with it."""
        log = self.root / "calls"
        records = log.read_text().split("\x1e\x1f")[:-1] if log.exists() else []
        calls = [record.split("\x1f")[:-1] for record in records]
        return [call[len(prefix) :] for call in calls if tuple(call[: len(prefix)]) == prefix]

    def jobs(self) -> list[list[str]]:
        return self.calls("python", "-m", "ppvae_jax.main")

    def installs(self) -> list[str]:
        return [call[-1] for call in self.calls("python", "-m", "pip", "install")]


@pytest.fixture
def box(tmp_path):
    sandbox = Sandbox(tmp_path.resolve())
    yield sandbox
    sandbox.hold.unlink(missing_ok=True)


def test_every_dependency_is_pinned_to_a_version_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    runtime = (ROOT / "requirements.txt").read_text()
    tools = (ROOT / "requirements-dev.txt").read_text()
    for text, wanted in [
        (runtime, project["dependencies"]),
        (runtime + tools, project["optional-dependencies"]["dev"]),
    ]:
        pins = dict(re.findall(r"^([\w-]+)==(\S+)", text, re.MULTILINE))
        for requirement in map(Requirement, wanted):
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier
    assert re.search(r"^array-record==\S+ ; sys_platform == 'linux'$", runtime, re.MULTILINE)


@pytest.mark.parametrize(
    "script", ["local", "test", "gpu", "slurm", "tpu", "tpu_host", "check_device"]
)
def test_help_prints_the_usage_and_runs_nothing(box, script):
    out, _ = box.run(f"{script}.sh", "--help")
    assert out.startswith(f"Usage: launch/{script}.sh")
    assert "common.sh" not in out
    assert box.calls() == []


@pytest.mark.parametrize(
    "command, expected",
    [
        ("local.sh", "-m ppvae_jax.main"),
        ("test.sh --torch", "torch==2.13.0"),
        ("test.sh --quick", "-m quick"),
        ("gpu.sh", "[cuda]"),
        ("check_device.sh out", "-m benchmarks.device out"),
        ("slurm.sh", "sbatch --job-name"),
        ("tpu.sh create pod", "tpu-vm create pod"),
        ("tpu.sh install pod", "tpu-vm scp"),
        ("tpu.sh run pod", "tpu_host.sh run"),
        ("tpu.sh stop pod", "tpu_host.sh stop"),
        ("tpu.sh delete pod", "tpu-vm delete pod"),
        ("tpu_host.sh install", "[tpu]"),
        ("tpu_host.sh run 1", "--distributed"),
    ],
)
def test_a_dry_run_prints_commands_and_changes_nothing(box, command, expected):
    for name in ("gcloud", "nvidia-smi", "sbatch"):
        (box.bin / name).unlink()
    before = set(box.root.rglob("*"))
    out, _ = box.run(*command.split(), "--dry-run")
    assert expected in out
    assert set(box.root.rglob("*")) == before  # Any call would have made the stand-ins' log.


@pytest.mark.parametrize(
    "command, cause",
    [
        ("local.sh --config", "--config needs a file"),
        ("local.sh --config=", "--config needs a file"),
        ("check_device.sh", "name a folder"),
        ("slurm.sh --nodes=two", "--nodes"),
        ("slurm.sh --gpus-per-node=0", "--gpus-per-node"),
        ("slurm.sh --gpus-per-node=volta:3,kepler:1", "--gpus-per-node"),
        ("slurm.sh --partition=gpu", "after --"),
        ("slurm.sh --config=missing.py", "missing.py"),
        ("tpu.sh", "create, install"),
        ("tpu.sh launch pod", "create, install"),
        ("tpu.sh delete --zone=z", "name"),
        ("tpu.sh run pod --zone z", "--zone=VALUE"),
        ("tpu.sh install pod --spot", "--spot"),
        ("tpu.sh create pod --accelerator-type=v4-8", "--version"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_before_anything_runs(box, command, cause):
    _, err = box.run(*command.split(), status=2)
    assert cause in err
    assert len(err.splitlines()) <= 2
    assert box.calls() == []


@pytest.mark.parametrize(
    "command, missing",
    [
        ("local.sh", "python3"),
        ("gpu.sh", "nvidia-smi"),
        ("slurm.sh", "sbatch"),
        ("tpu.sh create pod", "gcloud"),
    ],
)
def test_a_missing_command_is_named(box, command, missing):
    (box.bin / missing).unlink()
    _, err = box.run(*command.split(), status=2)
    assert missing in err
    assert box.calls() == []


def test_local_runs_the_default_config_in_the_callers_folder(box):
    out, _ = box.run("local.sh", "--workdir=here", AWKWARD)
    assert box.jobs() == [[box.default_config, "--workdir=here", AWKWARD]]
    assert f" in {box.cwd} " in out
    [install] = box.calls("python", "-m", "pip", "install")
    assert install[-4:] == ["-r", f"{box.repo}/requirements.txt", "-e", str(box.repo)]


@pytest.mark.parametrize("config", [["--config=my file.py"], ["--config", "my file.py"]])
def test_the_users_config_replaces_the_default_and_precedes_overrides(box, config):
    box.run("local.sh", "--config.seed=1", *config)
    assert box.jobs() == [["--config=my file.py", "--config.seed=1"]]


def test_local_becomes_the_job_so_that_signals_reach_it(box):
    box.hold.touch()
    process = box.start("local.sh")
    assert process.stdout.readline().startswith(f"job {process.pid} ")
    process.terminate()
    assert process.communicate(timeout=30)[0] == "saved\n"
    assert process.returncode == 143


@pytest.mark.parametrize(("fail", "extras"), [("nvidia-smi", [""]), ("", ["", "[cuda]"])])
def test_check_device_installs_for_the_device_that_is_there(box, fail, extras):
    box.run("check_device.sh", "my out", "--minutes=1", FAIL=fail)
    assert box.installs() == [f"{box.repo}{extra}" for extra in extras]
    assert box.calls("python", "-m", "benchmarks.device") == [["my out", "--minutes=1"]]


def test_check_device_leaves_a_python_that_has_the_packages_as_it_is(box):
    box.run("check_device.sh", "out", HAS_PACKAGES="1")
    assert box.calls() == [["python3", "-m", "benchmarks.device", "out"]]


def test_check_device_takes_what_is_lacking_from_wheels_and_never_from_an_index(box):
    assert "no wheels" in box.run("check_device.sh", "out", WHEELS=".", status=2)[1]
    (box.cwd / "a.whl").touch()
    box.run("check_device.sh", "out", WHEELS=".", PYTHON="my-python", HAS_PACKAGES="1")
    install, check = box.calls("my-python", "-m")
    assert {"--no-index", "./a.whl"} < set(install) and check == ["benchmarks.device", "out"]
    assert "add those" in box.run("check_device.sh", "out", WHEELS=".", status=2)[1]
    assert not (box.repo / ".venv").exists()


def test_installs_again_only_when_the_requirements_change(box):
    box.run("gpu.sh")
    box.run("gpu.sh")
    box.run("local.sh")
    assert box.installs() == [str(box.repo), f"{box.repo}[cuda]"]
    (box.repo / "requirements.txt").write_text("jax==99\n")
    box.run("local.sh")
    box.run("gpu.sh")
    assert box.installs() == 2 * [str(box.repo), f"{box.repo}[cuda]"]
    assert len(box.calls("python3", "-m", "venv")) == 1


@pytest.mark.parametrize("step", ["-m ensurepip", "-m pip install"])
def test_an_install_that_was_cut_off_is_done_again(box, step):
    box.run("local.sh", FAIL=step, status=7)
    assert box.jobs() == []
    box.run("local.sh")
    assert len(box.calls("python", *step.split())) == 2
    assert len(box.jobs()) == 1


def test_an_environment_whose_python_is_gone_is_made_again(box):
    box.run("local.sh")
    (box.repo / ".venv/bin/python").unlink()
    box.run("local.sh")
    assert len(box.calls("python3", "-m", "venv")) == len(box.installs()) == 2


def test_the_python_variable_is_obeyed_or_refused_but_never_bypassed(box):
    _, err = box.run("local.sh", PYTHON="old-python", status=2)
    assert "3.11" in err
    assert box.calls() == []
    box.run("local.sh", PYTHON="my-python")
    assert len(box.calls("my-python", "-m", "venv")) == 1


def test_ci_installs_torch_and_runs_every_check(box):
    box.run("../.ci/run", "-k", "one or two")
    with_uv, tools = box.calls("python", "-m", "uv", "pip", "install"), "requirements-dev.txt"
    assert [call[-1] for call in with_uv] == [str(box.repo), f"{box.repo}/{tools}", TRANSFORMERS]
    assert box.installs() == ["uv"]
    [[*_, wheels, torch]] = box.calls("python", "-m", "pip", "download")
    assert f"--find-links {wheels} " in " ".join(with_uv[2])
    assert torch == with_uv[2][-2] == "torch==2.13.0"
    checks = [call[0] for call in box.calls() if not re.search("python|apt|installed", call[0])]
    assert checks[:4] == ["ruff", "ruff", "lint-imports", "shellcheck"]
    assert sorted(checks[4:]) == ["mypy", "pytest"]
    assert {"launch/common.sh", ".ci/run"} < set(box.calls("shellcheck")[0])
    assert box.calls("pytest") == [
        ["-n", "2", "--dist", "loadfile", "--no-loadscope-reorder", "-k", "one or two"]
    ]


@pytest.mark.parametrize("there", ["chromium", "chromedriver"])
def test_ci_installs_a_missing_browser_before_the_tests_start(box, there):
    (box.bin / there).symlink_to(box.root / "stand-in")
    box.run("../.ci/run", APT_SECONDS="0.5")
    update, install = box.calls("apt-get")
    assert update[0] == "update" and install[-2:] == ["chromium", "chromium-driver"]
    order = [call[0] for call in box.calls()]
    assert order.index("installed") < order.index("pytest")


def test_ci_leaves_a_browser_that_is_there(box):
    for name in ("chromium", "chromedriver"):
        (box.bin / name).symlink_to(box.root / "stand-in")
    box.run("../.ci/run")
    assert box.calls("apt-get") == []


@pytest.mark.parametrize("step", ["apt-get update", "apt-get install"])
def test_ci_fails_if_the_browser_cannot_be_installed(box, step):
    assert "Chromium" in box.run("../.ci/run", FAIL=step, status=2)[1]
    assert box.calls("pytest") == []


def test_pip_installs_what_uv_cannot(box):
    box.run("test.sh", "--uv", FAIL="-m uv")
    assert box.installs() == ["uv", str(box.repo), f"{box.repo}/requirements-dev.txt"]


@pytest.mark.parametrize("check", ["ruff format", "mypy", "pytest -n"])
def test_a_failed_check_fails_the_test_script(box, check):
    box.run("test.sh", FAIL=check, status=7)
    assert TRANSFORMERS not in box.installs() and box.calls("apt-get") == []


def test_gpu_runs_one_process_on_cuda(box):
    out, _ = box.run("gpu.sh", AWKWARD)
    assert box.jobs() == [[box.default_config, AWKWARD]]
    assert out.endswith(" on cuda,cpu\n")


def test_gpu_refuses_a_machine_whose_driver_finds_no_gpu(box):
    """JAX would run on the CPU there, even with JAX_PLATFORMS=cuda,cpu."""
    assert "finds no GPU" in box.run("gpu.sh", FAIL="nvidia-smi", status=2)[1]
    assert box.installs() == box.jobs() == []


def test_slurm_asks_for_a_task_a_gpu_and_a_warning_signal(box):
    options = ["--nodes=2", "--gpus-per-node=a100:4", "--time=1:00:00"]
    out, _ = box.run("slurm.sh", *options, AWKWARD, "--", "--partition=big")
    [flags] = box.calls("sbatch")
    assert {*options, "--ntasks-per-node=4", "--signal=TERM@180", "--requeue"} < set(flags)
    assert flags[-2] == "--partition=big"  # After our own flags, so that the user's win.
    assert box.calls("srun")[0][0] == "--cpus-per-task=4"
    assert box.jobs() == [[box.default_config, AWKWARD, "--distributed"]]
    assert out.endswith(" on cuda,cpu\n")


def test_tpu_create_and_delete(box):
    box.run("tpu.sh", "create", "pod", "--zone=z", "--spot")
    box.run("tpu.sh", "create", "pod", "--accelerator-type=v4-8", "--version=image")
    box.run("tpu.sh", "delete", "pod", "--project=p")
    assert [" ".join(call) for call in box.calls("gcloud", "compute", "tpus", "tpu-vm")] == [
        "create pod --spot --accelerator-type=v5litepod-8 --version=v2-alpha-tpuv5-lite --zone=z",
        "create pod --accelerator-type=v4-8 --version=image",
        "delete pod --project=p",
    ]


@needs_linux
def test_a_pod_gets_the_checkout_and_the_same_job_on_every_host(box):
    (box.hosts / "1").mkdir()
    for folder in (".git", ".venv", "runs"):
        (box.repo / folder).mkdir()
        (box.repo / folder / "private").touch()
    box.run("tpu.sh", "install", "pod", "--zone=z")
    checkouts = [box.hosts / host / "ppvae-jax" for host in "01"]
    assert box.installs()[1::2] == [f"{checkout}[tpu]" for checkout in checkouts]
    assert not list(box.hosts.rglob("private"))
    assert not list(box.cwd.iterdir())  # The archive is cleaned up.

    assert "--workdir=gs://" in box.run("tpu.sh", "run", "pod", "--zone=z", status=2)[1]
    out, _ = box.run("tpu.sh", "run", "pod", "--zone=z", BUCKET, AWKWARD, "--config=configs/a.py")
    assert box.jobs() == 2 * [["--config=configs/a.py", BUCKET, AWKWARD, "--distributed"]]
    assert all(f" in {checkout} " in out for checkout in checkouts)
    for call in box.calls("gcloud", "compute", "tpus", "tpu-vm"):
        assert "--zone=z" in call
        assert "--worker=all" in call or call[0] == "describe"


@needs_linux
def test_a_tpu_needs_a_finished_install(box):
    assert "tpu.sh install" in box.run("tpu.sh", "run", "vm", status=2)[1]
    box.run("tpu.sh", "install", "vm", FAIL="[tpu]", status=7)
    assert "tpu.sh install" in box.run("tpu.sh", "run", "vm", status=2)[1]


@needs_linux
def test_a_retry_by_gcloud_does_not_restart_a_finished_job_but_a_new_run_does(box):
    box.run("tpu.sh", "install", "vm")
    box.run("tpu.sh", "run", "vm", RETRY="once", FAIL="ppvae_jax.main", status=7)
    assert len(box.jobs()) == 1
    box.run("tpu.sh", "run", "vm")
    assert len(box.jobs()) == 2


@needs_linux
def test_a_tpu_job_outlives_its_connection_and_stop_lets_it_save(box):
    box.run("tpu.sh", "install", "vm")
    box.hold.touch()
    dropped = box.start("tpu.sh", "run", "vm")
    first_line = dropped.stdout.readline()
    os.killpg(dropped.pid, signal.SIGHUP)
    dropped.communicate(timeout=30)

    assert "other flags" in box.run("tpu.sh", "run", "vm", "--config.seed=1", status=2)[1]
    attached = box.start("tpu.sh", "run", "vm")
    assert attached.stdout.readline() == first_line
    box.run("tpu.sh", "stop", "vm")
    assert attached.communicate(timeout=30)[0] == "saved\n"
    assert attached.returncode == 143
    assert len(box.jobs()) == 1
    assert "No job" in box.run("tpu.sh", "stop", "vm")[1]
