"""Races the systems on a workload. A system that fails is recorded, and the rest go on."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from bench.catalog import Plan
from bench.results import Entry, spread
from bench.workers import Worker, WorkerError, finished


class Lane:
    """Systems that share a worker. When one fails, the others are prepared again in a new one."""

    def __init__(self, race: "Race", names: Sequence[str], phase: str) -> None:
        self.race, self.names = race, list(names)
        self.worker: Worker | None = None
        self._phase = phase  # what the first worker's start-up counts as
        self._unprepared = list(names)

    def request_next(self) -> Worker | None:
        """Starts to prepare a system, if any is left."""
        if not self._unprepared:
            return None
        self.worker = self.worker or self.race.new_worker()
        self.worker.send("prepare", self._unprepared[0])
        return self.worker

    def collect(self, worker: Worker) -> None:
        name = self._unprepared.pop(0)
        try:
            facts = worker.receive()
        except WorkerError as error:
            self._fail(name, f"on a warm start, {error}" if self._phase == "warm" else str(error))
            return
        entry, plan = self.race.entries[name], self.race.plan
        startup = facts.pop("startup", None)
        if startup and self._phase and plan.system(name).route != "eager":
            entry[self._phase] = startup
        for key, value in facts.items():
            entry.setdefault(key, value)
        self._rest(worker)

    def ask(self, name: str, method: str, *arguments: Any) -> Any:
        """None if the system has failed."""
        prepare([self], at_once=False)
        if name not in self.names or not self.worker:
            return None
        try:
            result = self.worker.ask(method, *arguments)
        except WorkerError as error:
            self._fail(name, str(error))
            return None
        self._rest(self.worker)
        return result

    def _rest(self, worker: Worker) -> None:
        if self.race.plan.device == "cpu":
            worker.pause()

    def _fail(self, name: str, complaint: str) -> None:
        self.race.entries[name]["failure"] = complaint
        self.names.remove(name)
        self.worker, self._unprepared, self._phase = None, list(self.names), ""


def prepare(lanes: Iterable[Lane], at_once: bool) -> None:
    waiting = list(lanes)
    busy: dict[Worker, Lane] = {}
    while waiting or busy:
        while waiting and (at_once or not busy):
            lane = waiting.pop(0)
            if worker := lane.request_next():
                busy[worker] = lane
        for worker in finished(busy) if busy else []:
            lane = busy.pop(worker)
            lane.collect(worker)
            waiting.insert(0, lane)


def turns(names: Sequence[str], rounds: int) -> list[str]:
    """Every name once a round, each round starting one further on."""
    return [names[(start + i) % len(names)] for start in range(rounds) for i in range(len(names))]


class Race:
    def __init__(self, plan: Plan, make_host: Callable[[], Any]) -> None:
        self.plan, self._make_host = plan, make_host
        self.entries: dict[str, Entry] = {name: {} for name in plan.systems}
        self.work: dict[str, Any] = {}
        self._lanes: list[Lane] = []
        self._workers: list[Worker] = []

    def new_worker(self) -> Worker:
        self._workers.append(Worker(self._make_host, self.plan.start_method, self.plan.timeout))
        return self._workers[-1]

    def _standing(self) -> list[str]:
        return [name for name, entry in self.entries.items() if "failure" not in entry]

    def cold_lanes(self) -> list[Lane]:
        """A GPU context is slow to make, so jitind's systems share one, as do the peers."""
        groups: dict[object, list[str]] = {}
        if readers := [name for name in self.plan.systems if self.plan.system(name).reads_onnx]:
            self._export(readers)
        for name in self._standing():
            key = self.plan.system(name).is_peer if self.plan.device == "cuda" else name
            groups.setdefault(key, []).append(name)
        phase = "cold" if self.plan.startup else ""
        self._lanes = [Lane(self, names, phase) for names in groups.values()]
        return self._lanes

    def warm_lanes(self) -> list[Lane]:
        """New processes, which find the caches that the cold ones filled."""
        names = [name for name in self._standing() if "cold" in self.entries[name]]
        return [Lane(self, [name], "warm") for name in names if self.plan.system(name).has_cache]

    def _export(self, readers: Sequence[str]) -> None:
        worker = self.new_worker()
        try:
            outcome = {"export_seconds": worker.ask("export")}
        except WorkerError as error:
            outcome = {"failure": f"on export, {error}"}
        worker.close()
        for name in readers:
            self.entries[name] |= outcome

    def time(self) -> None:
        lanes = {name: lane for lane in self._lanes for name in lane.names}
        samples: dict[str, list[float]] = {name: [] for name in lanes}
        for name in turns(list(lanes), self.plan.rounds):
            samples[name].append(lanes[name].ask(name, "sample", name))
        for name, lane in lanes.items():
            if samples[name] and lane.ask(name, "check", name):
                self.entries[name]["seconds"] = spread(samples[name])
        for lane in reversed(self._lanes):
            if lane.worker and self.plan.rounds and not self.work:
                with contextlib.suppress(WorkerError):  # it costs the limit, and is no one's fault
                    self.work = lane.worker.ask("work")

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
        while self._workers:
            self._workers.pop().close()
