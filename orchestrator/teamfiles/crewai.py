"""A CrewAI project as a crew: its `agents.yaml` and `tasks.yaml`, and what `crew.py` adds."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.core.definitions import placeholders
from orchestrator.core.definitions.agent import Agent
from orchestrator.core.definitions.model import PROVIDERS
from orchestrator.core.errors import DefinitionError, DefinitionWarning, Problem
from orchestrator.core.text import folded_name
from orchestrator.teamfiles.crewai_code import CrewCode, Unread, code_files, read_code
from orchestrator.teamfiles.documents import read_document
from orchestrator.teams.crew import best_match
from orchestrator.teams.crew.task import Task

_SECTIONS = ("agents", "tasks")
_AGENT_KEYS = {"llm": "model", "max_iter": "max_iterations"}
_TASK_KEYS = {"context": "dependencies", "name": "title"}
_AGENT_DEFAULTS = {"allow_delegation": False, "memory": False, "max_iterations": 25}
_GUARDRAIL_RETRIES = 3
_RETRIES = 2
# An agent's keys that we have for each of its tasks.
_LIMITS = {"max_retry_limit": "max_retries", "max_execution_time": "timeout"}
# Without one of these a crew would still run, and give another result.
_DECISIVE_KEYS = (
    {"output_json", "output_pydantic", "response_model", "converter_cls", "condition"}
    | {"knowledge", "knowledge_sources", "mcps", "apps", "allow_code_execution", "multimodal"}
    | {"system_template", "prompt_template", "response_template", "callback", "callbacks"}
    | {"skills", "input_files", "a2a", "from_repository"}
)
# Our own key that does the work of theirs, and how to write it.
_STAND_INS = dict.fromkeys(
    ("output_json", "output_pydantic", "response_model"), ("output_type", "module:Model")
) | dict.fromkeys(("guardrail", "guardrails"), ("review", "{strategy: module:function}"))
_IN_BRACES = re.compile(r"(?<!\\)\{(?P<name>[^\W\d][\w-]*)\}")

Entries = dict[str, dict[str, Any]]
"""The keys of each agent, or of each task, by its name."""
Notes = dict[tuple[str, str], list[str]]
"""The names of the agents and tasks that have a fault, by the fault and its cure."""


def config_folders(folder: Path) -> list[Path]:
    """The folders that hold `agents.yaml`: this one, or else the usual places below it."""
    for places in ([folder], [folder / "config"], sorted(folder.glob("src/*/config"))):
        if found := [place for place in places if _file(place, "agents").is_file()]:
            return found
    return []


def _file(folder: Path, stem: str) -> Path:
    short = folder / f"{stem}.yml"
    return short if short.is_file() else folder / f"{stem}.yaml"


class CrewAIConfig:
    """The files in one folder, translated into the fields of a team file.

    A setting that we can't honour is a warning. If the crew would give another result without it,
    it is also listed under `unmet`, which keeps a real run from starting.
    """

    def __init__(self, folder: Path, tools: Mapping[str, Callable[..., Any]]) -> None:
        """`tools` has the functions that the names under `tools:` stand for."""
        self._folder, self._tools, self._code = folder, tools, CrewCode()
        self._documents = {
            s: read_document(_file(folder, s), last_key_wins=True) for s in _SECTIONS
        }
        self._ignored: Notes = defaultdict(list)
        self._unmet: Notes = defaultdict(list)

    def locate(self, problem: Problem) -> Problem:
        """The problem with its file and line, and with its key as CrewAI spells it."""
        section, *path = problem.path or ("",)
        if section not in self._documents:
            return replace(problem, file=str(self._folder))
        theirs = {ours: key for key, ours in (_AGENT_KEYS | _TASK_KEYS).items()}
        path[1:2] = [theirs.get(str(key), key) for key in path[1:2]]
        return self._documents[str(section)].locate(replace(problem, path=tuple(path)))

    def fields(self) -> dict[str, Any]:
        """The fields of the crew. It warns once of each setting that can't be honoured."""
        folder = self._folder.resolve()
        given = self._with_code({section: self._entries(section) for section in _SECTIONS})
        agents = {name: self._agent(name, keys) for name, keys in given["agents"].items()}
        tasks = {
            name: self._task(name, keys, agents, given) for name, keys in given["tasks"].items()
        }
        _narrow_async_context(tasks)
        unmet = _sentences(self._unmet)
        notes = [
            *_sentences(self._ignored),
            *(f"{need} Until then, only a dry run starts." for need in unmet),
        ]
        if any((place / "knowledge").is_dir() for place in _project_folders(folder)):
            notes.append("the project's knowledge folder is not read. Give an agent a tool for it.")
        for note in notes:
            warnings.warn(DefinitionWarning(f"{self._folder}: {note}"), stacklevel=2)
        name = folder.parent.name if folder.name == "config" else folder.name
        crew: dict[str, Any] = {
            "kind": "crew",
            "name": name or "crew",
            "agents": agents,
            "tasks": tasks,
        }
        crew["max_retries"] = _RETRIES
        return crew | self._code.settings["crew"].get("crew", {}) | {"unmet": unmet}

    def _with_code(self, given: dict[str, Entries]) -> dict[str, Entries]:
        """The entries as `crew.py` leaves them. As in CrewAI, its values win."""
        files = code_files(self._folder.resolve())
        if len(files) > 1:
            cure = "Put each crew's YAML in a folder of its own."
            self._unmet["several files make a crew from this YAML", cure] = [f.name for f in files]
        if len(files) != 1:
            return given
        self._code = code = read_code(files[0])
        file = files[0].name
        for section, entries in given.items():
            for name, settings in code.settings[section].items():
                keys = entries.get(name, {})
                tools = [*_listed(keys.get("tools")), *settings.get("tools", ())]
                if settings.get("context", ()) is None and "context" in keys:
                    settings = settings | {"context": keys["context"]}
                entries[name] = keys | settings | {"tools": tools}
        for unread in code.unread:
            self._report_unread(file, unread, given)
        if code.order:
            if left_out := [name for name in given["tasks"] if name not in code.order]:
                self._ignored[f"a task that {file} doesn't run is left out", ""] = left_out
            given["tasks"] = {name: given["tasks"].get(name, {}) for name in code.order}
        return given

    def _report_unread(self, file: str, unread: Unread, given: dict[str, Entries]) -> None:
        section, name, key = unread.setting or ("", "", "")
        keys = given.get(section, {}).get(name, {})
        what = f"{file}:{unread.line} {unread.what}, which is not read"
        if key == "llm":  # with no model, the run is refused until its user has chosen one
            keys.pop("llm", None)
            self._ignored[what, "The default model is used: see --model."] = []
        elif key == "tools":
            self._unmet[what, "List them one by one there, or move them to the YAML."] = []
        else:
            self._add_unmet(what, key, keys)

    def _add_unmet(self, what: str, key: str, keys: dict[str, Any], *owners: str) -> None:
        """Record an unmet setting, unless the entry has our own key that does its work."""
        ours, example = _STAND_INS.get(key, ("", ""))
        if ours not in keys:
            cure = f"Add `{ours}: {example}` to the task's YAML" if ours else "Remove it"
            self._unmet[what, f"{cure}, or write the crew as a team file."] += owners

    def _entries(self, section: str) -> Entries:
        entries = self._documents[section].data
        if not isinstance(entries, dict):
            raise DefinitionError(Problem(f"expected {section} as a mapping by name.", (section,)))
        for name, keys in entries.items():
            if not isinstance(keys, dict):
                raise DefinitionError(
                    Problem("expected indented `key: value` lines.", (section, name))
                )
        return entries

    def _agent(self, name: str, keys: dict[str, Any]) -> dict[str, Any]:
        ours = Agent.model_fields.keys() - {"name"}
        keys = {key: value for key, value in keys.items() if key not in _LIMITS}
        fields = self._translated(name, keys, _AGENT_KEYS, ours, Agent.templates)
        if isinstance(llm := fields.get("model"), dict) and "model" in llm:  # as `LLM` takes it
            fields |= {key: value for key, value in llm.items() if key != "model"}
            llm = llm["model"]
        if isinstance(llm, str):
            fields["model"] = self._model(name, llm)
        fields["tools"] = self._functions(name, fields.get("tools"))
        return _AGENT_DEFAULTS | {key: value for key, value in fields.items() if value is not None}

    def _task(
        self, name: str, keys: dict[str, Any], agents: Entries, given: dict[str, Entries]
    ) -> dict[str, Any]:
        keys = dict(keys)
        as_markdown = _is_on(keys.pop("markdown", None))
        if _is_on(keys.get("create_directory")):  # as we always do
            del keys["create_directory"]
        fields = self._translated(name, keys, _TASK_KEYS, Task.model_fields.keys(), Task.templates)
        if as_markdown:
            expected = str(fields.get("expected_output") or "").rstrip()
            fields["expected_output"] = f"{expected}\nFormat it as Markdown.".lstrip()
        fields["agent"] = self._entry_name(fields.get("agent"), agents)
        if "dependencies" in fields and not fields["dependencies"]:  # it asks for none at all
            fields["share_context"] = False
        fields["dependencies"] = [
            self._entry_name(task, given["tasks"]) for task in _listed(fields.get("dependencies"))
        ]
        if isinstance(file := fields.get("output_file"), str) and "{" not in file:
            fields["output_file"] = file.removeprefix("/")
        own = given["agents"].get(fields["agent"], {}) if isinstance(fields["agent"], str) else {}
        fields = {ours: own[key] for key, ours in _LIMITS.items() if key in own} | fields
        # In CrewAI a task lends its tools to whoever does it.
        fields["tools"] = self._functions(name, fields.get("tools"))
        for member, agent in agents.items():
            if fields["agent"] in (None, member):
                agent["tools"] += [tool for tool in fields["tools"] if tool not in agent["tools"]]
        return fields | self._review(name, keys, fields, given["agents"])

    def _review(
        self, name: str, keys: dict[str, Any], fields: dict[str, Any], agents: Entries
    ) -> dict[str, Any]:
        """The review that a task's guardrails make. As in CrewAI, its own agent's model judges."""
        holder = fields["agent"]
        own = agents.get(holder, {}) if isinstance(holder, str) else {}
        written = (each.get(key) for each in (keys, own) for key in ("guardrail", "guardrails"))
        rules = [rule for some in written for rule in _listed(some)]
        if not rules:
            return {}
        if not all(isinstance(rule, str) for rule in rules):
            raise DefinitionError(Problem("write a guardrail as text.", ("tasks", name)))
        limits = [keys.get("guardrail_max_retries"), keys.get("max_retries")]
        limits.append(own.get("guardrail_max_retries"))
        retries = str(next((limit for limit in limits if limit is not None), _GUARDRAIL_RETRIES))
        if not re.fullmatch(r"[0-9]{1,6}", retries):
            message = f"a guardrail's retries are a count, such as 3; got {retries!r:.80}."
            raise DefinitionError(Problem(message, ("tasks", name, "guardrail_max_retries")))
        if holder is None and agents:
            members = [Agent(key, role=str(agents[key].get("role") or "")) for key in agents]
            text = f"{name} {fields.get('description')} {fields.get('expected_output')}"
            holder = best_match.best_match(text, members, lambda _: (0, 0))[0].name
        criteria = _with_plain_placeholders("\n".join(rule.strip() for rule in rules))
        review = {"by": holder, "max_iterations": int(retries) + 1}
        theirs = fields.get("review") or {}
        merged = review | theirs | {"criteria": criteria} if isinstance(theirs, dict) else theirs
        return {"agent": holder, "review": merged}

    def _translated(
        self,
        owner: str,
        keys: dict[str, Any],
        renamed: dict[str, str],
        ours: Collection[str],
        templates: Collection[str],
    ) -> dict[str, Any]:
        """The keys that we have, under our names for them. The others are reported."""
        for key in keys:
            if key in _DECISIVE_KEYS and _is_on(keys[key]):
                self._add_unmet(f"the key {key!r} is not read", key, keys, owner)
            elif key not in (*renamed, *ours, "guardrail", "guardrails", "guardrail_max_retries"):
                self._ignored[f"the key {key!r} is ignored", ""].append(owner)
        fields = {renamed.get(k, k): v for k, v in keys.items() if k in renamed or k in ours}
        texts = (key for key in templates if isinstance(fields.get(key), str))
        return fields | {key: _with_plain_placeholders(fields[key]) for key in texts}

    def _model(self, owner: str, llm: str) -> str | None:
        """Our `provider:model` for CrewAI's `provider/model`, or None if we lack the provider."""
        llm = llm.strip()
        provider, slash, model = llm.partition("/")
        if llm.partition(":")[0] in PROVIDERS:
            return llm
        provider = "google" if provider == "gemini" else provider
        if slash and provider in PROVIDERS:
            return f"{provider}:{model}"
        if not slash and (known := re.match(r"(claude)|gpt|chatgpt|o\d", llm)):
            return f"{'anthropic' if known[1] else 'openai'}:{llm}"
        cure = "the default model is used; for a compatible server, set OPENAI_BASE_URL and --model"
        self._ignored[f"the llm {llm!r} has no provider here, so {cure}", ""].append(owner)
        return None

    def _functions(self, owner: str, names: Any) -> list[Any]:
        """The functions for a list of tools. `serper_dev_tool` will do for `SerperDevTool`."""
        listed = _listed(names)
        imported = {e.rpartition(":")[2]: e for e in listed if isinstance(e, str) and ":" in e}
        at_hand = {folded_name(k): v for k, v in {**self._tools, **imported}.items()}
        found: list[Any] = []
        for entry in listed:
            if not isinstance(entry, str):
                self._unmet["a tool isn't given by its name", "Name it, and supply it."] += [owner]
            elif ":" in entry:
                found.append(entry)
            elif tool := self._tools.get(entry) or at_hand.get(folded_name(entry)):
                found.append(tool)
            else:
                cure = (
                    "Pass a function of that name with --tools or tools=, or list it in the YAML "
                    f"as module:{entry}."
                )
                self._unmet[f"the tool {entry!r} is not supplied", cure].append(owner)
        return [tool for index, tool in enumerate(found) if tool not in found[:index]]

    def _entry_name(self, reference: Any, keys: Collection[str]) -> Any:
        """The agent or task that is meant. A method's name often adds or drops a suffix."""
        if not isinstance(reference, str):
            return reference
        name = reference.strip()
        if name in keys or (name := self._code.methods.get(name, name)) in keys:
            return name
        matches = [key for key in keys if _without_suffix(key) == _without_suffix(name)]
        return matches[0] if len(matches) == 1 else reference


def _narrow_async_context(tasks: Entries) -> None:
    """With no `context`, an async task sees only the last task before it that isn't async."""
    last: list[str] = []
    for name, fields in tasks.items():
        if not _is_on(fields.get("async_execution")):
            last = [name]
        elif not fields["dependencies"] and "share_context" not in fields:
            fields |= {"dependencies": last} if last else {"share_context": False}


def _sentences(notes: Notes) -> list[str]:
    sentences = []
    for (fault, cure), owners in notes.items():
        where = f" (in {', '.join(dict.fromkeys(owners))})" if owners else ""
        sentences.append(f"{fault}{where}. {cure}".strip())
    return sentences


def _project_folders(config: Path) -> list[Path]:
    """The folders from this one up to the project's root."""
    is_packaged = config.match("src/*/config")
    return [config, *config.parents[: 3 if is_packaged else config.name == "config"]]


def _with_plain_placeholders(text: str) -> str:
    """The text with CrewAI's placeholders, and no others, spelt as ours.

    Theirs are ASCII, count within doubled braces too, and may have hyphens. The input `a-b` fills
    our `{a_b}`.
    """

    def ours(found: re.Match[str]) -> str:
        around = text[found.start() - 1 : found.start()] + text[found.end() : found.end() + 1]
        if not found["name"].isascii():
            return found[0] if around == "{}" else placeholders.escape(found[0])
        return "{" + found["name"].replace("-", "_") + ("!s}" if around == "{}" else "}")

    return _IN_BRACES.sub(ours, text)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _is_on(value: Any) -> bool:
    """Whether a switch is on. CrewAI reads YAML 1.1, in which `no` and `off` are false too."""
    return bool(value) and str(value).lower() not in ("false", "no", "off")


def _without_suffix(name: str) -> str:
    return re.sub(r"_(task|agent)$", "", name)
