"""Short scripts of a chat's events, and who should speak."""

from collections import Counter

import pytest

from orchestrator import Agent, Message, UsageError
from orchestrator.selection import (
    AutoSelector,
    ManualSelector,
    PrioritySelector,
    RandomSelector,
    RoundRobinSelector,
    Rule,
    WeightedSelector,
)
from tests.teams.chat.play import Play, chat

METHODS = ["round_robin", "random", "weighted", "priority", "auto"]


def test_round_robin_wraps_and_records_its_choice():
    play = Play(chat()).turns(4)

    assert play.speakers == "a b c a b"
    last = play.facts("speaker:selected")[-1]
    assert (last.round, last.reason, last.confidence, last.alternatives) == (
        5,
        "round robin",
        1,
        ("a", "c"),
    )


@pytest.mark.parametrize(
    ("roster", "speakers"),
    [
        ("x a b c", "c x a"),
        ("a b x c", "x c a"),
        ("b c", "c b c"),
        ("a c", "c a c"),
        ("a x", "a x a"),
    ],
)
def test_round_robin_keeps_its_place_when_agents_join_or_leave(roster, speakers):
    play = Play(chat()).say()

    play.amend(agents=[Agent(name) for name in roster.split()])

    assert play.turns(3).speakers == f"a b {speakers}"


def test_the_first_speaker_follows_the_sender_unless_it_is_named():
    assert Play(chat(), sender="b").speakers == "c"
    assert Play(chat(), agent="b").say().speakers == "b c"


@pytest.mark.parametrize("selection", METHODS)
@pytest.mark.parametrize("status", ["busy", "offline", "error"])
def test_only_active_and_idle_agents_are_selected(selection, status):
    agents = [Agent("a", status=status), Agent("b", status="idle"), Agent("c")]

    assert set(Play(chat(agents=agents, selection=selection)).turns(20).speakers) == set("b c")


@pytest.mark.parametrize("selection", METHODS)
def test_transitions_and_consecutive_replies_bind_every_method(selection):
    agents = [Agent("a"), Agent("b", max_consecutive_replies=2), Agent("c")]
    transitions = {"user": ["c"], "c": ["b"], "b": ["b", "a"]}

    said = (
        Play(chat(agents=agents, selection=selection, allowed_transitions=transitions))
        .turns(40)
        .speakers
    )

    assert said.startswith("c b")
    assert not [run for run in ("c a", "c c", "b c", "b b b") if run in said]


@pytest.mark.parametrize("selection", [*METHODS, "llm", "manual", lambda messages: "a"])
def test_with_nobody_eligible_the_chat_ends(selection):
    play = Play(chat(selection=selection, allowed_transitions={"a": []}), agent="a").say()

    assert (play.ending, play.stop_code) == ("completed", "NO_SPEAKER")


def test_random_goes_by_the_seed():
    def speakers(seed, selection="random"):
        return Play(chat(selection=selection), seed=seed).turns(30).speakers

    assert speakers("one") == speakers("one") != speakers("two")
    assert speakers("one", RandomSelector(7)) == speakers("two", RandomSelector(7))
    assert set(speakers("one")) == set("a b c")


def test_weighted_turns_are_in_proportion_and_spread_out():
    play = Play(chat(agents="a b c d", selection=WeightedSelector({"a": 3, "b": 2, "d": 0}))).turns(
        59
    )

    assert play.speakers.startswith("a b a c b a")
    assert Counter(play.speakers.split()) == {"a": 30, "b": 20, "c": 10}


def test_priority_gives_the_turn_to_whoever_has_waited_longest():
    assert Play(chat(selection=PrioritySelector(["c", "b"]))).turns(4).speakers == "c b a c b"


@pytest.mark.parametrize(
    ("text", "speaker"), [("A BUG here", "c"), ("fine", "d"), ("bug, risk", "b")]
)
def test_the_heaviest_rule_that_holds_gives_the_candidates(text, speaker):
    rules = [
        Rule("a", "d"),
        Rule("a", ["c", "d"], contains="bug", weight=2),
        Rule("a", "b", contains="risk", weight=3),
        Rule("b", "d", weight=9),
    ]

    assert (
        Play(chat(agents="a b c d", selection=PrioritySelector(rules=rules))).say(text).doing
        == f"turn {speaker}"
    )


def test_a_rule_with_a_function_takes_a_step():
    play = Play(chat(selection=PrioritySelector(rules=[Rule("a", "c", when=lambda: True)]))).say()

    assert play.doing == "choose selector"


def test_a_model_is_not_asked_when_there_is_one_candidate():
    play = Play(chat(selection="llm", allowed_transitions={"user": ["b"]}))

    assert (play.doing, play.say().doing) == ("turn b", "choose selector")


def test_a_choice_that_an_amendment_has_overtaken_is_made_again():
    play = Play(chat(selection="llm"))
    play.amend(play.team.with_status("b", "busy"))

    assert play.propose("b").step.work.candidates == ("a", "c")
    assert play.propose("c").speakers == "c"


def test_manual_selection_asks_the_admin():
    play = Play(chat(selection=ManualSelector("boss")))

    assert (play.doing, play.asked[0][1].question.choices) == ("ask boss", ("a", "b", "c"))
    assert play.reply("answer", "c").doing == "turn c"


def skilled(count):
    return [Agent(f"s{n}", capabilities=[f"{n}{k}" for k in range(count)]) for n in range(2)]


@pytest.mark.parametrize(
    ("team", "turns", "doing"),
    [
        (chat(agents="a b c d", selection="auto"), 4, "turn a"),
        (chat(agents="a b c d", selection="auto"), 5, "choose selector"),
        (chat(agents="a b c", selection="auto"), 9, "turn a"),
        (chat(agents="a b c d", selection="auto").model_copy(update={"model": None}), 5, "turn b"),
        (chat(agents=skilled(2), selection="auto"), 0, "turn s0"),
        (chat(agents=skilled(3), selection="auto"), 0, "choose selector"),
        (chat(agents=skilled(3), selection=AutoSelector(["s1"])), 0, "turn s1"),
    ],
)
def test_auto_picks_a_method(team, turns, doing):
    play = Play(team)

    assert (play.turns(turns) if turns else play).doing == doing


def test_a_handoff_overrides_the_method_unless_its_target_is_ineligible():
    assert Play(chat()).say(handoff="c").say().speakers == "a c a"
    assert Play(chat(allowed_transitions={"a": ["b"]})).say(handoff="c").speakers == "a b"


@pytest.mark.parametrize(
    "selector",
    [
        RoundRobinSelector(),
        RandomSelector(3),
        WeightedSelector({"b": 3}),
        PrioritySelector(["c"], rules=[Rule("a", "c", contains="hi")]),
    ],
)
def test_a_selector_on_its_own_chooses_as_it_does_in_a_chat(selector):
    play = Play(chat(selection=selector)).turns(9)
    messages = play.report()["messages"]

    chosen = [selector.select(messages[:n], play.team.agents) for n in range(1, 11)]

    assert " ".join(chosen) == play.speakers


def test_on_its_own_a_selector_calls_functions_and_refuses_what_needs_a_run():
    selector = PrioritySelector(rules=[Rule("a", "c", when=lambda messages: len(messages) == 1)])

    assert selector.select([Message("a", "x")], ["a", "b", "c"]) == "c"
    for hopeless, agents in ((selector, []), (ManualSelector(), ["a"])):
        with pytest.raises(UsageError):
            hopeless.select([], agents)
