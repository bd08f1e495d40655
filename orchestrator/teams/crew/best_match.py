"""Finding the member who fits a task, by the words that they share."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence

from orchestrator.core.definitions.agent import Agent
from orchestrator.core.text import UNSPACED, folded_name
from orchestrator.teams.crew.task import Task

_SCANNED_CHARACTERS = 40_000
# Accents, and the vowel signs of Indian scripts, are part of a word, though `\w` leaves them out.
_WORD = re.compile(rf"(?:[^\W_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0970-\u0dff])+")
# With no spaces to go by, each two characters in a row count as a word, and so does a lone one.
_PAIR = re.compile(rf"(?=([{UNSPACED}]{{2}}|(?<![{UNSPACED}])[{UNSPACED}]))")
_FILLER = re.compile(
    r"an?|and|are|as|at|be|by|do|for|from|i[nst]|o[fnr]|y?our|that|the|this|to|with|you"
)
# What a role does, beyond what its own name says.
_ROLE_WORDS = {
    "manager": "coordinate plan prioritize",
    "researcher": "find investigate search gather",
    "developer": "code implement build program fix",
    "reviewer": "check critique audit",
    "tester": "verify qa",
    "analyst": "data evaluate compare",
    "architect": "design structure",
    "writer": "draft document article",
}


def keywords(text: str) -> dict[str, str]:
    """The text's words, by their stems."""
    text = unicodedata.normalize("NFKC", text[:_SCANNED_CHARACTERS]).casefold()
    words = (word for word in dict.fromkeys(_WORD.findall(text)) if not _FILLER.fullmatch(word))
    return {_stem(word): word for word in words} | {pair: pair for pair in _PAIR.findall(text)}


def text_of(task: Task) -> str:
    return f"{task.name} {task.title} {task.description} {task.expected_output}"


def best_match(
    text: str, candidates: Sequence[Agent], load: Callable[[str], tuple[int, int]]
) -> tuple[Agent, str]:
    """The best fit and why. A capability counts double; ties go to the least loaded."""
    # A role or a capability may be a word of one character.
    wanted = keywords(text) | {one: one for one in re.findall(f"[{UNSPACED}]", text)}

    def fit(agent: Agent) -> tuple[int, list[str]]:
        implied = " ".join(_ROLE_WORDS.get(word, "") for word in keywords(agent.role).values())
        by_role = wanted.keys() & keywords(f"{agent.role} {implied}").keys()
        by_skill = wanted.keys() & keywords(" ".join(agent.capabilities)).keys()
        return len(by_role) + 2 * len(by_skill), sorted(wanted[stem] for stem in by_role | by_skill)

    fits = {agent.name: fit(agent) for agent in candidates}
    top = max(score for score, _ in fits.values())
    tied = [agent for agent in candidates if fits[agent.name][0] == top]
    chosen = min(tied, key=lambda agent: load(agent.name))
    reasons = [
        len(candidates) == 1 and "the only member who can take it",
        top and f"its role and capabilities match: {', '.join(fits[chosen.name][1])}",
        len(tied) > 1 and f"the least loaded of {len(tied)} who fit equally",
    ]
    return chosen, "; ".join(reason for reason in reasons if isinstance(reason, str))


def member_called(name: str, members: Sequence[Agent]) -> Agent | None:
    """Find a member by name, despite case, quotes and spacing, or by a role that only it has."""
    wanted = folded_name(name)
    for matches in (
        [member for member in members if member.name == name],
        [member for member in members if wanted and folded_name(member.name) == wanted],
        [member for member in members if wanted and folded_name(member.role) == wanted],
    ):
        if len(matches) == 1:
            return matches[0]
    return None


@functools.lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    """Cut a word to a rough stem. Unlike standard stemmers, this joins "writer" to "write"."""
    word = re.sub(r"y(sts?|sis|tics|[sz](e[sd]?|ing))$", "y", word)
    return re.sub(r"(?<=...)(ations?|ments?|ures?|ings?|[eo]rs?|ed|es|e|s)$", "", word)
