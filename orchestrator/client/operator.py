"""The client of our own front ends: the command line and the console."""

from orchestrator.client.backend import Backend
from orchestrator.client.client import Client
from orchestrator.client.execution import Execution
from orchestrator.client.run import Run
from orchestrator.client.start import StartOptions
from orchestrator.core.definitions.team import Team
from orchestrator.engine.run.admission import RunOptions


class OperatorClient(Client):
    """A `Client` with the extra access that the front ends need. It is not public."""

    @property
    def backend(self) -> Backend:
        """The backend, whose `read` and `query` give a transaction to the views in `queries/`."""
        return self._backend

    def start(
        self, team: Team | str, task: str | None, options: RunOptions, how: StartOptions
    ) -> Run:
        """Submit a run, with start options that `submit` does not offer."""
        return self._start(team, task, options, how)

    def check_code(self, run_id: str) -> None:
        """Raise CodeError unless this process can find every function that the run names."""
        Execution(self._backend, self, run_id, {}).gather_code(self._backend.row(run_id))
