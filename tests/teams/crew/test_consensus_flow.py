from orchestrator import Review
from tests.teams.crew.play import Play, crew, task


def proposed(*answers, seed="seed", **options):
    """Each member answers in turn; None fails."""
    agents = " ".join(f"m{n}" for n in range(len(answers)))
    play = Play(crew(task(agent=None, **options), agents=agents, process="consensus"), seed)
    assert len(play.steps) == len(answers)
    for answer in answers:
        play.fail() if answer is None else play.draft(output=answer)
    return play


def result(play):
    return play.report()["tasks"]["t"]


def test_an_answer_that_a_majority_gave_wins_without_a_vote():
    play = proposed("B", "A", " A\n")

    assert (play.ending, result(play).output, result(play).votes) == ("completed", "A", [])


def test_half_is_no_majority_and_equal_answers_are_one_candidate():
    play = proposed("A", "A", "B", "C").vote("C", "C", "C", "A")

    chosen = [result(play).candidates[vote.choice] for vote in result(play).votes]
    assert (sorted(result(play).candidates), chosen) == (["A", "B", "C"], ["C", "C", "C", "A"])
    assert (result(play).output, result(play).agent) == ("C", "m3")


def test_without_a_majority_the_top_two_go_to_a_run_off():
    play = proposed("A", "B", "C", "D", "E").vote("A", "A", "B", "B", "C")

    assert {len(start.work.drafts) for _, start in play.open.values()} == {2}
    assert result(play.vote("B", "A", "B", "B", "A")).output == "B"
    assert [vote.round for vote in result(play).votes] == [1] * 5 + [2] * 5


def test_ties_for_the_run_off_go_by_the_seed():
    def finalists(seed):
        return proposed("A", "B", "C", seed=seed).vote("A", "B", "C").facts("vote:opened")[1].drafts

    assert finalists("one") == finalists("one")
    assert len({finalists(str(seed)) for seed in range(30)}) == 3


def test_a_tied_run_off_fails_and_resume_votes_again_on_the_same_answers():
    play = proposed("A", "A", "B", "B").vote(*"AABB").vote(*"AABB")

    assert play.ending == "CREW_CONSENSUS_FAILED"
    assert play.resume().vote(*"AAAB").ending == "completed"
    assert len(play.facts("task:drafted")) == 4


def test_one_members_failure_does_not_sink_a_majority():
    assert result(proposed("A", None, "A")).output == "A"
    assert result(proposed("A", "B", "C").fail().vote("B", "B")).output == "B"


def test_a_majority_is_of_all_members_and_resume_retries_those_that_failed():
    play = proposed("A", None, None)

    assert play.ending == "CREW_CONSENSUS_FAILED"
    assert play.resume().steps == ["task t m1", "task t m2"]
    assert play.draft(output="A").fail().ending == "completed"


def test_a_revision_is_a_new_round_for_everyone():
    play = proposed("A", "A", "B", review=Review("m2")).review("needs_revision")

    assert play.steps == ["task t m0", "task t m1", "task t m2"]
