"""Short scripts of a chat's events, and when it should stop."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestrator import Agent, DefinitionError, Message
from orchestrator.core.events import RunPaused, RunResumed
from orchestrator.core.requests import Question, RequestAnswered, RequestOpened
from orchestrator.termination import (
    ConsensusTermination,
    FunctionTermination,
    HandoffTermination,
    MaxMessageTermination,
    MaxRoundsTermination,
    SourceMatchTermination,
    TextMentionTermination,
    TimeoutTermination,
    TokenUsageTermination,
    all_of,
    approval,
    long_running,
    quick_discussion,
    task_completion,
)
from tests.teams.chat.play import Play, chat

Text = TextMentionTermination


def stops_after(condition, *texts, task="Go", agents="a b c", **fields):
    """How many of the texts are said, and the code; both in a flow and on its own."""
    play = Play(chat(condition, agents), task)
    for text in texts:
        if play.ending is None:
            play.say(text, **fields)
    messages = play.report()["messages"]
    alone = [condition.check(messages[:n], agents.split()) for n in (len(messages) - 1, None)]
    assert (alone[0], alone[1] and alone[1].code) == (None, play.stop_code)
    return (len(messages) - 1, play.stop_code) if play.ending else None


@pytest.mark.parametrize(
    ("condition", "texts", "expected"),
    [
        (MaxMessageTermination(1), "x", (0, "MAX_MESSAGES")),
        (MaxMessageTermination(4), "x x x x", (3, "MAX_MESSAGES")),
        (MaxRoundsTermination(2), "x x x", (2, "MAX_ROUNDS")),
        (Text("STOP"), "stop unSTOPpable", (2, "TEXT_MENTION")),
        (Text(["END", "STOP"], ignore_case=True), "x stop", (2, "TEXT_MENTION")),
        (Text("STOP", whole_word=True), "STOPS NO_STOP __STOP__", (3, "TEXT_MENTION")),
        (Text("STOP", sources="c"), "STOP STOP STOP", (3, "TEXT_MENTION")),
        (Text("Go"), "x x", None),
        (Text("Go", include_task=True), "x", (0, "TEXT_MENTION")),
        (SourceMatchTermination(["b", "user"]), "x x x", (2, "SOURCE_MATCH")),
        (Text("x") | MaxMessageTermination(2), "x", (1, "TEXT_MENTION")),
        (MaxMessageTermination(2) | Text("x"), "x", (1, "MAX_MESSAGES")),
        (Text("A") & Text("B"), "B x A", (3, "ALL_OF")),
        (Text("A") & Text("B") & Text("C"), "C A x B", (4, "ALL_OF")),
        (all_of(Text("A"), Text("B"), latch=False), "B A AB", (3, "ALL_OF")),
        ((Text("A") | Text("B")) & MaxMessageTermination(4), "B x x", (3, "ALL_OF")),
        (task_completion(), "UNDONE done TASK_COMPLETED **DONE**", (4, "TEXT_MENTION")),
        (quick_discussion(3), "STOPPED x x", (3, "MAX_ROUNDS")),
        (long_running(5), "ABORTED ABORT", (2, "TEXT_MENTION")),
    ],
)
def test_conditions(condition, texts, expected):
    assert stops_after(condition, *texts.split()) == expected


def test_tokens_and_handoffs():
    assert stops_after(TokenUsageTermination(25), *"xxxx", tokens=10) == (3, "TOKEN_USAGE")
    assert stops_after(HandoffTermination("user"), "x", handoff="user") == (1, "HANDOFF")
    assert stops_after(HandoffTermination("user"), "x", handoff="c") is None
    assert stops_after(HandoffTermination(), "x", handoff="c") == (1, "HANDOFF")


@pytest.mark.parametrize("limit", [0, -1])
def test_a_limit_must_be_positive(limit):
    with pytest.raises(DefinitionError, match="greater than 0"):
        MaxMessageTermination(limit)


@pytest.mark.parametrize(
    "text",
    [
        "I agree",
        "Approved.",
        "AGREED!",
        "**LGTM**",
        "No, I agree",
        "No objections. Approved",
        "LGTM, please merge",
        "Approved, merge when ready",
        "No issues LGTM",
        "LGTM. It rejects bad input.",
    ],
)
def test_agreement(text):
    assert stops_after(ConsensusTermination(1), "agree", text, agents="a b") == (2, "CONSENSUS")


@pytest.mark.parametrize(
    "text",
    [
        *("I disagree", "not approved", "I don\u2019t agree", "Not yet approved", "Unapproved"),
        *("I can't approve this", "Do you agree?", "Approved: no", "I agree in part but reject it"),
        *("I will approve once tests pass", "It needs approval", "I disapprove"),
        *("I do not think v1.2 should be approved", "We need agreement first.", "un-approved"),
        *("This must be approved by legal.", "Changes requested; will approve later"),
        *("I don't, in good conscience, approve", "Approved when it works", "Nobody agrees"),
    ],
)
def test_what_is_not_agreement(text):
    assert stops_after(ConsensusTermination(1), "agree", text, agents="a b") is None


def test_consensus_counts_latest_stances_among_all_who_are_selectable():
    def after(*texts, **options):
        return stops_after(ConsensusTermination(0.6, **options), *texts, task="I agree")

    assert after("agree", "hm", "hm", "agree") is None
    assert after("agree", "hm", "hm", "disagree", "agree") is None
    assert after("agree", "hm", "hm", "hm", "agree") == (5, "CONSENSUS")
    assert after("agree", "hm", "hm", "hm", "agree", window=4) is None
    assert after("agree", "agree", "veto", min_participants=3) == (3, "CONSENSUS")
    assert stops_after(approval(), "lgtm", "Ship it", "hm", "Approved", agents="a b c d") == (
        4,
        "CONSENSUS",
    )
    away = [Agent("a"), Agent("b"), Agent("c", status="offline")]
    assert Play(chat(ConsensusTermination(1), away)).say("agree", "agree").stop_code == "CONSENSUS"


def test_a_function_is_asked_about_the_task_and_each_message():
    play = Play(chat(FunctionTermination(lambda messages: None) & Text("A")))

    assert play.doing == "check termination"
    assert play.check().say("A").check().doing == "turn b"
    assert play.say().check("Enough").report()["stop_reason"] == "Enough; a said 'A'"


def test_on_their_own_functions_and_timeouts_go_by_the_messages():
    began = datetime.now(UTC)
    messages = [Message("a", "x", time=began + timedelta(seconds=n)) for n in (0, 9)]

    assert (
        FunctionTermination(lambda said, state: len(said) > 1 and "Two").check(messages).reason
        == "Two"
    )
    assert (TimeoutTermination(9).check(messages).code, TimeoutTermination(10).check(messages)) == (
        "TIMEOUT",
        None,
    )


@pytest.mark.parametrize(
    ("team", "rounds", "code"),
    [
        (chat(Text("never")), 100, "MAX_ROUNDS"),
        (chat(MaxMessageTermination(111)), 110, "MAX_MESSAGES"),
        (chat(MaxMessageTermination(3) & Text("never")), 103, "MAX_ROUNDS"),
        (chat(approval), 100, "MAX_ROUNDS"),
        (chat(max_messages=111), 110, "MAX_MESSAGES"),
        (chat(MaxMessageTermination(111), max_rounds=3), 3, "MAX_ROUNDS"),
    ],
)
def test_backstops(team, rounds, code):
    assert Play(team).turns(rounds).stop_code == code


@pytest.mark.parametrize(
    "team", [chat(TimeoutTermination(60)), chat(timeout=60), chat(long_running(1))]
)
def test_a_timeout_ends_the_chat_mid_turn(team):
    play = Play(team).wait(30).say().wait(29.9)

    assert play.doing == "turn b"
    assert (play.wait(0.1).stop_code, play.doing) == ("TIMEOUT", None)


def test_time_paused_failed_or_waiting_for_a_person_does_not_count():
    play = Play(chat(agents=[Agent("a"), Agent("h", kind="human")], timeout=60))
    approval_asked = RequestOpened(
        request="r", question=Question(kind="approval", prompt=""), step=1
    )

    play.wait(10).tell(RunPaused()).wait(999).tell(RunResumed())
    play.wait(10).fail().wait(999).resume()
    play.wait(10).tell(approval_asked).wait(999).tell(
        RequestAnswered(request="r", step=1, decision="approve")
    )
    play.wait(10).say().wait(999).reply("answer", "hi")

    assert play.wait(19).ending is None
    assert play.wait(1).stop_code == "TIMEOUT"


def test_a_timeout_that_is_one_of_all_latches():
    play = Play(chat(TimeoutTermination(5) & Text("A"), timeout=60)).wait(10)

    assert play.doing == "turn a"
    assert play.say("A").stop_code == "ALL_OF"


def test_a_latch_survives_an_amendment_around_it():
    both = Text("A") & Text("B")
    play = Play(chat(both)).say("A")

    play.amend(termination=Text("C") | both)

    assert play.say("B").stop_code == "ALL_OF"
