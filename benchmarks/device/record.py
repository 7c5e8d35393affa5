"""What has been measured so far: device.json, and summary.txt for a reader."""

import dataclasses
import json
import pathlib
from typing import Any

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import atomic

_OWN_COLUMNS = ("name", "passed", "seconds", "finished")


@dataclasses.dataclass
class Record:
    platform: str  # cpu, gpu or tpu.
    environment: dict[str, Any]
    checks: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    unfinished: dict[str, float] = dataclasses.field(default_factory=dict)  # Seconds so far.

    @classmethod
    def open(cls, out: pathlib.Path, platform: str, environment: dict[str, Any]) -> "Record":
        """The record in `out`, which must be of the same devices, or else a new one."""
        path = out / "device.json"
        if not path.exists():
            return cls(platform, environment)
        try:
            record = cls(**json.loads(path.read_text()))
            then, now = _devices(record.environment), _devices(environment)
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(f"{path} is not a record of checks. Name another folder.") from error
        if then != now:
            raise UserError(f"{path} is of {then}, and JAX finds {now}. Name another folder.")
        return record

    @property
    def failed(self) -> list[str]:
        return [check["name"] for check in self.checks if not check["passed"]]

    def is_done(self, name: str) -> bool:
        passed = any(check["name"] == name and check["passed"] for check in self.checks)
        return passed and name not in self.unfinished

    def add(self, name: str, result: dict[str, Any] | None, seconds: float) -> None:
        """A result replaces the check's last. With none, only the time is noted."""
        seconds = round(self.unfinished[name] + seconds, 2)
        self.unfinished[name] = seconds
        if result is not None:
            others = [check for check in self.checks if check["name"] != name]
            self.checks = [*others, {"name": name, **result, "seconds": seconds}]
            if result.get("finished", True):
                del self.unfinished[name]

    def save(self, out: pathlib.Path) -> None:
        """Each file is replaced whole, so that a kill leaves the old one or the new."""
        atomic.write_json(out / "device.json", dataclasses.asdict(self))
        atomic.write(out / "summary.txt", self.summary())

    def summary(self) -> str:
        lines = [f"{self.platform}: {_devices(self.environment)}, JAX {self.environment['jax']}"]
        if self.platform == "cpu":
            lines.append("On a CPU the sizes are small, and the speeds show only that it runs.")
        lines += ["", *map(_line, self.checks), ""]
        lines.append(f"{len(self.checks) - len(self.failed)} passed, {len(self.failed)} failed.")
        if self.failed:
            lines.append("log.txt has what each check printed.")
        if self.unfinished:
            lines.append(f"Unfinished: {', '.join(self.unfinished)}. The same command goes on.")
        return "\n".join(lines) + "\n"


def _devices(environment: dict[str, Any]) -> str:
    return f"{environment['devices']} x {environment['device']}"


def _line(check: dict[str, Any]) -> str:
    verdict = "passed" if check["passed"] else "FAILED"
    figures = [f"{key} {_cell(value)}" for key, value in check.items() if key not in _OWN_COLUMNS]
    return f"{verdict}  {check['name']:<26}{check['seconds']:5.0f} s  {', '.join(figures)}"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
