"""A CrewAI project runs as its author meant it to, or is refused."""

from pathlib import Path

import pytest

from orchestrator import (
    Crew,
    DefinitionError,
    DefinitionWarning,
    RunError,
    Task,
    UsageError,
    load_team,
)
from orchestrator.testing import ScriptedModel, call
from orchestrator_workers.served_code import load_code

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.DefinitionWarning")

AGENTS = "scout: {role: Scout, llm: openai/small}\ncritic: {role: Critic, llm: openai/small}\n"
TASKS = """\
find: {description: Find lunch, agent: scout}
judge: {description: Judge it, agent: critic}
"""
CODE = """\
from crewai import LLM, Agent, Crew, Process, Task
from crewai.project import CrewBase, agent, crew, task

raise SystemExit("never imported")

@CrewBase
class Lunch:
    agents_config = "config/agents.yaml"
    #CLASS

    @agent
    def the_scout(self):
        return Agent(config=self.agents_config["scout"], verbose=True, cache=False, #AGENT
        )

    @task
    def search(self):
        return Task(config=self.tasks_config["find"])

    @task
    def judge(self):
        return Task(config=self.tasks_config["judge"], #TASK
        )

    @crew
    def crew(self):
        return Crew(agents=self.agents, tasks=self.tasks, process=Process.sequential, #CREW
        )
"""


def project(agents=AGENTS, tasks=TASKS, code=None):
    folder = Path("lunch/src/lunch/config")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "agents.yaml").write_text(agents)
    (folder / "tasks.yaml").write_text(tasks)
    if code:
        folder.with_name("crew.py").write_text(code)
    return "lunch"


def web_search_tool(query: str) -> str:
    return "Soup"


@pytest.mark.filterwarnings("error")
def test_code_that_adds_nothing_changes_nothing():
    plain = load_team(project())

    assert (load_team(project(code=CODE)), plain.unmet) == (plain, ())
    assert (plain.agents[0].max_iterations, plain.agents[0].memory) == (25, False)


@pytest.mark.filterwarnings("error")
def test_plain_values_in_the_code_are_read():
    code = CODE.replace("#CLASS", "big = LLM(model='openai/big', temperature=0)")
    code = code.replace("#AGENT", "llm=self.big, max_iter=3, tools=[WebSearchTool()]")
    code = code.replace(
        "#TASK",
        "output_file='a.md', context=[self.search()], agent=self.the_scout(), guardrail='Be kind'",
    )

    crew = load_team(project(code=code.replace("#CREW", "max_rpm=9")), tools=[web_search_tool])

    scout, judge = crew.agents[0], crew.tasks[1]
    assert (scout.model.name, scout.temperature, scout.max_iterations) == ("openai:big", 0, 3)
    assert (judge.output_file, judge.dependencies, judge.agent) == ("a.md", ("find",), "scout")
    assert (scout.tool_names, judge.review.criteria) == (["web_search_tool"], "Be kind")
    assert crew.max_rpm == 9


@pytest.mark.parametrize(
    ("listed", "names"),
    [("self.tasks", ["find", "judge"]), ("[self.judge()]", ["judge"])],
)
def test_the_code_says_which_tasks_run_and_in_what_order(listed, names):
    tasks = "spare: {description: Wait}\n" + "\n".join(reversed(TASKS.splitlines()))
    code = CODE.replace("tasks=self.tasks", f"tasks={listed}")

    with pytest.warns(DefinitionWarning, match="doesn't run is left out .in spare"):
        assert [task.name for task in load_team(project(tasks=tasks, code=code)).tasks] == names


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "#AGENT",
            "tools=[WebSearchTool()]",
            "the tool 'WebSearchTool' is not supplied (in scout)",
        ),
        ("#AGENT", "tools=self.get_mcp_tools()", "crew.py:13 sets `tools` of scout"),
        ("#AGENT", "knowledge_sources=[notes]", "sets `knowledge_sources`"),
        ("#AGENT", "**extra", "makes its own Agent"),
        ("#TASK", "output_pydantic=Ranking", "Add `output_type: module:Model`"),
        ("#TASK", "guardrail=is_kind", "Add `review: {strategy: module:function}`"),
        ("#TASK", "description=f'Judge {secret}'", "sets `description` of judge"),
        ("Process.sequential", "Process.hierarchical", "crew.py:27 sets `process`"),
        ("Process.sequential", "'hierarchical'", "sets `process`"),
        ("#CREW", "planning=True", "sets `planning`"),
        ("#CREW", "memory=True", "sets `memory`"),
        ("#CLASS", "@before_kickoff\n    def prepare(self, inputs): ...", "the hook prepare"),
        ("#CLASS", "def arm(self, a): a.tools.append(secret)", "changes `tools` afterwards"),
        ("#CLASS", "tasks_config = 'config/other.yaml'", "changes `tasks_config`"),
        ('Task(config=self.tasks_config["find"])', "make()", "makes search through other code"),
        ("#CLASS", "def arm(self, a): setattr(a, 'tools', secret)", "changes `tools` afterwards"),
        ("#CLASS", "def arm(self): self.agents_config['scout'].update(secret)", "changes an entry"),
        ("#CLASS", "def turn(self): self.tasks.reverse()", "sets `tasks`"),
        ("class Lunch:", "class Lunch(Armed):", "inherits from Armed"),
        ("class Lunch:", "class Lunch", "can't be parsed"),
    ],
)
def test_what_is_not_read_stops_a_real_run_and_warns_a_dry_one(client, old, new, words):
    with pytest.warns(DefinitionWarning) as caught:
        crew = load_team(project(code=CODE.replace(old, new)))

    with pytest.raises(DefinitionError) as raised:
        client.run(crew)

    assert words in str(raised.value)
    assert "secret" not in str(raised.value)
    assert any(words in str(warning.message) for warning in caught)
    assert client.run(crew.with_model("echo")).success


def test_the_code_is_found_when_the_yaml_is_at_the_projects_root():
    project(code=CODE.replace("#CREW", "planning=True"))
    Path("lunch/src/lunch/config").rename("lunch/config")

    assert "sets `planning`" in load_team("lunch").unmet[0]


def test_a_script_that_loads_the_yaml_by_itself_is_read_too():
    folder = project()
    Path("lunch/src/lunch/main.py").write_text(
        "from crewai import Agent, Crew, Process\n"
        "agents_config = yaml.safe_load(open('config/agents.yaml'))\n"
        "scout = Agent(config=agents_config['scout'], tools=[WebSearchTool()])\n"
        "Crew(agents=[scout], process=Process.hierarchical).kickoff()\n"
    )

    process, tool = load_team(folder).unmet

    assert "main.py:4 sets `process`" in process
    assert "'WebSearchTool' is not supplied" in tool


def test_a_model_that_cannot_be_read_must_be_chosen(client):
    code = CODE.replace("#AGENT", "llm=LLM(model='openai/x', base_url=local, api_key='secret')")

    with pytest.warns(DefinitionWarning, match="sets `llm` of scout"):
        crew = load_team(project(code=code))

    with pytest.raises(DefinitionError, match="'scout' has no model"):
        client.run(crew)
    assert client.run(crew.with_model(ScriptedModel("Soup", "Good"))).output == "Good"


def test_the_yaml_can_stand_in_for_the_code():
    code = CODE.replace("#TASK", "output_pydantic=Size, tools=[WebSearchTool()]")
    keys = f"output_type: 'tests.teams.crew.test_running:Size', tools: '{__name__}:web_search_tool'"

    crew = load_team(
        project(tasks=TASKS.replace("agent: critic", f"agent: critic, {keys}"), code=code)
    )

    assert (crew.unmet, crew.agents[1].tool_names) == ((), ["web_search_tool"])


def test_a_missing_tool_stops_every_way_in(client, shell):
    folder = project(AGENTS.replace("role: Scout", "role: Scout, tools: [quote]"))
    crew = load_team(folder)
    client._backend.engine.database.write(load_code([folder]).register)

    for team in (crew, "lunch", Crew("outer", tasks=[Task("t", "Go", agent=crew)])):
        with pytest.raises(DefinitionError, match=r"'quote' is not supplied .* module:quote"):
            client.submit(team)
    checked = shell.run("check", folder, code=2)

    assert "'quote' is not supplied" in checked.stderr


def test_a_yaml_key_that_would_change_the_result_stops_a_real_run(client):
    crew = load_team(project(tasks=TASKS.replace("agent: critic", "output_json: Ranking")))

    with pytest.raises(DefinitionError, match=r"'output_json' is not read \(in judge\)"):
        client.run(crew)


def guarded(keys, *replies):
    model = ScriptedModel(*replies)
    return load_team(project(tasks=f"note: {{description: Write, {keys}}}")).with_model(
        model
    ), model


def verdict(decision):
    return call("submit_review", decision=decision, feedback="It has one")


@pytest.mark.parametrize("decision", ["needs_revision", "rejected", "escalate"])
def test_a_guardrail_sends_a_draft_back_until_it_passes(client, decision):
    keys = "agent: scout, guardrails: [No cards, 'No {what}']"
    crew, model = guarded(keys, "4111", verdict(decision), "Hello", verdict("approved"))

    done = client.run(crew, inputs={"what": "names"}).tasks["note"]

    assert (done.output, done.review_outcome) == ("Hello", "approved")
    assert "No cards\nNo names" in model.requests[1].turns[-1].text


@pytest.mark.parametrize(
    ("limit", "drafts"), [("", 4), (", guardrail_max_retries: 0", 1), (", max_retries: 1", 2)]
)
def test_a_guardrail_that_is_never_met_fails_the_task(client, limit, drafts):
    keys = f"guardrail: No cards, output_file: note.md{limit}"
    crew, model = guarded(keys, *["4111", verdict("rejected")] * drafts)

    with model, pytest.raises(RunError, match=f"not approved in {drafts} reviews"):
        client.run(crew)

    assert not Path("note.md").exists()


def test_a_placeholder_may_have_hyphens(client):
    model = ScriptedModel("Done")
    crew = load_team(project(tasks="t: {description: 'Study {company-name}'}")).with_model(model)

    with pytest.raises(DefinitionError, match="is missing"):
        client.run(crew)
    client.run(crew, inputs={"company-name": "Acme"})

    assert model.requests[0].turns[-1].text == "Your task: Study Acme"


def test_a_project_with_several_crews_is_asked_for_one():
    project()
    Path("lunch/src/dinner/config").mkdir(parents=True)
    Path("lunch/src/dinner/config/agents.yaml").write_text(AGENTS)

    with pytest.raises(UsageError, match="several crews"):
        load_team("lunch")
