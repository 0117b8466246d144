"""Turns results into Markdown. As a program, it rewrites a page in docs/performance/."""

import argparse
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from bench import chart
from bench.catalog import SWEEPS, SYSTEMS
from bench.results import Results, mean

Figure = Callable[[str], float | None]  # of a workload
Column = tuple[str, Callable[[str], str], Figure | None]  # the last is a ratio to take means of


def duration(seconds: float) -> str:
    for unit, scale in ("µs", 1e6), ("ms", 1e3):
        if seconds * scale < 999.5:
            return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"
    return f"{seconds:.2f} s"


def ratio_text(ratio: float | None) -> str:
    if ratio is None:
        return "-"
    return f"{ratio:.2f}x" if ratio >= 1 else f"**{min(ratio, 0.99):.2f}x**"


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = []
    for first, *rest in [rows[0], rule, *rows[1:]]:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _table(results: Results, columns: Sequence[Column]) -> str:
    """A row for each workload, and where a column is a ratio, one of means for each group."""

    def means(title: str, names: Iterable[str]) -> list[list[str]]:
        row = [f"*{title}, mean*"]
        for _, _, figure in columns:
            value, missing = mean(map(figure, names)) if figure else (None, 0)
            row.append(ratio_text(value) * bool(figure) + f" ({missing} left out)" * bool(missing))
        return [row] if any(row[1:]) else []

    rows = [["", *(title for title, _, _ in columns)]]
    for group, names in results.groups().items():
        lines = [[name, *(cell(name) for _, cell, _ in columns)] for name in names]
        if any(cell != "-" for line in lines for cell in line[1:]):
            rows += lines + means(group, names)
    main = [name for name, row in results.workloads.items() if row["group"] not in SWEEPS]
    return _markdown(
        rows
        + (
            means("all but sweeps" if len(main) < len(results.workloads) else "all", main)
            if main
            else []
        )
    )


class _Report:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.labels = {name: SYSTEMS[results.device][name].label for name in results.systems()}

    def having(self, key: str) -> list[str]:
        names = self.results.workloads
        return [s for s in self.labels if any(key in self.results.entry(n, s) for n in names)]

    def columns(self, key: str, cell: Callable[[str, str], str]) -> list[Column]:
        def text(system: str, name: str) -> str:
            entry = self.results.entry(name, system)
            return "FAILED" if "failure" in entry else cell(name, system) if key in entry else "-"

        shown = self.labels if key in ("seconds", "error") else self.having(key)
        return [(self.labels[s], functools.partial(text, s), None) for s in shown]

    def speed(self) -> list[Column]:
        results = self.results

        def text(system: str, name: str) -> str:
            entry, peer = results.entry(name, system), results.best_peer(name)
            if "failure" in entry:
                return "FAILED"
            is_apart = entry and peer and entry["run"] != results.entry(name, peer)["run"]
            return ratio_text(results.speedup(name, system)) + "†" * bool(is_apart)

        def limit(name: str) -> str:
            bound = results.limit(name)
            return f"{duration(bound[0])}, {bound[1]}" if bound else "-"

        def share(name: str) -> str:
            bound, seconds = results.limit(name), results.median(name, "jitind")
            return f"{bound[0] / seconds:.0%}" if bound and seconds else "-"

        ours = [s for s in self.labels if not SYSTEMS[results.device][s].is_peer]
        speedups: list[Column] = [
            (
                self.labels[s],
                functools.partial(text, s),
                functools.partial(results.speedup, system=s),
            )
            for s in ours
        ]
        return [
            *speedups,
            (
                "fastest peer",
                lambda name: self.labels.get(results.best_peer(name) or "", "-"),
                None,
            ),
            ("limit", limit, None),
            ("jitind reaches", share, None),
        ]

    def time(self, name: str, system: str) -> str:
        seconds = self.results.entry(name, system)["seconds"]
        half_range = (seconds["high"] - seconds["low"]) / 2 / seconds["median"]
        return f"{duration(seconds['median'])} ±{half_range:.0%}"

    def startup(self, phase: str) -> list[Column]:
        results = self.results

        def text(name: str, system: str) -> str:
            entry = results.entry(name, system)
            times = entry[phase]
            total = times["total"] + entry.get("export_seconds", 0)
            has_missed = phase == "warm" and times.get("compiles")
            return f"{duration(times['from_graph'])} / {duration(total)}" + "‡" * bool(has_missed)

        def library(name: str) -> str:
            seconds = results.figure(name, "jitind", phase, "library")
            return "-" if seconds is None else duration(seconds)

        def sooner(name: str) -> float | None:
            ours, theirs = (
                results.figure(name, system, phase, "from_graph")
                for system in ("jitind", "inductor")
            )
            return theirs / ours if ours and theirs else None

        return [
            *self.columns(phase, text),
            ("jitind's library alone", library, None),
            ("jitind over Inductor", lambda name: ratio_text(sooner(name)), sooner),
        ]

    def memory(self, name: str, system: str) -> str:
        return f"{self.results.entry(name, system)['peak_bytes'] / 2**20:.0f}"

    def error(self, name: str, system: str) -> str:
        return f"{self.results.entry(name, system)['error']:.1e}"

    def errors(self) -> list[Column]:
        def eager(name: str) -> str:
            found = (self.results.figure(name, system, "eager_error") for system in self.labels)
            return next((f"{error:.1e}" for error in found if error is not None), "-")

        extra: list[Column] = [] if "eager" in self.labels else [("eager", eager, None)]
        return self.columns("error", self.error) + extra


def _conditions(results: Results) -> str:
    run = results.runs[-1]
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    lines = [f"{run['machine']}. {versions}. {run['date']}."]
    if limits := run.get("limits"):
        rates = limits["flops_per_second"].items()
        peaks = [
            f"{rate / 1e9:,.0f} GFLOP/s in {key.removeprefix('torch.')}" for key, rate in rates
        ]
        lines.append(f"Peaks: {', '.join(peaks)}, {limits['bytes_per_second'] / 1e9:,.1f} GB/s.")
    if run.get("inductor_isa"):
        lines.append(f"Inductor vectorises with {run['inductor_isa']}.")
        lines.append(f"Its set-up, which no figure includes, took {run['inductor_setup']:.0f} s.")
    if len(results.runs) > 1:
        lines.append(f"This is the last of {len(results.runs)} merged runs.")
    return "\n".join(lines)


def tables(results: Results) -> str:
    report = _Report(results)
    starts = "from the captured graph / from the module."
    pairs = [(name, system) for name in results.workloads for system in results.systems()]
    if any(results.figure(name, system, "cold", "side_by_side") for name, system in pairs):
        starts += " Workloads compiled side by side, which slows them all."
    sections = [
        (
            "seconds",
            "Speed",
            "the fastest peer's time over jitind's. Losses are bold.",
            report.speed(),
        ),
        (
            "seconds",
            "Run time",
            "median ± half the interquartile range.",
            report.columns("seconds", report.time),
        ),
        ("cold", "Cold start", starts, report.startup("cold")),
        ("warm", "Warm start", starts, report.startup("warm")),
        ("peak_bytes", "Peak memory", "in MiB.", report.columns("peak_bytes", report.memory)),
        ("error", "Error", "relative to float64.", report.errors()),
    ]
    parts = [_conditions(results)]
    for key, title, caption, columns in sections:
        if report.having(key):
            parts += [f"**{title}:** {caption}", _table(results, columns)]
    notes = {"†": "Timed in a different run from the peer.", "‡": "Compiled in spite of the cache."}
    parts += [f"{mark} {note}" for mark, note in notes.items() if mark in "".join(parts)]
    if failures := results.failures():
        items = (f"- {n}, {report.labels[s]}: `{why.replace('`', '')}`" for n, s, why in failures)
        parts += ["**Failures:**", "\n".join(items)]
    return "\n\n".join(parts) + "\n"


def line(results: Results, name: str) -> str:
    """A workload's outcome, to follow a run by."""
    parts = []
    for system, entry in results.workloads[name]["systems"].items():
        seconds = results.median(name, system)
        outcome = duration(seconds) if seconds else "right"
        parts.append(f"{system} {'FAILED' if 'failure' in entry else outcome}")
    return f"{name}: {', '.join(parts)}"


def publish(results: Results, page: Path) -> None:
    """Writes a page of the tables, and beside it the chart and the JSON that it links to."""
    results.write(page.with_suffix(".json"))
    page.with_suffix(".svg").write_text(chart.draw(results))
    page.write_text(
        f"# {results.runs[-1]['machine']}\n\n"
        f"`bench.report` writes this page from [its JSON]({page.stem}.json). "
        f"[Performance](../performance.md) has the method.\n\n"
        f"![Speed over the fastest peer]({page.stem}.svg)\n\n{tables(results)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="JSON, whose name the page takes")
    parser.add_argument("--folder", type=Path, default=Path("docs/performance"))
    options = parser.parse_args()
    try:
        for path in options.results:
            publish(Results.read(path), options.folder / f"{path.stem}.md")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
