"""A reviewed crew researches each row of a CSV file. Then a person decides whether to mail the sum.

cd examples/supplier_survey && orchestrator run survey.py:survey -i file=suppliers.csv

The mail is only noted in survey.log, in the working folder.
"""

import csv
from pathlib import Path

from orchestrator import Agent, Context, Crew, Review, Task, tool, workflow

research = Crew(
    "research",
    agents=[
        Agent("analyst", role="researcher", goal="Say what a buyer must check before ordering"),
        Agent("editor", role="reviewer", goal="Let through only briefs that make nothing up"),
    ],
    tasks=[
        Task(
            "brief",
            "Write a brief on {company} as a supplier of {part}.",
            expected_output="Three sentences",
            agent="analyst",
            review=Review(by="editor"),
        )
    ],
)
adviser = Agent("adviser", instructions="You sum up briefs for a buyer, in one short paragraph.")


def read_rows(file: str) -> list[dict[str, str]]:
    with Path(file).open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


@tool(once=True)
def mail(to: str, text: str) -> None:
    with Path("survey.log").open("a", encoding="utf-8") as log:
        log.write(f"mailed {to}: {text}\n")


@workflow(model="openai:gpt-5.4-mini", agents=[adviser])
async def survey(ctx: Context, file: str, to: str = "purchasing") -> str:
    """Research each supplier in a file, and mail a summary once a person agrees."""
    rows = await ctx.call(read_rows, file)
    briefs = await ctx.map(research, rows, concurrency=4)
    summary: str = await ctx.ask(adviser, "\n\n".join(brief.output for brief in briefs))
    if not await ctx.ask("user", f"Mail this to {to}?\n\n{summary}", output_type=bool):
        return "Nothing was sent."
    await ctx.call(mail, to, summary)
    return summary
