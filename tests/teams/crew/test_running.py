"""Crews on the real engine, with functions for members."""

from pathlib import Path

import pytest
from pydantic import BaseModel

from orchestrator import (
    Agent,
    ConflictError,
    Crew,
    DefinitionError,
    Delegate,
    Delegation,
    GroupChat,
    Reply,
    Review,
    RunError,
    Task,
    UsageError,
    Verdict,
)
from orchestrator.engine.run.coordinator import coordinate
from tests.support import functions
from tests.support.teams import crew_of, relay_crew, traced_crew
from tests.support.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")


def executed(executor, *tasks, agents="ann bob cy", **options):
    members = [Agent(name) for name in agents.split()]
    return Crew("crew", agents=members, tasks=tasks, executor=executor, **options)


def task(name="t", **options):
    return Task(name, f"Do {name}", **{"agent": "ann", **options})


def failure(client, crew, **options):
    with pytest.raises(RunError) as raised:
        client.run(crew, **options)
    return raised.value


def sees(task, ctx):
    return dict(ctx.outputs) if task.name == "last" else task.name * 10


@pytest.mark.parametrize(
    ("last", "options", "seen"),
    [
        ({}, {}, {"a": "a" * 10, "b": "b" * 10, "c": "c" * 10}),
        ({"dependencies": ["b"]}, {"share_context": False, "max_context": 1}, {"b": "b" * 10}),
        ({}, {"share_context": False}, {}),
        ({"share_context": False}, {}, {}),
        ({}, {"max_context": 14}, {"a": "a" * 10, "b": "b" * 10, "c": "c" * 10}),
    ],
)
def test_which_outputs_a_task_sees(client, last, options, seen):
    crew = executed(sees, task("a"), task("b"), task("c"), task("last", **last), **options)

    assert client.run(crew).output == seen


@pytest.mark.parametrize(("memory", "sources"), [(True, "user ann user"), (False, "user")])
def test_a_member_remembers_its_own_earlier_tasks(client, memory, sources):
    def policy(messages):
        return " ".join(message.source for message in messages)

    agents = [Agent("ann", policy=policy, memory=memory), Agent("bob", policy=policy)]
    tasks = [task("a"), task("b", agent="bob"), task("c")]

    assert client.run(Crew("c", agents=agents, tasks=tasks, share_context=False)).output == sources


def test_a_policy_gets_the_whole_prompt_as_its_last_message(client):
    verdicts = iter([Verdict("needs_revision", "Add numbers"), Verdict("approved")])
    review = Review(strategy=lambda: next(verdicts))
    tasks = [
        task("a"),
        task("b", title="Title", context={"k": [1]}, dependencies=["a"], review=review),
    ]

    prompt = client.run(Crew("c", agents=[Agent("ann", policy=functions.echo)], tasks=tasks)).output

    for part in ("Result of the task a:", "Title", '{"k": [1]}', "The last draft:"):
        assert part in prompt
    assert prompt.endswith("Feedback: Add numbers")


def test_tasks_can_be_given_per_run_or_as_a_bare_task(client):
    crew = executed(lambda task: task.description)

    assert client.run(crew, tasks=[Task("x", "Do {n}")], inputs={"n": 1}).output == "Do 1"
    assert client.run(crew, r"Keep {this} and \{that}").output == r"Keep {this} and \{that}"


def test_async_tasks_really_overlap(anywhere, trace, background):
    tasks = [task(name, async_execution=True) for name in "ab"]
    trace.hold("a")
    trace.hold("b")
    run = anywhere.submit(traced_crew.replace(tasks=[*tasks, task("c")]), inputs=trace.inputs)
    waiting = background(run.wait)

    trace.reached("a")
    trace.reached("b")
    trace.release("b")
    until(lambda: run.result().tasks["b"].status == "completed")
    trace.release("a")

    assert waiting.result().output == "c after ['b', 'a']"


def test_a_delegation_chain_and_its_reviews_are_in_the_result(anywhere, trace):
    result = anywhere.run(relay_crew, inputs=trace.inputs)

    done = result.tasks["job"]
    assert (result.success, done.output, done.agent) == (True, "draft+fix1+fix2", "d")
    assert (done.delegation_chain, done.attempts, done.iterations) == (list("abcd"), 1, 3)
    assert [(r.reviewer, r.score) for r in done.reviews] == [
        ("judge", s) for s in (0.25, 0.5, 0.75)
    ]
    assert done.started_at < done.ended_at
    assert (result.members["d"].tasks_completed, result.members["d"].mean_iterations) == (1, 1)


def test_a_function_that_asks_again_after_a_refusal_fails(client):
    feedback = []

    def stubborn(ctx):
        feedback.append(ctx.feedback)
        return Delegate("not mine", to="ann")

    error = failure(client, executed(stubborn, task(max_retries=1)))

    assert (error.code, error.result.tasks["t"].attempts) == ("CREW_DELEGATION_FAILED", 2)
    assert feedback[0] is None
    assert "can't delegate to itself" in feedback[1]


def test_a_strategy_chooses_among_members(client):
    def last(task, from_agent, candidates):
        assert (task.name, from_agent.name) == ("t", "ann")
        return candidates[-1]

    crew = executed(
        lambda task, agent: Delegate("busy") if agent.name == "ann" else agent.name,
        task(),
        delegation=Delegation(strategy=last),
    )

    assert client.run(crew).output == "cy"


def test_a_revision_is_shown_the_tool_calls_already_made(client, trace):
    def policy(messages, ctx):
        return messages[-1].content if ctx.feedback else ctx.call(functions.act, "lookup")

    verdicts = iter(["needs_revision", "approved"])
    crew = crew_of(policy, review=Review(strategy=lambda: next(verdicts)))

    assert (
        'act {"name": "lookup"} gave: lookup done' in client.run(crew, inputs=trace.inputs).output
    )


def test_an_unreadable_verdict_from_a_function_is_asked_for_again(client):
    verdicts = iter([Verdict("approved", score=7), "Sure, whatever", Verdict("rejected", "No")])
    agents = [Agent("ann", policy=functions.echo), Agent("bob", policy=lambda: next(verdicts))]

    error = failure(client, Crew("c", agents=agents, tasks=[task(review=Review("bob"))]))

    assert [review.decision for review in error.result.tasks["t"].reviews] == ["rejected"]


def test_consensus_by_a_vote_function(client):
    crew = executed(
        lambda task, agent: {"by": agent.name},
        task(agent=None),
        process="consensus",
        vote=lambda task, candidates, agent: candidates.index({"by": "cy"}),
    )

    result = client.run(crew)

    assert result.output == {"by": "cy"}
    assert sorted(vote.voter for vote in result.tasks["t"].votes) == ["ann", "bob", "cy"]


class Size(BaseModel):
    units: int


@pytest.mark.parametrize("given", [Size(units=3), {"units": "3"}, '```json\n{"units": 3}\n```'])
def test_output_type_gives_json_data(client, given):
    result = client.run(executed(lambda: given, task(output_type=Size, output_file="size.json")))

    assert (result.output, result.output_as(Size)) == ({"units": 3}, Size(units=3))
    assert Size.model_validate_json(Path("size.json").read_text()).units == 3


def test_output_files_are_written_under_the_output_folder(client):
    crew = executed(lambda: "é\ud800", task(output_file="{name}/a.md"), output_dir="out")

    client.run(crew, inputs={"name": "x"})

    assert [str(file) for file in Path("out").rglob("*")] == ["out/x", "out/x/a.md"]
    assert Path("out/x/a.md").read_text() == "é\\ud800"
    for name in ("..", "/tmp", "a\x00"):
        with pytest.raises(DefinitionError, match="output folder"):
            client.run(crew, inputs={"name": name})


@pytest.mark.parametrize(
    ("link", "target"), [("out/x", "../elsewhere"), ("out/x/a.md", "../../elsewhere/a.md")]
)
def test_a_link_out_of_the_output_folder_is_refused_and_the_work_is_kept(client, link, target):
    made = []
    crew = executed(lambda: made.append(1) or "text", task(output_file="x/a.md"), output_dir="out")
    Path("elsewhere").mkdir()
    Path(link).parent.mkdir(parents=True)
    Path(link).symlink_to(target)

    assert "outside the output folder" in str(failure(client, crew, run_id="r"))
    Path(link).unlink()
    client.run(crew, run_id="r")

    assert (list(Path("elsewhere").iterdir()), Path("out/x/a.md").read_text(), made) == (
        [],
        "text",
        [1],
    )


def test_a_person_sends_a_result_back_and_then_accepts_it(anywhere):
    run = anywhere.submit(crew_of(functions.echo).replace(tasks=[task(human_input=True)]))

    first = run.wait()
    run.answer(first.requests[0].id, "Shorter")
    second = run.wait()
    run.approve(second.requests[0].id)
    run.approve(second.requests[0].id)

    assert (first.status, first.requests[0].kind, first.tasks["t"].status) == (
        "waiting",
        "input",
        "review",
    )
    assert second.requests[0].prompt.endswith("Feedback: Shorter")
    assert (run.wait().status, run.result().requests) == ("completed", [])
    with pytest.raises(ConflictError, match="already answered"):
        run.reject(second.requests[0].id)


def test_bad_replies_change_nothing_and_cancel_withdraws_the_request(client):
    run = client.submit(executed(lambda: "x", task(human_input=True)))
    [request] = run.wait().requests

    for reply in (
        lambda: run.approve("r0"),
        lambda: run.answer(request.id, " "),
        lambda: run.resolve(request.id, retry=True),
    ):
        with pytest.raises(UsageError):
            reply()
    assert run.result().requests == [request]
    run.cancel()

    assert run.result().requests == []
    with pytest.raises(ConflictError, match="withdrawn"):
        run.approve(request.id)


def test_a_waiting_run_can_be_paused_and_keeps_an_answer_for_later(client):
    run = client.submit(executed(lambda: "x", task(human_input=True)))
    [request] = run.wait().requests

    run.pause()
    run.resume()
    assert run.wait().status == "waiting"
    run.pause()
    run.approve(request.id)

    assert run.wait().status == "paused"
    run.resume()
    assert run.wait().status == "completed"


def test_callbacks_come_in_order_even_after_the_run_has_ended(anywhere, trace, background):
    crew = crew_of(
        functions.echo,
        "a",
        "b",
        task_callback=functions.note_callback,
        step_callback=functions.note_callback,
    )
    trace.hold("told a")
    run = anywhere.submit(crew, inputs=trace.inputs)
    waiting = background(run.wait)

    until(lambda: run.status == "completed")
    trace.release("told a")

    trace.reached("told b")
    assert trace.order == ["told task:drafted", "told a", "told task:drafted", "told b"]
    assert waiting.result().status == "completed"


def test_a_failing_callback_is_retried_and_never_fails_the_run(client):
    told = []

    def callback(result):
        told.append((result.name, result.output, result.usage.output_tokens))
        assert result.name == "b"

    crew = crew_of(
        lambda: Reply("x", output_tokens=4), "a", "b", task_callback=callback, max_retries=1
    )

    result = client.run(crew)

    assert told == [("a", "x", 4), ("a", "x", 4), ("b", "x", 4)]
    assert (result.status, result.tasks["a"].attempts) == ("completed", 1)
    assert len(list(client.get(result.run_id).events(types="callback:failed"))) == 1


def test_teams_carry_out_tasks_and_their_requests_appear_on_the_run(anywhere):
    chat = GroupChat("talk", agents=[Agent("x", policy=functions.echo)], max_rounds=1)
    inner = Crew("inner", tasks=[Task("deep", "Go deep on {topic}", agent=chat, human_input=True)])
    crew = Crew("outer", tasks=[Task("top", "Cover {topic}", agent=inner)])
    run = anywhere.submit(crew, inputs={"topic": "bees"})

    [request] = run.wait().requests
    run.approve(request.id)

    result = run.wait()
    assert (request.task, list(result.tasks), result.tasks["top"].agent) == (
        "top/deep",
        ["top", "top/deep"],
        "inner",
    )
    assert (
        result.output == "The crew's request: Your task: Cover bees\n\nYour task: Go deep on bees"
    )
    assert [message.source for message in result.tasks["top/deep"].messages] == ["user", "x"]


def recalled(client, description, scope="acme", **options):
    crew = executed(
        lambda task, ctx: list(ctx.memories) or task.description.upper(), memory=scope, **options
    )
    return client.run(crew, description).output


def test_memory_is_recalled_by_keyword_within_its_scope(database_url, client):
    recalled(client, "Price the heat pumps")
    recalled(client, "Hire a baker")

    assert recalled(client, "Sell a pump") == [
        "Task: Price the heat pumps\nResult: PRICE THE HEAT PUMPS"
    ]
    assert (
        recalled(client, "Sell a pump", "other")
        == recalled(client, "Sell a pump", None)
        == "SELL A PUMP"
    )


def topics(text):
    return [float("cat" in text or "kitten" in text), float("tax" in text)]


@pytest.mark.parametrize("embedder", [topics, "openai:text-embedding-3-small"])
def test_memory_is_recalled_by_embedder(client, provider, embedder):
    provider.embedder = topics
    recalled(client, "Feed the cat", embedder=embedder)
    recalled(client, "Find the tax form", embedder=embedder)

    assert recalled(client, "Find a kitten", embedder=embedder) == [
        "Task: Feed the cat\nResult: FEED THE CAT"
    ]


def test_a_verbose_member_says_what_it_is_asked_and_answers(client, capsys):
    agents = [
        Agent("ann", policy=lambda: "loud\x1b", verbose=True),
        Agent("bob", policy=lambda: "quiet"),
    ]

    client.run(Crew("c", agents=agents, tasks=[task("a"), task("b", agent="bob")]))

    assert capsys.readouterr().err == "[ann] is asked: Your task: Do a\n[ann] answers: loud\\x1b\n"


def test_a_task_is_assigned_until_a_worker_takes_it(client):
    run = client.submit(executed(lambda: "x", task()))
    coordinate(client._backend.engine, run.id)

    assert run.result().tasks["t"].status == "assigned"


def test_a_nested_team_whose_output_does_not_fit_is_told_why(client):
    def speaker(messages):
        return '{"units": 2}' if "can't be used" in messages[0].content else "two"

    chat = GroupChat("talk", agents=[Agent("x", policy=speaker)], max_rounds=1)
    crew = Crew("crew", tasks=[task(agent=chat, output_type=Size)])

    assert client.run(crew).output == {"units": 2}
    assert "does not fit" in str(failure(client, crew.replace(max_retries=0), run_id="r"))
    assert client.run(crew.replace(max_retries=0), run_id="r").output == {"units": 2}


def test_a_call_in_doubt_in_a_callback_does_not_hold_the_run(client, trace):
    trace.break_("pay")
    crew = crew_of(functions.echo, task_callback=lambda result, ctx: ctx.call(functions.pay, 1))

    result = client.run(crew, inputs=trace.inputs)

    [failed] = client.get(result.run_id).events(types="callback:failed")
    assert "unknown whether the tool pay" in failed.data.error.message
    assert (result.requests, trace.order) == ([], ["pay"])


def test_a_verdict_is_no_draft(client):
    assert "ctx.purpose" in str(failure(client, executed(lambda: Verdict("approved"), task())))


def test_a_member_that_fails_in_consensus_is_counted(client):
    def work(task, agent):
        return 1 / 0 if agent.name == "cy" else "A"

    result = client.run(executed(work, task(agent=None, max_retries=0), process="consensus"))

    assert [member.tasks_failed for member in result.members.values()] == [0, 0, 1]


def test_whoever_an_exhausted_review_escalates_to_needs_a_model(client):
    review = Review("bob", strategy=lambda: "approved", on_exhausted="escalate")
    agents = [Agent("ann", policy=functions.echo), Agent("bob")]

    with pytest.raises(DefinitionError, match="'bob' has no model"):
        client.run(Crew("c", agents=agents, tasks=[task(review=review)]))
