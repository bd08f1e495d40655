"""Runs that are submitted from the console's form."""

from orchestrator.client.admission import RunOptions
from orchestrator.client.client import Client
from orchestrator.client.run import Run
from orchestrator.client.start import StartOptions


def submit(
    client: Client, team: str, task: str | None, options: RunOptions, id_is_generated: bool
) -> Run:
    """Like `Client.submit`, but an id that the form offered counts as generated, not as chosen."""
    return client._start(team, task, options, StartOptions(id_is_generated=id_is_generated))
