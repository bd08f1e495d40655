"""The reference says all that the code has, and nothing that it hasn't."""

import inspect
import re

from orchestrator.core.settings import Settings
from tests.support import surface
from tests.support.pages import PAGES, quoted, rows, section

FILTERS = ["--status", "--team", "--tenant", "--label", "--error-code", "--older-than"]
FILTERS += ["--newer-than", "--stalled", "--children", "--parent"]


def reference(heading):
    return section("reference.md", heading)


def words_of_code(*pages):
    """In backticks and in blocks."""
    texts = [page.read_text() for page in PAGES if not pages or page.name in pages]
    return set(re.findall(r"[$\w]+", " ".join(re.findall(r"`+([^`]+)`+", "\n".join(texts)))))


def test_commands():
    documented = {}
    for row in rows(reference("Commands")):
        if len(row) == 3 and row[0]:
            name, *arguments = row[0][0].replace("…", "").split()
            options = [flag for it in row[1] for flag in (FILTERS if it == "FILTERS" else [it])]
            documented[name] = (arguments, options)

    assert documented == {
        name: (arguments, [spellings[0] for spellings in options])
        for name, (arguments, options) in surface.commands().items()
    }
    assert set(FILTERS) <= set(quoted(reference("Commands")))


def test_settings_and_their_defaults():
    defaults = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", reference("Settings"), re.M))
    usual = Settings.load()

    assert sorted(defaults) == surface.settings()
    assert {name: float(text) for name, text in defaults.items() if text.isdigit()} == {
        "ORCHESTRATOR_LEASE_SECONDS": usual.lease,
        "ORCHESTRATOR_GRACE_SECONDS": usual.grace,
        "ORCHESTRATOR_OUTAGE_SECONDS": usual.outage,
        "ORCHESTRATOR_MAX_ABANDONED": usual.max_abandoned,
    }


def test_routes():
    documented = {it for row in rows(reference("HTTP API")) for it in row[0] if " /" in it}

    assert documented == {
        route.replace("/api", "").format(
            run_id="ID", request_id="REQUEST", tenant="TENANT", conversation="ID", digest="DIGEST"
        )
        for route in surface.routes()
    }


def test_events():
    documented = [row[0][0] + name for row in rows(reference("Events")) for name in row[1]]

    assert sorted(documented) == list(surface.events())


def test_error_codes():
    documented = {it for it in quoted(reference("Error codes")) if it.isupper()}
    stop_codes = words_of_code("chats.md", "tools.md")

    assert documented - set(surface.codes()) == set()
    assert set(surface.codes()) - documented - stop_codes == set()


def test_every_key_of_a_team_file_is_on_some_page():
    keys = {key for keys in surface.file_keys().values() for key in keys}

    assert keys - words_of_code() == set()


def test_every_export_and_every_method_of_a_client_or_run_is_on_some_page():
    exports = dict(surface.exports())
    names = {name.rpartition(".")[2] for name in exports}
    for handle in ("orchestrator.Client", "orchestrator.Run"):
        names |= {name for name, _ in inspect.getmembers(exports[handle]) if name[0] != "_"}

    assert names - words_of_code() == set()
