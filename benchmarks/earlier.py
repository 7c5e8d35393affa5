"""The main job and `generate`, beside an earlier version's, and the host's share of `generate`.

git worktree add DIR COMMIT
python -m benchmarks.earlier DIR --out docs/results/earlier.json

Both versions run on this environment's packages, one after the other.
"""

import argparse
import cProfile
import pathlib
import pstats
import tempfile
import tomllib

import ppvae_jax as ppvae
from benchmarks import child
from benchmarks.timing import Entry
from ppvae_jax.runtime import atomic, files
from ppvae_jax.runtime.command import command
from ppvae_jax.runtime.environment import environment

_TEXTS = 10_000
_WAITING = "device_get"  # Where the host waits for the devices.


def whole_commands(checkout: pathlib.Path) -> Entry:
    """The main job with nothing compiled, and `ppvae generate` when it has compiled before."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    script = "from {} import {} as main; main()".format(*project["scripts"]["ppvae"].split(":"))
    with tempfile.TemporaryDirectory() as folder:
        env = dict(JAX_COMPILATION_CACHE_DIR=f"{folder}/compiled", PYTHONPATH=str(checkout))
        flags = f"--config={checkout}/configs/yelp.py", f"--workdir={folder}/run"
        job = child.run("-P", "-m", "ppvae_jax.main", *flags, **env)
        generate = "-P", "-c", script, "generate", "yelp", "-c", "positive", "-n"
        *_, warm = (child.run(*generate, n, **env) for n in (10, _TEXTS // 10, _TEXTS))
    return {"main_job": job.seconds, "main_job_mib": job.peak_mib, "generate": warm.seconds}


def host_share() -> Entry:
    """All that is not waiting for the devices. The profiler slows the host, and only the host."""
    model = ppvae.load("yelp")
    model.generate("positive", _TEXTS // 10)
    with cProfile.Profile() as profile:
        model.generate("positive", _TEXTS)
    found = pstats.Stats(profile).get_stats_profile()
    return {
        "seconds": found.total_tt,
        "share": 1 - found.func_profiles[_WAITING].cumtime / found.total_tt,
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.earlier")
    parser.add_argument("checkout", type=pathlib.Path, metavar="DIR")
    parser.add_argument("--out", required=True, type=pathlib.Path, metavar="FILE")
    arguments = parser.parse_args()
    with command():
        checkouts = {
            "earlier": arguments.checkout.absolute(),
            "ours": pathlib.Path(__file__).parents[1],
        }
        found = {name: whole_commands(path) for name, path in checkouts.items()}
        ratios = {key: found["earlier"][key] / value for key, value in found["ours"].items()}
        found |= {"ratios": ratios, "host": host_share(), "environment": environment()}
        atomic.write_json(files.absolute(arguments.out), found)


if __name__ == "__main__":
    main()
