"""Teams whose keys come from a file, which a test can change under a running worker."""

import json
from pathlib import Path

from orchestrator import Agent, Crew, Model, Task, workflow

VAULT = Path("vault.json")


def set_keys(**keys):
    VAULT.write_text(json.dumps(keys))


def key_of_tenant(ctx):
    return json.loads(VAULT.read_text())[ctx.tenant]


def keyed(name="openai:gpt-4.1-mini", api_key=key_of_tenant, **options):
    return Model(name, api_key=api_key, **options)


helper = Crew("helper", agents=[Agent("bob")], tasks=[Task("help", "Help")])


@workflow(model=keyed())
def errand(ctx) -> list[str]:
    return [ctx.ask(Agent("ann"), "Think"), ctx.run(helper).output]
