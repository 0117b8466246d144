"""The results file, and the figures that follow from it.

It holds a `device`, a list of `runs` (machine, versions, limits), and `workloads` by name. Each of
those has its `group`, its `work`, and an entry for each of its `systems` that names its `run`.
"""

import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.catalog import SYSTEMS

Entry = dict[str, Any]


def spread(samples: Sequence[float]) -> dict[str, float]:
    padded = samples if len(samples) > 1 else [*samples, *samples]
    low, median, high = statistics.quantiles(padded, method="inclusive")
    return {"best": min(samples), "low": low, "median": median, "high": high}


def mean(ratios: Iterable[float | None]) -> tuple[float | None, int]:
    """The geometric mean of those that exist, and how many do not."""
    given = list(ratios)
    known = [ratio for ratio in given if ratio is not None]
    return statistics.geometric_mean(known) if known else None, len(given) - len(known)


class Results:
    def __init__(self, device: str, runs: Any = (), workloads: Any = ()) -> None:
        self.device = device
        self.runs: list[dict[str, Any]] = list(runs)
        self.workloads: dict[str, dict[str, Any]] = dict(workloads)

    @classmethod
    def read(cls, path: Path) -> "Results":
        try:
            return cls(**json.loads(path.read_text()))
        except (OSError, ValueError, TypeError) as error:
            raise ValueError(f"cannot read results from {path}: {error}") from error

    def write(self, path: Path) -> None:
        """An interrupted write leaves the earlier file whole."""
        short = json.loads(json.dumps(vars(self)), parse_float=lambda x: float(f"{float(x):.5g}"))
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(short, indent=1) + "\n")
        draft.replace(path)

    def begin(self, run: dict[str, Any]) -> None:
        if self.runs and self.runs[-1]["machine"] != run["machine"]:
            earlier = self.runs[-1]["machine"]
            raise ValueError(f"cannot merge a run on {run['machine']} with those on {earlier}")
        self.runs.append(run)

    def record(self, name: str, group: str, work: Entry, entries: Mapping[str, Entry]) -> None:
        """Replaces the systems that ran. Start-up figures that were not taken again are kept."""
        row = self.workloads.setdefault(name, {"group": group, "work": {}, "systems": {}})
        row["work"] = work or row["work"]
        for system, entry in entries.items():
            earlier = {} if "failure" in entry else row["systems"].get(system, {})
            kept = {phase: earlier[phase] for phase in ("cold", "warm") if phase in earlier}
            if "cold" in entry and self.runs[-1]["jobs"] > 1:
                entry = entry | {"cold": entry["cold"] | {"side_by_side": True}}
            row["systems"][system] = kept | entry | {"run": len(self.runs) - 1}

    def systems(self) -> list[str]:
        present = {system for row in self.workloads.values() for system in row["systems"]}
        return [system for system in SYSTEMS[self.device] if system in present]

    def groups(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name, row in self.workloads.items():
            groups.setdefault(row["group"], []).append(name)
        return groups

    def entry(self, name: str, system: str) -> Entry:
        return self.workloads[name]["systems"].get(system, {})

    def figure(self, name: str, system: str, *keys: str) -> float | None:
        """None if it was not measured, or if the system failed."""
        value: Any = self.entry(name, system)
        if "failure" in value:
            return None
        for key in keys:
            value = value.get(key, {})
        return None if value == {} else value

    def median(self, name: str, system: str) -> float | None:
        return self.figure(name, system, "seconds", "median")

    def best_peer(self, name: str) -> str | None:
        peers = [key for key, system in SYSTEMS[self.device].items() if system.is_peer]
        times = {peer: seconds for peer in peers if (seconds := self.median(name, peer))}
        return min(times, key=times.__getitem__, default=None)

    def speedup(self, name: str, system: str) -> float | None:
        """The best peer's time over this system's."""
        peer = self.best_peer(name)
        theirs, ours = self.median(name, peer) if peer else None, self.median(name, system)
        return theirs / ours if theirs and ours else None

    def limit(self, name: str) -> tuple[float, str] | None:
        """The least time that the latest run's peaks allow, and which of them binds."""
        row = self.workloads[name]
        limits = self.runs[max(entry["run"] for entry in row["systems"].values())].get("limits")
        if not limits or not row["work"]:
            return None
        arithmetic = row["work"]["flops"] / limits["flops_per_second"][row["work"]["dtype"]]
        memory = row["work"]["bytes"] / limits["bytes_per_second"]
        return max((arithmetic, "arithmetic"), (memory, "memory"))

    def failures(self) -> list[tuple[str, str, str]]:
        return [
            (name, system, entry["failure"])
            for name, row in self.workloads.items()
            for system, entry in row["systems"].items()
            if "failure" in entry
        ]
