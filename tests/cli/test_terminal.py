"""The command line at a real terminal."""

from pathlib import Path

from orchestrator.core.text import safe
from tests.support.live_text import Halfway
from tests.support.processes import ROOT
from tests.support.provider import Say, call

DESK = ROOT / "examples/help_desk/team.yaml"


def test_run_asks_at_the_prompt(terminal, provider):
    refund = call("refund", order=1042, cents=1)
    provider.script(call("transfer_to_refunds"), refund, refund, refund)

    run = terminal("run", DESK, "Refund 1042")
    run.sees('{"order": 1042, "cents": 1}').sees("> ").types("maybe\n").sees("> ").types(
        "no Too small\n"
    )
    run.sees("May Refunds call refund?").sees("> ").types("y\n")
    run.sees("made already").sees("> ").types("\x04").sees("orchestrator approve")

    assert run.process.wait() == 3
    assert provider.requests[2].last.endswith("rejected this call: Too small")
    assert provider.requests[0].body["stream"] is True


def test_run_shows_a_reply_as_text_while_it_is_written(terminal, provider):
    provider.script(reply := Halfway("[red]It\x1b[2J is", " on its way"))

    run = terminal("run", DESK, "Where is it?").sees(safe("[red]It\x1b[2J is"))
    reply.go_on()

    run.sees("is on its way")


def test_arguments_are_changed_at_the_prompt_or_by_a_flag(terminal, provider, shell):
    refunds = (call("refund", order=order, cents=9) for order in (1, 2))
    provider.script(call("transfer_to_refunds"), *refunds, "Done")

    run = terminal("run", DESK, "Refund", "--id", "r")
    run.sees("edit JSON").types('edit {"order": 1}\n').sees("leave out cents")
    run.sees("> ").types('edit {"order": 1, "cents": 5}\n')
    run.sees('{"order": 2, "cents": 9}').sees("> ").types("\x04").sees("orchestrator approve")
    assert run.process.wait() == 3
    approve = ("approve", "r", shell.run("show", "r", "--json").json["requests"][0]["id"])
    assert "can't be read as JSON" in shell.run(*approve, "--arguments", "{", code=2).stderr
    shell.run(*approve, "--arguments", '{"order": 2, "cents": 6}')

    assert 'made with {"order": 1, "cents": 5}' in provider.requests[2].last
    assert 'made with {"order": 2, "cents": 6}' in provider.requests[3].last


def test_chat_keeps_the_conversation_and_saves_it(terminal, provider):
    provider.script(
        Say("Which?", [("transfer_to_user", {})]),
        call("transfer_to_inventory"),
        "## Yes\n<b>37</b>",
        "No",
    )

    chat = terminal("chat", DESK, "--save", "talk.md")
    chat.sees("> ").types("Is it in stock?\n").sees("Triage Agent: Which?").sees("> ").types(
        "The kettle\n"
    )
    chat.sees("Inventory: ## Yes").sees("> ").types("And toasters?\n").sees("Inventory: No")
    chat.sees("> ").types("/exit\n")

    assert chat.process.wait() == 0
    assert "The kettle" in str(provider.requests[-1].turns)
    assert (
        Path("talk.md")
        .read_text()
        .endswith(
            "## Inventory\n\n> ```\n> ## Yes\n> <b>37</b>\n> ```\n\n"
            "## user\n\n> And toasters?\n\n## Inventory\n\n> No\n"
        )
    )


def test_echo_is_a_visible_dry_run_and_a_budget_can_be_raised(shell):
    debate = ROOT / "examples/debate/team.yaml"

    paused = shell.run(
        "run", debate, "Go", "--id", "r", "--model", "echo", "--budget", "model_calls=1", code=3
    )

    assert "dry run" in paused.stderr
    assert "orchestrator resume r --budget" in paused.stderr
    assert "unknown key 'calls'" in shell.run("resume", "r", "--budget", "calls=9", code=2).stderr
    assert shell.run("resume", "r", "--budget", "model_calls=9").stdout == "[echo] Go\n"


def test_a_chat_is_taken_up_again_at_the_question_that_was_left_open(terminal):
    first = terminal(
        "chat", "tests.conversations.teams:desk", "--conversation", "c", "--tenant", "acme"
    )
    first.sees("> ").types("my bill\n").sees("billing: billing has").sees("> ").types("refund\n")
    first.sees("billing: Which order?").sees("> ").types("/exit\n").sees("--conversation c")
    first.process.wait()

    again = terminal(
        "chat", "tests.conversations.teams:desk", "--conversation", "c", "--tenant", "acme"
    )
    again.sees("user: my bill").sees("billing: Which order?").sees("> ").types("order 7\n")
    again.sees("billing: billing has order 7").sees("> ").types("/exit\n")

    assert again.process.wait() == 0


def test_run_goes_on_from_a_chat_with_a_workflow(terminal, shell):
    chat = terminal("chat", "tests.conversations.teams:counting", "--conversation", "c")
    chat.sees("> ").types("a\n").sees("counting: 0 before a").sees("> ").types("/exit\n")
    chat.process.wait()

    ran = shell.run("run", "tests.conversations.teams:counting", "b", "--conversation", "c")

    assert ran.stdout == "2 before b\n"
