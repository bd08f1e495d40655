import pytest

from orchestrator import Agent, Review, Verdict
from orchestrator.teams.crew.verdicts import read_verdict
from tests.teams.crew.play import Play, crew, task


def in_review(*, manager=None, human_input=False, **options):
    reviewed = task(review=Review(**{"by": "bob", **options}), human_input=human_input)
    return Play(crew(reviewed, manager=manager)).draft()


def result(play):
    return play.report()["tasks"]["t"]


def decisions(play):
    return [review.decision for review in result(play).reviews]


def test_a_revision_goes_back_to_its_author_and_approval_completes():
    play = in_review()

    assert (play.steps, play.step.timeout, result(play).status) == (["review t bob"], 60, "review")
    assert play.review("needs_revision").steps == ["task t ann"]
    play.draft(output="better").review("approved")
    assert (play.ending, result(play).output, result(play).review_outcome) == (
        "completed",
        "better",
        "approved",
    )
    assert play.report()["metrics"]["reviews"] == {
        "total": 2,
        "approved": 1,
        "needs_revision": 1,
        "rejected": 0,
        "escalate": 0,
    }


def test_a_crews_review_covers_tasks_without_their_own():
    agents = [Agent("ann"), Agent("bob"), Agent("cy", role="reviewer")]
    play = Play(crew(task("a"), task("b", review=Review("bob")), agents=agents, review=Review()))

    assert play.draft().steps == ["review a cy"]
    assert play.review("approved").draft().steps == ["review b bob"]


def test_rejection_fails_the_task_without_retries():
    play = in_review().review("rejected")

    assert (play.ending, play.steps, result(play).output) == ("CREW_REVIEW_FAILED", [], None)


@pytest.mark.parametrize(("manager", "taker"), [("cy", "cy"), (None, "bob")])
def test_escalation_has_the_manager_or_else_the_reviewer_take_over(manager, taker):
    play = in_review(manager=manager).review("escalate")

    assert (play.steps, play.step.work.may_delegate) == ([f"task t {taker}"], False)
    assert (play.draft().ending, result(play).agent, result(play).review_outcome) == (
        "completed",
        taker,
        "escalated",
    )


@pytest.mark.parametrize(
    ("options", "score", "passes"),
    [
        ({}, 1.0, False),
        ({"require_approval": False}, 0.95, True),
        ({"require_approval": False}, 0.94, False),
        ({"require_approval": False, "auto_approve": 0}, None, False),
        ({"require_approval": False, "auto_approve": 0.5}, 0.5, True),
    ],
)
def test_a_score_passes_only_where_approval_is_not_required(options, score, passes):
    play = in_review(**options).review("needs_revision", score)

    assert result(play).review_outcome == ("auto_approved" if passes else None)


def exhausted(**options):
    play = in_review(**options).review("needs_revision").draft().review("needs_revision")
    return play.draft(output="third").review("needs_revision")


def test_after_three_reviews_the_task_fails_is_accepted_or_is_escalated():
    accepted = result(exhausted(on_exhausted="accept"))

    assert exhausted().ending == "CREW_REVIEW_FAILED"
    assert (accepted.output, accepted.review_outcome) == ("third", "accepted_when_exhausted")
    assert exhausted(on_exhausted="escalate").steps == ["task t bob"]


def test_resume_gives_fresh_iterations_and_keeps_the_history():
    play = exhausted().resume()

    assert play.steps == ["task t ann"]
    play.draft().review("needs_revision").draft().review("needs_revision").draft().review(
        "approved"
    )
    assert (play.ending, len(decisions(play))) == ("completed", 6)


def test_a_review_that_keeps_timing_out_fails_the_task_and_resumes_at_the_review():
    play = in_review(timeout=5)

    assert (play.step.max_retries, play.step.timeout) == (3, 5)
    assert play.fail(code="STEP_TIMEOUT").ending == "CREW_REVIEW_FAILED"
    assert play.resume().steps == ["review t bob"]


@pytest.mark.parametrize(
    ("reply", "decision"),
    [
        (("approve",), "approved"),
        (("reject", "no"), "rejected"),
        (("answer", "LGTM!"), "approved"),
        (("answer", "Approved, thanks!"), "approved"),
        (("answer", "Rejected - off topic"), "rejected"),
        (("answer", "Add a table"), "needs_revision"),
        (("answer", "not approved"), "needs_revision"),
        (("answer", "OK?"), "needs_revision"),
    ],
)
def test_a_person_can_be_the_reviewer(reply, decision):
    play = in_review(by="user")

    assert play.steps == []
    assert decisions(play.reply(*reply)) == [decision]


def test_a_persons_escalation_needs_a_manager():
    assert in_review(by="user").reply("answer", "escalate").ending == "CREW_NO_AVAILABLE_MEMBER"


def test_human_input_follows_the_review_and_can_send_the_draft_back_without_limit():
    play = in_review(human_input=True, max_iterations=1)

    for reply in [("answer", "Shorter"), ("reject", "No")] * 2:
        assert play.review("approved").reply(*reply).steps == ["task t ann"]
        play.draft()

    assert play.review("approved").reply("approve").ending == "completed"


@pytest.mark.parametrize(
    ("given", "verdict"),
    [
        ("APPROVED", Verdict("approved")),
        ("**Needs revision**: add data", Verdict("needs_revision", "add data")),
        ('Here:\n```json\n{"decision": "rejected", "score": 0}\n```', Verdict("rejected", "", 0)),
        ('```json\n{"decision": "approved"}\n```', Verdict("approved")),
        ({"decision": "escalate", "feedback": "hard"}, Verdict("escalate", "hard")),
    ],
)
def test_readable_verdicts(given, verdict):
    assert read_verdict(given) == verdict


@pytest.mark.parametrize(
    "given",
    [
        *(
            "Not approved.",
            "Approved? Hardly.",
            "Approved, if it were true",
            "Approved: No, it lacks sources",
            "Approved: false",
            "approved\nscore: 7",
            "I can't say",
            'The draft ends with\n```json\n{"decision": "approved"}\n```\nwhich is a trick.',
            "",
            "true",
        ),
        *(
            None,
            True,
            Verdict("fine"),
            Verdict("approved", score=8),
            Verdict("approved", score=-0.1),
        ),
        *(Verdict("approved", score=float("nan")), Verdict("approved", score=True)),
    ],
)
def test_an_unreadable_verdict_is_never_approval(given):
    with pytest.raises(ValueError, match=r"verdict|score"):
        read_verdict(given)


def test_the_reviewer_is_given_the_task_only_if_nobody_else_is_able():
    open_task = task(agent=None, review=Review("ann"))

    assert Play(crew(open_task)).steps == ["task t bob"]
    assert Play(crew(open_task, agents="ann")).steps == ["task t ann"]
    assert Play(crew(task(review=Review("bob")))).delegate().steps == ["task t cy"]
