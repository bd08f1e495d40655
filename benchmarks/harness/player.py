"""A contestant that has been started: its driver, its workers, its database and its broker."""

import contextlib
import json
import signal
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.contestants import protocol, turns
from benchmarks.harness import tool_model
from benchmarks.harness.processes import Child
from benchmarks.harness.roster import Contestant
from benchmarks.harness.stage import Stage

_WARM_UP_TURNS = 3


@dataclass(frozen=True)
class Setup:
    workers: int = 1
    slots: int = 32
    are_apart: bool = False
    """Whether the workers can't see each other's file locks, as on separate machines."""
    logs_turns: bool = False
    warm_up_runs: int = 32
    """Enough, by default, to open the connections, start the threads and prepare the statements."""


class TurnStart(NamedTuple):
    turn: int
    pid: int
    at: float


@dataclass(frozen=True)
class Player:
    stage: Stage
    folder: Path
    database_url: str
    driver: Child
    workers: list[Child]

    def play(self, runs: int, length: int, wait: float = 0) -> float:
        """The seconds from the first submit until every transcript is back, and found right."""
        return float(self.ask("play", runs, length, wait))

    def ask(self, command: str, *arguments: object) -> Any:
        self.begin(command, *arguments)
        return self.finish()

    def begin(self, command: str, *arguments: object) -> None:
        (self.folder / "turns").write_text("")
        self.driver.send(json.dumps([command, *arguments]))

    def finish(self) -> Any:
        return json.loads(self.driver.receive())

    def turn_starts(self) -> list[TurnStart]:
        """Since the last command began."""
        *lines, _unfinished = (self.folder / "turns").read_text().split("\n")
        return [TurnStart(int(n), int(pid), float(at)) for n, pid, at in map(str.split, lines)]

    def peak_megabytes(self) -> list[float]:
        """Of each process that executes turns."""
        return [child.peak_megabytes() for child in self.workers or [self.driver]]

    def freeze(self) -> None:
        self.driver.process.send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.driver.process.send_signal(signal.SIGCONT)
        self.play(1, _WARM_UP_TURNS)


@contextlib.contextmanager
def started(stage: Stage, contestant: Contestant, setup: Setup) -> Iterator[Player]:
    python = stage.environments.python(contestant.environment)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=stage.folder)))
        (folder / "turns").touch()
        url = stack.enter_context(stage.database())
        variables = {protocol.DATABASE_VARIABLE: url, "ORCHESTRATOR_DATABASE_URL": url}
        if contestant.broker:
            server = stage.redis() if contestant.broker == "redis" else stage.temporal(folder)
            address = stack.enter_context(server)
            variables |= {protocol.BROKER_VARIABLE: address, "ORCHESTRATOR_BROKER_URL": address}
        if contestant.is_agent:
            model = stack.enter_context(stage.model(tool_model, folder))
            variables |= {"OPENAI_BASE_URL": model, "OPENAI_API_KEY": "none"}
        if setup.logs_turns:
            variables[turns.TURN_LOG_VARIABLE] = str(folder / "turns")

        def start(name: str, *arguments: str, answers: bool = False) -> Child:
            command, log = [python, "-m", *arguments], folder / f"{name}.log"
            own = {"TMPDIR": tempfile.mkdtemp(dir=folder)} if setup.are_apart else {}
            return stack.enter_context(Child(command, log, variables | own, answers=answers))

        driver = start("driver", *contestant.driver, answers=True)
        workers = [
            start(f"worker {number + 1}", *contestant.worker, str(setup.slots))
            for number in range(setup.workers if contestant.worker else 0)
        ]
        for worker in workers:
            worker.wait_until_it_logs(protocol.WORKER_READY)
        player = Player(stage, folder, url, driver, workers)
        player.play(setup.warm_up_runs, _WARM_UP_TURNS)
        yield player
