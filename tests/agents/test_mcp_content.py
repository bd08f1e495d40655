"""An MCP tool's arguments and results, and keys in a server's address."""

import base64
import logging

import pytest
from mcp.types import CallToolResult

from orchestrator import DefinitionError, File, MCPServer
from orchestrator.agents.mcp.content import argument_problems, value_of
from orchestrator.core.definitions import stored
from orchestrator.testing import ScriptedModel, call
from tests.agents.mcp_teams import crew, stdio
from tests.support.scripted import results_shown

KEY = "a1b2c3d4e5f6a7b8c9"

DOT = File(b"\x89PNG\r\n\x1a\n", "image/png")
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}


def text(said):
    return {"type": "text", "text": said}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "memo://7", **fields}}


@pytest.mark.parametrize(
    ("content", "data", "value"),
    [
        ([resource(text="rent is 900")], None, "[resource memo://7]\nrent is 900"),
        (
            [resource(blob=base64.b64encode(b"a,b").decode(), mimeType="text/csv")],
            None,
            "[resource memo://7]\na,b",
        ),
        (
            [{"type": "resource_link", "uri": "memo://8", "name": "lease", "description": "2031"}],
            None,
            "[link to memo://8: lease; 2031]",
        ),
        (
            [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}],
            None,
            "[audio: 3 bytes of audio/wav, which can't be shown]",
        ),
        ([IMAGE], None, DOT),
        ([IMAGE], {"result": IMAGE}, DOT),
        ([text("The shelf"), IMAGE], None, ["The shelf", DOT]),
        ([text("One row.")], {"städt": 12}, 'One row.\n{"städt": 12}'),
        ([text('{ "a": 1 }')], {"a": 1}, '{ "a": 1 }'),
        ([text('{"a": 1}')], {"a": 1, "b": 2}, '{"a": 1}\n{"a": 1, "b": 2}'),
        ([text("3")], {"result": 3}, "3"),
        ([text("a"), text("b")], {"result": ["a", "b"]}, "a\nb"),
        ([], {"a": 1}, {"a": 1}),
    ],
)
def test_a_result_says_all_that_it_holds_once(content, data, value):
    result = CallToolResult.model_validate({"content": content, "structuredContent": data})

    assert value_of(result) == value


def test_a_large_result_arrives_over_http(client, http):
    def policy(ctx):
        return len(ctx.call("reply", result={"content": [text("x" * 1_200_000)]}))

    assert client.run(crew(MCPServer(url=http.url), policy), "Go").output == 1_200_000


@pytest.mark.slow
def test_patterns_may_name_unicode_classes(client):
    model = ScriptedModel([call("greet", name="Zoë"), call("greet", name="R2")], "Done")

    client.run(crew(stdio(), model=model), "Go")

    accepted, refused = results_shown(model)
    assert (accepted, "'R2' does not match" in refused) == ("done", True)


@pytest.mark.parametrize(
    "schema",
    [
        {"patternProperties": {r"^\p{L}+$": {"type": "string"}}},
        {"properties": {"a": {"pattern": "("}}},
        {"properties": {"a": {"$ref": "#/$defs/missing"}}},
    ],
)
def test_what_cannot_be_checked_is_left_to_the_server(schema):
    assert argument_problems(schema, {"a": "b"}) == ""


@pytest.mark.parametrize(
    "address",
    [
        {"url": f"https://shop.test/mcp?api_key={KEY}"},
        {"url": f"https://shop.test/mcp?a=1&tavilyApiKey={KEY}"},
        {"url": f"https://shop.test/s/sk-{KEY}/mcp"},
        {"url": "https://shop.test/s/FromTheEnvironment7/mcp"},
        {"command": f"shop --api-key {KEY}"},
        {"command": f"shop --token={KEY}"},
        {"command": f"docker run -e SHOP_TOKEN={KEY} shop"},
        {"command": f"proxy --header 'Authorization: Bearer {KEY}'"},
        {"command": f"shop postgresql://shop:{KEY}@db/shop"},
        {"command": "shop FromTheEnvironment7"},
    ],
)
def test_a_key_in_an_address_is_refused_and_an_old_one_still_loads(monkeypatch, address):
    monkeypatch.setenv("SHOP_KEY", "FromTheEnvironment7")

    with pytest.raises(DefinitionError, match="holds a key") as refused:
        MCPServer(**address)
    old = stored.from_data(lambda fields: MCPServer(**fields), address)

    for shown in (str(refused.value), str(old)):
        assert KEY not in shown and "Environment7" not in shown


@pytest.mark.parametrize(
    "address",
    [
        {"url": "https://shop.test:8443/mcp?api_key=${SHOP_KEY}&sort_key=name"},
        {"command": "npx server-postgres postgresql://db/shop --max-tokens 100000000"},
        {"command": "shop --token-file /run/token --ssh-key id_ed25519.pem --auth oauth"},
        {"command": "docker run -e SHOP_TOKEN shop --api-key SHOP_API_KEY"},
        {"command": "proxy --header 'Authorization: Bearer ${SHOP_KEY}'"},
        {"command": """sh -c 'exec shop --password "$PASS" "postgresql://a:$PASS@db"'"""},
        {"command": "shop --no-password --verbose"},
    ],
)
def test_an_address_that_only_speaks_of_keys_is_accepted(monkeypatch, address):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")

    assert "***" not in str(MCPServer(**address))


def test_a_variable_in_a_url_is_sent_and_neither_stored_nor_logged(
    client, http, monkeypatch, caplog
):
    monkeypatch.setenv("SHOP", f"{KEY}/+")
    caplog.set_level(logging.DEBUG)
    server = MCPServer(url=http.url + "/${SHOP}")

    run = client.submit(crew(server, lambda ctx: ctx.call("look")), "Go")

    assert run.wait().output == "done"
    assert set(http.seen) == {f"/mcp/{KEY}%2F%2B"}
    assert "/mcp/***" in caplog.text
    assert KEY not in caplog.text + str(list(run.events()))


def test_sharing_leaves_the_permit_as_the_first_release_made_it():
    permits = {MCPServer(command="shop", shared=shared).permit for shared in (True, False)}

    assert permits == {"<mcp>:908f56db25aa86876ac8e4fbc32df4a3"}
