"""A review's criteria, as a person who reviews is shown them."""

import pytest

from orchestrator import Agent, Crew, Review, Task


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_person_is_shown_the_criteria_with_their_inputs(client, is_nested):
    review = Review("user", criteria=r"Under {limit}, and keep \{name}")
    tasks = [Task("{limit}", "Write", review=review)]
    crew = Crew("c", agents=[Agent("ann", policy=lambda: "Hello")], tasks=tasks)
    outer = Crew("outer", tasks=[Task("all", "Have it written", agent=crew)])

    [request] = client.run(outer if is_nested else crew, inputs={"limit": "5 {words}"}).requests

    assert request.prompt.startswith("Review the result of '{limit}'")
    assert "It must meet these rules:\nUnder 5 {words}, and keep {name}" in request.prompt
