from pathlib import Path

import pytest

from orchestrator import DefinitionError, DefinitionWarning, load_team
from orchestrator.testing import ScriptedModel
from tests.support.provider import call

AGENTS = """\
scout:
  role: >
    {city} food scout
  goal: Find lunch
  backstory: Always hungry
  llm: openai/small
  max_iter: 4
critic_agent:
  role: Restaurant critic
  goal: Judge
  backstory: Hard to please
  llm: claude-x
  allow_delegation: true
"""
TASKS = """\
find_task:
  description: Find food in {city}
  expected_output: A list
  agent: scout
  output_file: out/{city}.md
  create_directory: true
judge:
  description: Be the critic of each restaurant
  expected_output: A ranking
  markdown: true
  context: [find]
"""


def project(agents=AGENTS, tasks=TASKS):
    folder = Path("lunch/src/lunch/config")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agents.yaml").write_text(agents)
    (folder / "tasks.yaml").write_text(tasks)
    return folder


@pytest.mark.filterwarnings("error")
def test_a_config_folder_loads_as_it_is():
    crew = load_team(project())

    scout, critic = crew.agents
    assert (scout.model.name, scout.max_iterations, scout.allow_delegation) == (
        "openai:small",
        4,
        False,
    )
    assert (critic.model.name, critic.allow_delegation) == ("anthropic:claude-x", True)
    assert crew.tasks[1].dependencies == ("find_task",)
    assert "Markdown" in crew.tasks[1].expected_output
    assert (crew.name, load_team("lunch")) == ("lunch", crew)


def test_it_runs_from_the_command_line_with_its_tools(shell, provider):
    Path("food_tools.py").write_text("def search(city):\n    return f'{city}: soup'")
    folder = project(
        tasks=TASKS.replace("  agent: scout", "  agent: scout_agent\n  tools: [search]")
    )
    provider.script(call("search", city="Oslo"), lambda request: request.last, "Soup wins")

    result = shell.run("run", folder, "-i", "city=Oslo", "--tools", "food_tools", "--json").json

    assert "Oslo food scout" in provider.requests[0].system
    assert (result["output"], result["agent"]) == ("Soup wins", "critic_agent")
    assert Path("out/Oslo.md").read_text() == "Oslo: soup"


def test_what_cannot_be_honoured_gets_one_warning_each():
    agents = AGENTS.replace("  goal:", "  cache: true\n  tools: [serper]\n  goal:")
    agents = agents.replace("claude-x", "watsonx/llama") + "  role: Last role\n"

    with pytest.warns(DefinitionWarning) as caught:
        crew = load_team(project(agents))

    said = [str(warning.message) for warning in caught]
    for name in (
        "'cache'",
        "'serper'",
        "'watsonx/llama'",
        "critic_agent.role: this key is repeated",
    ):
        assert sum(name in message for message in said) == 1
    assert (len(said), crew.agents[1].role, crew.agents[1].model) == (4, "Last role", None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "agent: scout",
            "agent: chef",
            "tasks.yaml:4: find_task.agent: unknown agent 'chef'. Valid: scout, critic_agent.",
        ),
        ("[find]", "[search]", "tasks.yaml:11: judge.context.0: unknown task 'search'"),
        (
            "max_iter: 4",
            "max_iter: many",
            "agents.yaml:7: scout.max_iter: should be a valid integer",
        ),
        ("scout:\n", "{% for a in agents %}\nscout:\n", "Jinja template"),
    ],
)
def test_a_mistake_is_located_in_its_own_file(old, new, message):
    with pytest.raises(DefinitionError) as raised:
        load_team(project(AGENTS.replace(old, new), TASKS.replace(old, new)))

    assert message in str(raised.value)


def test_empty_and_odd_values_mean_what_they_do_in_crewai():
    agents = AGENTS.replace("delegation: true", "delegation:\n  tools: [{name: serper}]")

    with pytest.warns(DefinitionWarning, match="isn't given by its name"):
        crew = load_team(project(agents, TASKS.replace("[find]", "[]")))

    assert (crew.agents[1].allow_delegation, crew.tasks[1].share_context) == (False, False)


def prompts_of(client, tasks, inputs=None):
    """The last turn that each task's model is sent. The reply to each is `reply N`."""
    model = ScriptedModel(*(f"reply {number}" for number in range(1, tasks.count("\n") + 1)))
    crew = load_team(project("ann: {role: R, goal: G, backstory: B}", tasks)).with_model(model)
    client.run(crew, inputs=inputs)
    return [" ".join(turn.text for turn in request.turns) for request in model.requests]


def test_placeholders_are_those_that_crewai_fills(client):
    text = '{a-b} {{c}} {{a-b}} {größe} {{größe}} { c } {"k": {c}} {1c}'

    [prompt] = prompts_of(client, f"t: {{description: '{text}'}}\n", {"a-b": "X", "c": "Y"})

    assert 'X {Y} {X} {größe} {{größe}} { c } {"k": Y} {1c}' in prompt


@pytest.mark.parametrize(
    ("keys", "seen"),
    [("", "12"), ("context: []", ""), ("context: null", ""), ("async_execution: true", "2")],
)
def test_a_task_sees_what_it_would_in_crewai(client, keys, seen):
    tasks = f"a: {{description: A}}\nb: {{description: B}}\nc: {{description: C, {keys}}}\n"

    prompt = prompts_of(client, tasks)[-1]

    assert "".join(number for number in "12" if f"reply {number}" in prompt) == seen


@pytest.mark.filterwarnings("error")
def test_retries_time_limits_and_paths_are_crewais():
    agents = AGENTS.replace("max_iter: 4", "max_retry_limit: 0\n  max_execution_time: 90")

    crew = load_team(project(agents, TASKS.replace("out/{city}.md", "/out/food.md")))

    find = crew.task("find_task")
    assert (crew.max_retries, find.max_retries, find.timeout) == (2, 0, 90)
    assert find.output_file == "out/food.md"
