"""Which task starts when, who gets it, and what a failure does."""

import pytest

from orchestrator import Agent, tool
from orchestrator.core.events import RunPaused, RunResumed
from orchestrator.teams.crew import events
from tests.teams.crew.play import Play, crew, task


def order(play):
    seen = []
    while play.running:
        seen.append(play.running)
        play.draft()
    assert play.ending == "completed"
    return seen


def parallel(name, **options):
    return task(name, async_execution=True, **options)


def test_list_order_holds_whatever_the_priority():
    tasks = task("a", priority="low"), task("b", priority="critical"), task("c")

    assert order(Play(crew(*tasks))) == [["a"], ["b"], ["c"]]


def test_a_task_may_be_listed_before_its_dependency_and_the_last_listed_is_the_output():
    play = Play(crew(task("a", dependencies=["b"]), task("b")))

    play.draft("b", "of b").draft("a", "of a")

    assert (play.ending, play.report()["output"]) == ("completed", "of b")


def test_async_tasks_overlap_and_any_other_runs_alone():
    play = Play(crew(parallel("a"), parallel("b"), task("c"), parallel("d"), parallel("e")))

    assert order(play) == [["a", "b"], ["b"], ["c"], ["d", "e"], ["e"]]


def test_an_async_task_passes_one_that_is_not_ready():
    play = Play(crew(parallel("a"), task("b", dependencies=["a"]), parallel("c")))

    assert order(play) == [["a", "c"], ["c"], ["b"]]


def test_priority_orders_async_tasks_up_to_max_parallel():
    tasks = parallel("a", priority="low"), parallel("b"), parallel("c", priority="high")

    assert order(Play(crew(*tasks, max_parallel=2))) == [["c", "b"], ["b", "a"], ["a"]]
    assert Play(crew(*tasks, max_parallel=1, priority_weights={"low": 99})).running == ["a"]


def test_a_task_has_its_own_limits_or_else_the_crews():
    play = Play(crew(task("a"), task("b", max_retries=0, timeout="2m"), step_timeout=5))

    assert (play.step.max_retries, play.step.timeout) == (3, 5)
    assert (play.draft().step.max_retries, play.step.timeout) == (0, 120)


@pytest.mark.parametrize(
    ("description", "member"),
    [
        ("Research the market", "scout"),
        ("Writing the report", "scribe"),
        ("Analyze churn", "quant"),
        ("Implement the parser", "coder"),
        ("Write the SQL", "quant"),
    ],
)
def test_a_task_with_no_agent_goes_to_the_best_match(description, member):
    agents = [
        Agent("scribe", role="writer"),
        Agent("scout", role="Senior Researcher"),
        Agent("quant", role="analyst", capabilities=["sql"]),
        Agent("coder", role="developer"),
    ]

    result = Play(crew(task(agent=None, description=description), agents=agents)).report()["tasks"][
        "t"
    ]

    assert result.agent == member
    assert "match" in result.assignment


def test_ties_go_to_the_least_loaded():
    play = Play(crew(parallel("a"), parallel("b", agent=None), task("c", agent=None)))

    assert play.steps == ["task a ann", "task b bob"]
    assert play.draft().draft().steps == ["task c cy"]


def test_only_members_with_the_tasks_tools_are_matched():
    search = tool(lambda: "", name="search")
    agents = [Agent("ann", role="researcher"), Agent("bob", tools=[search])]

    play = Play(crew(task(agent=None, description="Research", tools=[search]), agents=agents))

    assert play.steps == ["task t bob"]


def test_after_a_failure_running_tasks_finish_and_none_starts():
    play = Play(crew(parallel("a"), parallel("b"), parallel("c"), max_parallel=2)).fail("a")

    assert (play.running, play.ending) == (["b"], None)
    assert (play.draft().running, play.ending) == ([], "CREW_TASK_EXECUTION_FAILED")
    assert "it broke" in play.report()["errors"]["a"].message
    assert len(play.facts("task:retry_exhausted", "task:failed", "crew:error")) == 3
    assert list(play.resume().open) == [1, 3]


@pytest.mark.parametrize(
    ("cause", "code"),
    [("STEP_TIMEOUT", "CREW_TIMEOUT"), ("MAX_ITERATIONS_EXCEEDED", "CREW_MAX_ITERATIONS_EXCEEDED")],
)
def test_a_failure_has_the_crews_code_for_its_cause(cause, code):
    assert Play(crew(task())).fail(code=cause).ending == code


def test_continue_on_failure_cancels_only_dependants_until_a_resume():
    tasks = task("a"), task("c", dependencies=["b"]), task("b", dependencies=["a"]), task("d")
    play = Play(crew(*tasks, continue_on_failure=True)).fail("a").draft("d")

    results = play.report()["tasks"]
    assert [t.status for t in results.values()] == ["failed", "cancelled", "cancelled", "completed"]
    assert (results["c"].error.code, play.ending) == (
        "CREW_DEPENDENCY_NOT_MET",
        "CREW_TASK_EXECUTION_FAILED",
    )
    assert order(play.resume()) == [["a"], ["b"], ["c"]]
    assert play.report()["errors"] == {}


def test_failed_tasks_resume_one_at_a_time():
    play = Play(crew(task("a"), task("b"), continue_on_failure=True)).fail().fail()

    assert order(play.resume()) == [["a"], ["b"]]


def test_the_plan_comes_first_and_its_failure_is_resumable():
    play = Play(crew(task(), planning_model="openai:planner"))

    assert play.steps == ["plan None planner"]
    assert play.fail().ending == "CREW_TASK_EXECUTION_FAILED"
    assert play.resume().end(None, lambda *_: events.CrewPlanned(plan="p")).running == ["t"]


def test_a_task_completes_only_once_its_file_and_memory_are_written():
    play = Play(crew(task(output_file="out.md"), memory="scope", task_callback=print)).draft()

    assert play.steps == ["write_output t ann"]
    play.end(None, lambda *_: events.OutputWritten(task="t", file="out.md"))
    assert (play.steps, play.delivered) == (["remember t ann"], [])
    play.end(None, lambda *_: events.TaskRemembered(task="t"))
    assert (play.ending, len(play.delivered)) == ("completed", 1)


class TestHierarchical:
    def managed(self, *tasks, boss=None):
        agents = [boss or Agent("boss", role="Manager"), Agent("ann"), Agent("bob", role="writer")]
        return Play(crew(*tasks, agents=agents, process="hierarchical"))

    def test_the_manager_assigns_and_reviews(self):
        play = self.managed(task(agent=None))

        assert play.steps == ["assign t boss"]
        play.end(None, lambda *_: events.TaskAssigned(task="t", agent="bob", reason="fits"))
        assert play.steps == ["task t bob"]
        assert play.draft().steps == ["review t boss"]
        assert play.review("approved").ending == "completed"

    def test_priority_orders_ready_tasks(self):
        assert self.managed(task("a"), task("b", priority="high")).running == ["b"]

    def test_a_manager_with_no_model_assigns_by_best_match_and_never_to_itself(self):
        boss = Agent("boss", role="manager", capabilities=["write"], policy=lambda: "")

        assert self.managed(task(agent=None, description="Write"), boss=boss).steps == [
            "task t bob"
        ]

    def test_the_manager_does_a_task_that_names_it_and_takes_no_delegation(self):
        assert self.managed(task(agent="boss")).draft().ending == "completed"
        assert self.managed(task()).delegate("boss").steps == ["task t ann"]

    @pytest.mark.parametrize(
        ("options", "name"),
        [
            ({"manager": "cy"}, "cy"),
            ({"manager": Agent("outsider")}, "outsider"),
            ({"manager_model": "openai:big"}, "manager"),
        ],
    )
    def test_ways_to_name_the_manager(self, options, name):
        play = Play(crew(task(agent=None), process="hierarchical", **options))

        assert play.steps == [f"assign t {name}"]


class TestAmendment:
    def test_later_steps_use_new_members_and_tasks(self):
        play = Play(crew(task("a"), task("b")))

        assert (
            play.amend(agents=[Agent("ann"), Agent("dee")], tasks=[task("c", "dee"), task("a")])
            == []
        )
        assert play.draft().steps == ["task c dee"]
        assert play.draft().ending == "completed"

    def test_work_in_hand_keeps_its_task_and_its_member(self):
        play = Play(crew(task("a"), task("b", agent=None))).draft()

        assert play.amend(tasks=[task("b", agent=None)]) == ["CREW_TASK_NOT_FOUND"]
        assert play.amend(agents=[Agent("ann")]) == ["CREW_MEMBER_NOT_FOUND"]
        assert play.amend(tasks=[task("a"), task("b", "cy")]) == ["CREW_INVALID_CONFIG"]

    def test_a_failed_task_can_be_given_to_someone_else(self):
        play = Play(crew(task())).fail()

        assert play.amend(agents=[Agent("bob")], tasks=[task(agent="bob")]) == []
        assert (play.steps, play.resume().steps) == ([], ["task t bob"])


class TestNesting:
    def briefed(self):
        inner = crew(task("x"), task("y"))
        play = Play(crew(task("outer", inner), task("after")))
        return play.end(None, lambda *_: events.TeamBriefed(task="outer", prompt="Brief"))

    def test_a_team_carries_out_a_task(self):
        play = self.briefed().draft("x").draft("y")

        assert play.steps == ["collect outer crew"]
        assert play.draft().draft().ending == "completed"
        assert list(play.report()["tasks"]) == ["outer", "after", "outer/x", "outer/y"]

    def test_its_failure_is_the_tasks_and_resumes_where_it_stopped(self):
        play = self.briefed().draft("x").fail("y")

        assert (play.ending, play.report()["tasks"]["outer"].status) == (
            "CREW_TASK_EXECUTION_FAILED",
            "failed",
        )
        assert play.resume().running == ["y"]


def test_a_paused_crew_takes_in_a_result_and_neither_starts_nor_ends():
    play = Play(crew(task("a"), task("b"))).tell(RunPaused()).draft()

    assert (play.report()["tasks"]["a"].status, play.steps) == ("completed", [])
    assert play.tell(RunResumed()).tell(RunPaused()).draft().ending is None
    assert play.tell(RunResumed()).ending == "completed"
