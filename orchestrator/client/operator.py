"""The client of our own front ends: the command line and the console."""

from functools import partial
from typing import Self

from orchestrator.client import limit_changes
from orchestrator.client.backend import Backend
from orchestrator.client.client import Client
from orchestrator.client.execution import Execution
from orchestrator.client.limit_changes import Figures
from orchestrator.client.run import Run
from orchestrator.client.start import StartOptions
from orchestrator.client.tenants import name_or_every
from orchestrator.core.definitions.team import Team
from orchestrator.core.tenants import EVERY_TENANT, TenantInfo, TenantLimits
from orchestrator.engine.run import tenant_controls
from orchestrator.engine.run.admission import RunOptions


class OperatorClient(Client):
    """A `Client` with the extra access that the front ends need. It is not public."""

    @classmethod
    def beside(cls, client: Client) -> Self:
        """One that uses another client's connections, which that client's owner closes."""
        operator = cls.__new__(cls)
        operator._chosen, operator._has_joined = client._backend, True  # noqa: SLF001
        return operator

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

    def change_limits(
        self, name: str, changes: Figures, *, expected: Figures | None = None
    ) -> TenantInfo:
        """Change some figures of the limits in force for a tenant, and keep the others.

        Raises ConflictError, and changes nothing, if they are no longer as `expected`.
        """
        default = TenantLimits() if name == EVERY_TENANT else self.tenant(EVERY_TENANT)
        change = partial(limit_changes.applied, changes, expected, default)
        tenant_controls.set_limits(self._backend.engine, name_or_every(name), change)
        return self.tenant(name)
