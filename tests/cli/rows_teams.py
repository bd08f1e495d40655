"""Teams for the tests of batches on the command line."""

from pathlib import Path

from orchestrator import workflow
from tests.support.waiting import until


@workflow(max_retries=0)
def greet(ctx, name: str, times: int = 1) -> str:
    with Path("calls.txt").open("a") as calls:
        calls.write(f"{name}\n")
    if name.startswith("bad") and not Path("mended").exists():
        raise ValueError(f"no greeting for {name}")
    if name == "slow":
        until(Path("go").exists, "leave to go on")
    return f"hi {name}" + "!" * times


@workflow
def count(ctx, name: str) -> int:
    return ctx.ask("user", "How many?", output_type=int) + 1


@workflow
def paid(ctx, name: str) -> str:
    return ctx.receive("paid")


@workflow
def nap(ctx, name: str) -> None:
    ctx.sleep("1h")


@workflow
def lenient(ctx) -> list:
    results = ctx.map(greet, [{"name": "bad"}, {"name": "ann"}], allow_failures=True)
    return [result.status for result in results]
