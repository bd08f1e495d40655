"""Short scripts of people, failures, live control, nesting and swarms."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import Agent, DefinitionError, Message, NestedChat, Swarm
from orchestrator.core.events import Failure, RunPaused, RunResumed, StepFailed, StepRetrying
from orchestrator.core.requests import Question, RequestOpened
from orchestrator.core.transcript import MessageReceived
from orchestrator.termination import (
    ConsensusTermination,
    MaxMessageTermination,
    TextMentionTermination,
    TimeoutTermination,
    TokenUsageTermination,
)
from tests.teams.chat.play import Play, chat

WITH_HUMAN = [Agent("a"), Agent("h", kind="human"), Agent("c")]


def sources(play):
    return " ".join(message.source for message in play.report()["messages"])


def test_the_events_of_a_round_come_in_order():
    types = [event.type for event in Play(chat(max_rounds=1)).say().log]

    assert types[1:] == [
        *("chat:started", "round:started", "speaker:selected", "message:received", "round:ended"),
        *("termination:triggered", "chat:ended"),
    ]


def test_opening_messages_count_and_their_tool_calls_and_stop_words_do_not():
    earlier = [Message("a", "STOP"), Message("a", "f {}", content_type="function_call")]
    team = chat(TextMentionTermination("STOP") | MaxMessageTermination(3))

    play = Play(team, messages=earlier, sender="boss").say()

    assert (sources(play), play.stop_code) == ("a a boss b", "MAX_MESSAGES")


def test_a_humans_turn_is_a_request():
    play = Play(chat(TextMentionTermination("bye"), WITH_HUMAN)).say()

    assert play.doing == "ask h"
    said = play.reply("answer", "bye").report()["messages"][-1]
    assert (said.source, said.role, play.stop_code) == ("h", "user", "TEXT_MENTION")


def test_a_failed_turn_fails_the_run_and_resume_retries_it():
    play = Play(chat()).say().fail()

    assert (play.ending, len(play.facts("chat:error"))) == ("STEP_FAILED", 1)
    assert (play.resume().say().speakers, len(play.started)) == ("a b c", 3)


def test_a_failed_speaker_can_be_removed():
    play = Play(chat()).say().fail()

    play.amend(play.team.without_agent("b"))

    assert (play.doing, play.resume().doing) == (None, "turn c")


def test_skipping_marks_the_agent_until_an_amendment_says_otherwise():
    play = Play(chat(on_error="skip")).say().fail().turns(2)

    assert play.speakers == "a b c a c"
    play.amend(description="again")
    assert play.turns(2).speakers == "a b c a c a b"
    assert play.fail().fail().fail().stop_code == "NO_SPEAKER"


def test_a_sent_message_is_no_round_and_may_stop_the_chat_after_the_turn():
    play = Play(chat(TextMentionTermination("STOP"))).send("STOP")

    assert play.doing == "turn a"
    assert (sources(play.say()), play.report()["rounds"], play.stop_code) == (
        "user user a",
        1,
        "TEXT_MENTION",
    )


@pytest.mark.parametrize("team", [chat(MaxMessageTermination(3)), chat(max_messages=3)])
def test_a_sent_message_never_takes_a_chat_past_its_limit(team):
    play = Play(team).say().send("more")

    assert (play.doing, sources(play), play.stop_code) == (None, "user a user", "MAX_MESSAGES")


def test_stop_lets_the_turn_at_work_finish():
    play = Play(chat()).stop()

    assert play.ending is None
    assert (sources(play.say()), play.stop_code, play.report()["stop_reason"]) == (
        "user a",
        "STOPPED",
        "enough",
    )
    assert (
        Play(chat()).stop(at_once=True).ending == Play(chat()).stop().fail().ending == "completed"
    )


def test_stop_withdraws_a_request_even_one_that_comes_later():
    play = Play(chat(agents=WITH_HUMAN)).say().stop()
    asked = RequestOpened(request="r", question=Question(kind="approval", prompt=""), step=1)

    assert (play.doing, play.stop_code) == (None, "STOPPED")
    assert Play(chat()).stop().tell(asked).stop_code == "STOPPED"


@pytest.mark.parametrize("fails", [False, True])
def test_a_turn_that_ended_before_its_retry_was_read_does_not_disturb_the_summary(fails):
    """A run from the last release may have a retry that its flow has yet to read."""
    tried = {"step": 1, "agent": "a", "attempt": 1, "error": Failure(code="ANY", message="No")}
    play = Play(chat(summary="llm")).stop().tell(StepRetrying(**tried, delay=1))

    play.tell(StepFailed(**tried) if fails else MessageReceived(message=Message("a", "Late")))

    assert play.doing == "summarise summary"
    assert play.summarise().ending == "completed"


def test_removing_the_speaker_withdraws_its_request_and_any_other_amendment_does_not():
    play = Play(chat(agents=WITH_HUMAN)).say()

    play.amend(play.team.with_agent(Agent("d")))
    assert play.doing == "ask h"
    play.amend(play.team.without_agent("h"))
    assert play.doing == "turn c"


def test_an_amendment_is_in_force_from_the_next_turn():
    play = Play(chat())

    play.amend(allowed_transitions={"a": ["c"]}, termination=TextMentionTermination("x"))

    assert play.say().say("x").speakers == "a c"
    assert play.stop_code == "TEXT_MENTION"


def test_a_paused_chat_chooses_its_next_speaker_when_it_resumes():
    play = Play(chat()).tell(RunPaused()).say()
    play.amend(play.team.with_status("b", "offline"))

    assert (play.doing, play.tell(RunResumed()).doing) == (None, "turn c")


def side(name="side", **options):
    return NestedChat(name, **{"agents": [Agent("x"), "a"], "max_rounds": 2, **options})


def in_side(termination=None, **options):
    return Play(chat(termination, nested=[side(keywords="help")], **options)).say("HELP!").brief()


@pytest.mark.parametrize(
    ("trigger", "text", "triggered"),
    [
        ({"keywords": ["ask legal"]}, "Ask  Legal.", True),
        ({"keywords": ["help"]}, "helpful", False),
        ({"keywords": ["go"]}, "hi", False),
        ({"after": "a"}, "hi", True),
        ({"after": "b"}, "hi", False),
    ],
)
def test_triggers(trigger, text, triggered):
    play = Play(chat(nested=[side(**trigger)])).say(text)

    assert (play.brief() if triggered else play).doing == ("turn x" if triggered else "turn b")


def test_the_parent_waits_and_gets_one_message_that_triggers_nothing():
    play = in_side(MaxMessageTermination(4)).say("help", "help").summarise()

    assert play.doing == "collect side"
    assert play.say("help").doing == "turn b"
    [nested] = play.say().report()["nested"]
    assert (sources(play), play.report()["rounds"]) == ("user a side b", 2)
    assert (nested.name, nested.status, nested.stop_code, len(nested.messages)) == (
        "side",
        "completed",
        "MAX_ROUNDS",
        3,
    )


def test_termination_is_checked_before_triggers():
    play = Play(chat(max_rounds=1, nested=[side(after="a")])).say()

    assert (play.ending, play.report()["nested"]) == ("completed", [])


def test_a_nested_failure_fails_the_run_resumably_or_is_skipped():
    play = in_side().fail()

    assert (play.ending, play.report()["nested"][0].status) == ("STEP_FAILED", "failed")
    assert play.resume().doing == "turn x"
    assert in_side(on_error="skip").fail().fail().summarise().say().doing == "turn b"


def test_the_parents_timeout_cancels_a_nested_chat():
    play = in_side(timeout=9).wait(9)

    assert (play.doing, play.stop_code, play.report()["nested"][0].status) == (
        None,
        "TIMEOUT",
        "cancelled",
    )


def test_stop_reaches_a_nested_chat_alone_or_through_its_parent():
    alone = in_side().stop(scope=1).say().summarise().say()
    both = in_side().stop().say().summarise().say()

    assert (alone.doing, alone.report()["nested"][0].stop_code) == ("turn b", "STOPPED")
    assert (both.stop_code, sources(both)) == ("STOPPED", "user a side")


def test_a_running_nested_chat_can_be_changed_and_not_removed():
    play = in_side()

    assert len(play.amend(nested=[])) == 1
    assert play.amend(nested=[side(keywords="help", max_rounds=1)]) == []
    assert play.say().doing == "summarise summary"


def test_nesting_stops_at_depth_five():
    def deep(levels):
        return [NestedChat("n", agents=["a"], after="a", nested=deep(levels - 1))] if levels else []

    assert chat(nested=deep(5)).depth() == 5
    with pytest.raises(DefinitionError, match="more than 5 deep"):
        chat(nested=deep(6))


def test_a_team_takes_a_turn_as_a_participant():
    inner = chat(agents="x y", max_rounds=2).replace(name="panel")
    play = (
        Play(chat(agents=[Agent("a"), inner], max_rounds=2)).say().brief().turns(2).say("Verdict")
    )

    assert (sources(play), play.report()["output"], play.stop_code) == (
        "user a panel",
        "Verdict",
        "MAX_ROUNDS",
    )


def test_a_swarm_follows_handoffs_until_a_plain_reply():
    play = Play(chat(kind=Swarm)).say(handoff="c").say(handoff="user")

    assert play.doing == "ask user"
    assert (play.reply("answer", "1042").say().speakers, play.stop_code) == ("a c c", "REPLIED")


def test_a_swarm_stops_at_its_own_limit_or_with_nobody_to_hand_to():
    endless = Play(chat(kind=Swarm, max_rounds=4)).say(*["x"] * 4, handoff="a")
    away = chat(kind=Swarm).with_status("b", "offline")

    assert (endless.stop_code, Play(away).say(handoff="b").stop_code) == (
        "MAX_ROUNDS",
        "NO_SPEAKER",
    )


MOVES = {
    "text": lambda play, text: advance(play, text),
    "send": lambda play, text: play.send(text),
    "wait": lambda play, text: play.wait(len(text)),
    "fail": lambda play, text: play.open and play.fail(),
    "pause": lambda play, text: play.tell(RunResumed() if play.scopes.paused else RunPaused()),
    "status": lambda play, text: play.amend(
        play.team.with_status("c", "busy" if "A" in text else "idle")
    ),
    "stop": lambda play, text: text == "help" and play.stop(),
}


def advance(play, text):
    match (play.doing or "").partition(" ")[0]:
        case "ask":
            choices = play.asked[0][1].question.choices
            play.reply("answer", choices[-1] if choices else text)
        case "turn" | "collect":
            play.say(text, tokens=len(text))
        case "choose":
            play.propose(play.step.work.candidates[-1])
        case "trigger":
            play.brief()
        case "check":
            play.check("Enough" if text == "B" else None)
        case "summarise":
            play.summarise()


@given(
    selection=st.sampled_from(["round_robin", "random", "weighted", "priority", "llm", "manual"]),
    termination=st.sampled_from(
        [
            TextMentionTermination("A") & TextMentionTermination("B") & TimeoutTermination(9),
            ConsensusTermination(0.6) | TokenUsageTermination(40),
            TextMentionTermination("A") & (lambda messages: None),
            MaxMessageTermination(9),
        ]
    ),
    on_error=st.sampled_from(["fail", "skip"]),
    moves=st.lists(
        st.tuples(
            st.sampled_from([*MOVES, *["text"] * 9]), st.sampled_from(["A", "B", "agree", "help"])
        ),
        min_size=10,
        max_size=50,
    ),
)
def test_reloading_the_state_after_any_event_changes_nothing(
    selection, termination, on_error, moves
):
    team = chat(
        termination,
        WITH_HUMAN,
        selection=selection,
        on_error=on_error,
        nested=[side(keywords="help")],
    )
    logs = []
    for reloads in (True, False):
        play = Play(team, reloads=reloads)
        for move, text in moves:
            if play.ending == "completed":
                break
            play.resume() if play.ending else MOVES[move](play, text)
            assert play.ending or play.doing or play.scopes.paused, "the chat is stranded"
            assert len(play.open) + len(play.asked) <= 1
        logs.append(play.log)

    assert logs[0] == logs[1]
