"""A task with `for_each`: its list, and what each item is given."""

import json
from pathlib import Path

import jsonschema
import pytest
from pydantic import BaseModel, RootModel

from orchestrator import (
    Agent,
    Crew,
    DefinitionError,
    GroupChat,
    Review,
    RunError,
    Task,
    Verdict,
    load_team,
    workflow,
)
from orchestrator.core.definitions.inputs import Entered
from orchestrator.engine.run import stored_team
from orchestrator.teamfiles.file_schema import team_schema
from tests.support.provider import call


class Supplier(BaseModel):
    name: str


class Suppliers(BaseModel):
    suppliers: list[Supplier]


class Names(RootModel[list[str]]):
    pass


def repeat(ctx):
    return ctx.task.description if ctx.task.context is None else ctx.task.context


def shop(*tasks, policy=repeat, **options):
    return Crew("shop", agents=[Agent("ann", policy=policy)], tasks=tasks, **options)


def found(output, **options):
    return Task("find", "List them", context=output, **options)


def check(description="Check {item}", for_each="find", **options):
    return Task("check", description, for_each=for_each, **options)


def test_each_item_is_a_child_and_the_output_is_their_list(database_url, client):
    sum_up = Task("sum_up", "Advise", dependencies=["check"])
    crew = shop(
        *(check(), sum_up, found(["a", 2, {"b": None}])),
        policy=lambda ctx: dict(ctx.outputs) if ctx.task.name == "sum_up" else repeat(ctx),
    )

    result = client.run(crew)

    checks = ["Check a", "Check 2", 'Check {"b": null}']
    assert result.tasks["check"].output == checks
    assert result.tasks["sum_up"].output == {"check": checks}
    children = [child.result() for child in client.get(result.run_id).children()]
    assert [(c.team, list(c.tasks), c.output) for c in children] == [
        ("shop", ["check"], output) for output in checks
    ]


@pytest.mark.parametrize(
    ("source", "checked"),
    [
        (found(["a"], output_type=Names), ["Check a"]),
        (found({"suppliers": [{"name": "a"}]}, output_type=Suppliers), ['Check {"name": "a"}']),
        (found('["a", "b"]'), ["Check a", "Check b"]),
        (found([]), []),
    ],
    ids=["root model", "only field", "JSON text", "empty"],
)
def test_the_forms_of_a_list(client, source, checked):
    assert client.run(shop(source, check())).output == checked


@pytest.mark.parametrize("output", ["a, b", {"a": [1], "b": [2]}, {"a": 1}, 7])
def test_an_output_that_is_no_list_fails_the_task_at_once(client, output):
    with pytest.raises(RunError, match="for_each needs a list, and the task 'find' gave") as failed:
        client.run(shop(found(output), check()))

    result = failed.value.result
    assert (failed.value.code, result.children) == ("CREW_NOT_A_LIST", {})
    assert (result.tasks["check"].status, result.metrics["retries"]) == ("failed", 0)


def test_an_item_is_never_a_template(client):
    texts = ["{part}", "{item}", r"\{part}", "{missing}"]

    result = client.run(shop(found(texts), check("{item} of {part}")), inputs={"part": "bolts"})

    assert result.output == [f"{text} of bolts" for text in texts]


def test_a_task_that_does_not_name_the_item_is_still_told_it(client):
    assert client.run(shop(found(["a"]), check("Check it"))).output == ["Check it\n\nThe item: a"]


def test_an_item_has_the_runs_inputs_and_state_but_not_the_whole_list(client):
    def look(ctx):
        ctx.state["seen"].append(ctx.inputs["item"])
        return [dict(ctx.inputs), ctx.state["seen"]]

    given = {"inputs": {"the-rows": Entered("[1, 2]"), "part": "bolts"}, "state": {"seen": [0]}}

    result = client.run(shop(check(for_each="the_rows"), policy=look), **given)
    named = client.run(shop(check("{item} of {the_rows}", for_each="the_rows")), **given)

    assert result.output == [[{"part": "bolts", "item": n}, [0, n]] for n in (1, 2)]
    assert (result.state, named.output) == ({"seen": [0]}, ["1 of [1, 2]", "2 of [1, 2]"])


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({}, {"rules": "Be strict"}),
        ({"share_context": False}, {}),
        ({"dependencies": ["find"]}, {"find": ["a"]}),
    ],
)
def test_an_item_sees_earlier_outputs_and_the_list_only_if_it_asks(client, options, seen):
    crew = shop(
        *(Task("rules", "Be strict"), found(["a"]), check(**options)),
        policy=lambda ctx: dict(ctx.outputs) if ctx.task.name == "check" else repeat(ctx),
    )

    assert client.run(crew).output == [seen]


def test_a_model_gets_the_whole_situation_and_its_tools_for_each_item(client, provider):
    def rate(name: str) -> str:
        return f"{name} is sound"

    def answer(request):
        if "short plan" in request.last:
            return "Go by size"
        return (
            json.dumps({"name": request.results[0]}) if request.results else call("rate", name="x")
        )

    provider.answer_with(answer)
    rules = Task("rules", "x" * 300, agent="ann")
    task = check(
        for_each="rows", dependencies=["rules"], tools=[rate], output_type=Supplier, context="EU"
    )
    agents = [Agent("ann", policy=repeat), Agent("bob", model="openai:m", tools=[rate])]
    crew = shop(planning_model="openai:m", max_context=100).replace(
        agents=agents, tasks=[rules, task]
    )

    result = client.run(crew, "Buy bolts", inputs={"rows": ["a", "b"]})

    assert result.output == [{"name": "x is sound"}] * 2
    assert (result.tasks["check"].usage.model_calls, result.usage.model_calls) == (4, 5)
    [prompt] = [r.last for r in provider.requests if not r.results and "Check b" in r.last]
    for part in ("request: Buy bolts", "plan:\nGo by size", "x" * 300, "Context: EU"):
        assert part in prompt


def test_each_item_is_reviewed_by_itself(client):
    def judge(result):
        return Verdict("needs_revision" if result == "Check b" else "approved", "again")

    told = []
    crew = shop(
        *(found(["a", "b"]), check(review=Review(strategy=judge))),
        policy=lambda ctx: ctx.feedback or repeat(ctx),
        task_callback=lambda result: told.append((result.name, result.output)),
    )

    result = client.run(crew)

    children = client.get(result.run_id).children()
    assert [len(child.result().tasks["check"].reviews) for child in children] == [1, 2]
    assert told == [("find", ["a", "b"]), ("check", ["Check a", "again"])]


def test_a_person_reviews_each_item_by_its_own_criteria(client):
    review = Review(by="user", criteria="It names {item}")
    run = client.get(client.run(shop(found(["a", "{b}"]), check(review=review))).run_id)

    requests = run.result().requests
    assert sorted(request.prompt.splitlines()[1] for request in requests) == [
        "It names a",
        "It names {b}",
    ]
    for request in requests:
        run.approve(request.id)
    assert run.wait().output == ["Check a", "Check {b}"]


def test_a_manager_and_a_consensus_work_for_each_item(client):
    members = [Agent(name, policy=repeat) for name in ("ann", "bob", "cy")]
    boss = Agent("boss", policy=lambda: "approved")

    for process in ({"process": "consensus"}, {"process": "hierarchical", "manager": boss}):
        crew = Crew("shop", agents=members, tasks=[check(for_each="rows")], **process)
        assert client.run(crew, inputs={"rows": [1, 2]}).output == ["Check 1", "Check 2"]


def test_a_member_that_only_reviews_another_task_needs_no_model(client):
    review = Review(by="editor", strategy=lambda: Verdict("approved"))
    tasks = [found(["a"], agent="ann", review=review), check(agent="ann")]
    crew = Crew("shop", agents=[Agent("ann", policy=repeat), Agent("editor")], tasks=tasks)

    assert client.run(crew).output == ["Check a"]


def test_a_team_does_each_item(client):
    @workflow
    def times(item: int, factor: int) -> int:
        return item * factor

    panel = GroupChat("panel", agents=[Agent("cy", policy=lambda m: m[0].content)], max_rounds=1)
    by_workflow = Crew("shop", tasks=[check(for_each="rows", agent=times)])
    by_chat = Crew("shop", tasks=[check(for_each="rows", agent=panel)])

    assert list(by_workflow.declared_inputs()) == ["factor", "rows"]
    assert client.run(by_workflow, inputs={"rows": [1, 2], "factor": 3}).output == [3, 6]
    assert client.run(by_chat, inputs={"rows": ["{a}"]}).output == ["Your task: Check {a}"]
    with pytest.raises(DefinitionError, match="'factor' is missing"):
        client.run(by_workflow, inputs={"rows": [1]})
    with pytest.raises(RunError, match=r"no child was started: .*items.*1.*'item'"):
        client.run(by_workflow, inputs={"rows": [1, "x"], "factor": 3})


def test_items_nest_and_keep_what_the_teams_around_give_them(client):
    inner = shop(check(for_each="item"), policy=lambda ctx: f"{repeat(ctx)} {ctx.deps}")
    rows = Task("rows", "Go", for_each="table", agent=inner)
    outer = Crew("outer", tasks=[rows], deps=lambda: "pool", max_rpm=7)

    result = client.run(outer, inputs={"table": [[1, 2], [3]]})

    assert result.output == [["Check 1 pool", "Check 2 pool"], ["Check 3 pool"]]
    [cell] = client.get(result.run_id).children()[1].children()
    assert [(limit.key, limit.per_minute) for limit in cell.team.rate_limits()] == [
        ("crew outer", 7)
    ]


def test_a_file_holds_the_list_unless_its_path_names_the_item(client):
    client.run(shop(found(["a", "b"]), check(output_file="all.json")))
    client.run(shop(found(["a", "b"]), check(output_file="each/{item}.md")))
    with pytest.raises(RunError, match="not a name in the output folder"):
        client.run(shop(found(["c", "../d"]), check(output_file="each/{item}.md")))

    assert json.loads(Path("all.json").read_text()) == ["Check a", "Check b"]
    assert {file.name: file.read_text() for file in Path("each").iterdir()} == {
        "a.md": "Check a",
        "b.md": "Check b",
    }


def test_each_item_is_remembered_in_the_crews_scope(client):
    options = {"memory": "buyer-{id}", "policy": lambda ctx: list(ctx.memories) or "sound"}
    client.run(shop(check(for_each="rows"), **options), inputs={"id": 1, "rows": ["acme"]})

    later = client.run(shop(Task("ask", "About acme"), **options), inputs={"id": 1})

    assert later.output == ["Task: Check acme\nResult: sound"]


@pytest.mark.parametrize(
    ("output_type", "item"),
    [(None, "[echo]"), (Names, "[echo]"), (Suppliers, '{"name": "[echo]"}')],
)
def test_a_dry_run_tries_one_item_and_writes_nothing(client, output_type, item):
    tasks = [Task("find", "List them", output_type=output_type), check(output_file="{item}.md")]
    crew = Crew("shop", agents=[Agent("ann", model="openai:m")], tasks=tasks)

    [output] = client.run(crew.with_model("echo")).output

    assert f"Check {item}" in output
    assert list(Path().glob("*.md")) == []


def test_a_functions_empty_list_stays_empty_in_a_dry_run(client):
    assert client.run(shop(found([]), check(), model="echo")).output == []


@pytest.mark.parametrize(
    ("make", "path", "said"),
    [
        (lambda: Task("t", "Go", concurrency=2), "concurrency", "Set that too"),
        (lambda: check(concurrency=0), "concurrency", "greater than or equal to 1"),
        (lambda: check(concurrency=10_001), "concurrency", "less than or equal to 10000"),
        (lambda: check(for_each=["a"]), "for_each", "should be text"),
        (lambda: shop(check(for_each="{rows}")), "for_each", "Write rows, with no braces"),
        (lambda: shop(check(for_each="check")), "for_each", "check -> check"),
        (lambda: shop(check(), found([], dependencies="check")), "for_each", "wait for each other"),
        (lambda: shop(check(), description="On {item}"), "description", "Move this text"),
    ],
)
def test_a_bad_declaration_is_refused(make, path, said):
    with pytest.raises(DefinitionError, match=said) as refused:
        make()

    assert [problem.path[-1] for problem in refused.value.problems] == [path]


@pytest.mark.parametrize(
    ("task", "inputs", "code", "said"),
    [
        (check(for_each="fnd"), {}, "MISSING_INPUT", "Did you mean 'find'"),
        (check(for_each="rows"), {"rows": "a,b"}, "INVALID_INPUT", "is 'a,b'. Give a list"),
        (check(for_each="rows"), {"rows": [0] * 100_001}, "TOO_MANY_ITEMS", "over 100,000"),
        (Task("other", "Check {item}"), {}, "MISSING_INPUT", "'item' is missing"),
    ],
    ids=["typo", "text", "too long", "item elsewhere"],
)
def test_a_bad_input_is_refused_at_submit(client, task, inputs, code, said):
    with pytest.raises(DefinitionError, match=said) as refused:
        client.submit(shop(found([]), task), inputs=inputs)

    assert (refused.value.code, client.list()) == (code, [])


def test_a_team_file_has_both_keys(client):
    task = {"description": "Check {item}", "for_each": "rows", "concurrency": 2}
    team = {"kind": "crew", "name": "shop", "model": "echo", "agents": {"ann": None}}
    Path("shop.json").write_text(json.dumps(team | {"tasks": {"check": task}}))
    schema = jsonschema.Draft7Validator(team_schema())

    assert load_team("shop.json").tasks == (check(for_each="rows", concurrency=2),)
    assert schema.is_valid(team | {"tasks": {"check": task}})
    assert not schema.is_valid(team | {"tasks": {"check": task | {"concurrency": 0}}})
    assert not schema.is_valid(team | {"kind": "crew_item"})


def test_a_task_without_it_is_stored_as_it_was_before():
    [task] = json.loads(stored_team.freeze(shop(found([]))).body)["team"]["tasks"]

    assert list(task)[-2:] == ["max_retries", "timeout"]
