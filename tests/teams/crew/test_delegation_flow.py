import pytest

from orchestrator import Agent, Delegation, Review, tool
from orchestrator.teams.crew import events
from tests.teams.crew.play import Play, crew, task


def refusals(play):
    return [fact.code for fact in play.facts("delegation:rejected")]


def test_each_hand_over_is_a_step_and_the_chain_lists_the_holders():
    play = Play(crew(task())).delegate("bob").delegate("cy")

    assert (play.steps, play.report()["tasks"]["t"].status) == (["task t cy"], "delegated")
    report = play.draft().report()
    assert (report["tasks"]["t"].delegation_chain, report["agent"]) == (["ann", "bob", "cy"], "cy")
    bob = report["members"]["bob"]
    assert (bob.delegations_sent, bob.delegations_received, bob.tasks_completed) == (1, 1, 0)
    assert report["metrics"]["delegations"] == {"requested": 2, "accepted": 2, "rejected": 0}


@pytest.mark.parametrize(
    "name", ["data analyst", '"Data Analyst"', " DATA_ANALYST\n", "statistician"]
)
def test_names_match_despite_case_quotes_and_spacing(name):
    agents = [Agent("ann"), Agent("Data Analyst", role="Statistician")]

    assert Play(crew(task(), agents=agents)).delegate(name).steps == ["task t Data Analyst"]


@pytest.mark.parametrize(
    ("rules", "hops", "code", "holder"),
    [
        (Delegation(max_depth=1), [("bob", "x"), ("cy", "x")], "too_deep", "bob"),
        (Delegation(max_depth=0), [("bob", "x")], "too_deep", "ann"),
        (Delegation(), [("ann", "x")], "self", "ann"),
        (Delegation(), [("bob", "x"), ("ann", "x")], "earlier_holder", "bob"),
        (Delegation(), [("bob", "x"), ("cy", "x"), (None, "x")], "nobody_free", "cy"),
        (Delegation(), [("bob", " ")], "no_reason", "ann"),
        (Delegation(), [("zed", "x")], "unknown", "ann"),
    ],
)
def test_a_refusal_goes_back_to_the_asker_who_must_then_work(rules, hops, code, holder):
    play = Play(crew(task(), delegation=rules))

    for to, reason in hops:
        play.delegate(to, reason)

    assert (refusals(play), play.steps) == ([code], [f"task t {holder}"])
    assert (play.step.work.refused, play.step.work.may_delegate) == (True, False)


def test_the_rules_can_be_relaxed():
    rules = Delegation(allow_self=True, require_reason=False)

    play = Play(crew(task(), delegation=rules)).delegate("ann", reason="")

    assert (refusals(play), play.report()["tasks"]["t"].delegation_chain) == ([], ["ann", "ann"])


def test_a_member_may_be_barred_and_a_receiver_needs_the_tools():
    search = tool(lambda: "", name="search")
    barred = Play(crew(task(), agents=[Agent("ann", allow_delegation=False), Agent("bob")]))
    needy = Play(crew(task(tools=["search"]), agents=[Agent("ann", tools=[search]), Agent("bob")]))

    assert not barred.step.work.may_delegate
    assert refusals(barred.delegate("bob")) + refusals(needy.delegate("bob")) == [
        "not_allowed",
        "unable",
    ]


def test_with_no_name_capabilities_decide_among_those_who_are_free():
    agents = [Agent("ann"), Agent("bob"), Agent("cy", capabilities=["sql"])]
    alone = Play(crew(task(), agents=agents))
    both = Play(
        crew(task(async_execution=True), task("u", "cy", async_execution=True), agents=agents)
    )

    assert alone.delegate(reason="needs SQL").steps == ["task t cy"]
    assert "task t bob" in both.delegate(reason="needs SQL").steps


class TestStrategy:
    def choosing(self):
        rules = Delegation(strategy=lambda: None, timeout=7)
        return Play(crew(task(), delegation=rules)).delegate()

    def test_it_is_a_step_and_the_timeout_bounds_only_that(self):
        play = self.choosing()

        assert (play.step.work.candidates, play.step.timeout) == (("bob", "cy"), 7)
        play.end(None, lambda *_: events.DelegateChosen(task="t", to="cy"))
        assert (play.steps, play.step.timeout) == (["task t cy"], 3600)

    def test_no_choice_or_no_answer_in_time_is_a_refusal(self):
        none = self.choosing().end(None, lambda *_: events.DelegateChosen(task="t"))
        late = self.choosing().fail(code="STEP_TIMEOUT")

        assert refusals(none) + refusals(late) == ["nobody_free", "strategy_failed"]
        assert none.steps == late.steps == ["task t ann"]


def test_retries_and_revisions_stay_with_the_last_holder():
    play = Play(crew(task(review=Review("cy")))).delegate("bob")

    assert play.fail().resume().steps == ["task t bob"]
    assert play.draft().review("needs_revision").steps == ["task t bob"]


def test_members_statuses_follow_the_task():
    play = Play(crew(task(review=Review("cy"))))

    def statuses():
        return [member.status for member in play.report()["members"].values()]

    assert statuses() == ["working", "idle", "idle"]
    play.delegate("bob")
    assert statuses() == ["delegating", "working", "idle"]
    play.draft()
    assert statuses() == ["idle", "blocked", "reviewing"]
    play.review("rejected")
    assert statuses() == ["idle", "error", "idle"]
    play.resume().draft().review("approved")
    assert statuses() == ["completed"] * 3
    assert play.report()["members"]["cy"].seconds > 0
