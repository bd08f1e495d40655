"""A small chat, and who spoke in it."""

from orchestrator import Agent, GroupChat


def chat(policy=lambda ctx: ctx.agent.name, agents="a b c", **options):
    members = [Agent(name) for name in agents.split()] if isinstance(agents, str) else agents
    return GroupChat("chat", agents=members, policy=policy, **{"max_rounds": 3, **options})


def sources(result):
    return " ".join(message.source for message in result.messages)
