"""An option that could do nothing where it stands is refused, or warned of."""

import pytest

from orchestrator import Agent, Crew, DefinitionError, DefinitionWarning, Review, Task
from orchestrator.arena import Arena
from tests.support import functions


def crew(**options):
    return Crew("crew", agents=[Agent("ann", **options)], tasks=[Task("job", "Do it")])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: crew(status="offline"), "status of ann has no effect in a crew"),
        (lambda: crew(handoffs=["bob"]), "handoffs of ann has no effect in a crew"),
        (lambda: Arena("arena", [Agent("ann", handoffs=["bob"])]), "no effect in an arena"),
        (lambda: Review(auto_approve=0.5), "until require_approval is off"),
    ],
)
def test_it_is_warned_of(make, words):
    with pytest.warns(DefinitionWarning, match=words):
        make()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Arena("arena", [Agent("ann", queue="gpu")]), "Give the run this queue"),
        (lambda: Agent("ann", kind="human", tools=[functions.act]), "a person answers"),
        (lambda: Agent("ann", kind="human", temperature=0), "a person answers"),
    ],
)
def test_it_is_refused(make, words):
    with pytest.raises(DefinitionError, match=words):
        make()
