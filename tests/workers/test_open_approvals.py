"""`doctor NEW_CODE` finds the open approvals that the new code would not carry out."""

import importlib
import sys
from pathlib import Path

import pytest

from orchestrator_workers.doctor import examine
from tests.support.provider import call

SHOP = """
from orchestrator import Agent, Swarm, tool, workflow

@tool(approval=True{options})
def refund({parameters}) -> str:
    raise AssertionError("the doctor has called a tool")

def settle(ctx):
    return [ctx.call(refund, 5) for _ in "1"]

@workflow
def returns(ctx):
    return settle(ctx)

desk = Swarm("desk", agents=[Agent("clerk", model="openai:gpt-4.1-mini", tools=[refund])])
"""


def deploy(parameters, options=""):
    Path("approval_shop.py").write_text(SHOP.format(parameters=parameters, options=options))
    sys.modules.pop("approval_shop", None)
    importlib.invalidate_caches()
    return importlib.import_module("approval_shop")


def findings():
    return [(f.ok, f.detail) for f in examine(["approval_shop"]) if f.check == "approvals"]


@pytest.mark.filterwarnings("ignore::orchestrator.NoWorkers")
def test_approvals_are_checked_against_the_new_tools(database_url, client, provider, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())
    shop = deploy("amount: int")
    provider.script(call("refund", amount=5))
    by_model = client.submit(shop.desk, "Refund me", run_id="by-model")
    by_code = client.submit(shop.returns, run_id="by-code")
    assert [run.wait().status for run in (by_model, by_code)] == ["waiting"] * 2

    deploy("amount: int, note: str = ''")
    assert findings() == [(True, "every open one fits its tool")]

    deploy("amount: list[int]")
    [(ok, detail)] = findings()
    assert not ok and "run by-model (bad arguments for refund: amount" in detail

    deploy("amount: int", ", name='pay_back'")
    renamed, unchecked = findings()
    assert not renamed[0] and "run by-model (clerk has no tool of that name)" in renamed[1]
    assert unchecked == (True, "not checked for tools that CODE doesn't show: refund")

    by_model.cancel()
    for parameters, why in [
        ("cents: int", "no parameter amount"),
        ("amount, to", "argument for to"),
    ]:
        deploy(parameters)
        [(ok, detail)] = findings()
        assert not ok and "of run by-code" in detail and why in detail
