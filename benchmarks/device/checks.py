"""Every check, in the order in which they run. A new one is a function, and a line here.

The function takes a folder that outlasts the slice, then its arguments. It returns `passed` and
any figures, as a dict. One that raises has failed. One that can go on in the next slice catches
SIGTERM, saves, and adds `finished=False`.
"""

import pathlib

from benchmarks.device.worker import Call
from ppvae_jax.errors import UserError


def table(data_dir: pathlib.Path | None) -> dict[str, Call]:
    """The checks by name. Those that need a corpus are there only if `data_dir` is given."""

    def agreement(precision: str) -> dict[str, Call]:
        return {
            f"generation_{precision}": _call("agreement:generation", precision),
            f"pretraining_step_{precision}": _call("agreement:pretraining", precision),
            f"plugin_step_{precision}": _call("agreement:plugins", precision),
        }

    checks = {  # A first slice may end anywhere, so what matters most comes first.
        **agreement("float32"),
        **agreement("bfloat16"),
        "main_job": _call("experiments:main_job"),
        "generation_speed": _call("speed:generation"),
        "pretraining_speed": _call("speed:pretraining"),
        **{f"plugins_speed_{k}": _call("speed:plugins", k) for k in (1_000, 64, 1)},
        **{f"prompting_{p}": _call("prompting:agrees", p) for p in ("float32", "bfloat16")},
        "prompting_speed": _call("prompting:speed"),
        "same_seed": _call("seeds:same_seed"),
    }
    if data_dir:  # Last, because it takes all the time that is left.
        if not (data_dir / "yelp").is_dir():
            raise UserError(f"{data_dir} has no folder yelp. docs/data.md shows what it needs.")
        checks["yelp_paper"] = _call("experiments:yelp_paper", str(data_dir.absolute()))
    return checks


def _call(function: str, *arguments: str | int) -> Call:
    return Call(f"{__package__}.{function}", arguments)
