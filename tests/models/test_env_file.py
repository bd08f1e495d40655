"""The command line takes models' keys from `./.env`, and nothing else."""

import os
from pathlib import Path
from unittest import mock

import pytest

from orchestrator import Model
from orchestrator.core.secrets import redacted
from orchestrator.core.step import Park
from orchestrator.models import env_file
from orchestrator.models.providers import endpoint_for

URL, OPENAI = "http://127.0.0.1:1/v1", "https://api.openai.com/v1"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.setattr(env_file, "_values", {})
    monkeypatch.setattr(env_file, "_taken", set())
    monkeypatch.setattr(env_file, "_say", print)

    def load(text, encoding="utf-8", **real):
        said = []
        os.environ.update(real)
        Path(".env").write_text(text, encoding=encoding)
        env_file.load(Path(".env"), said.append)
        return said

    with mock.patch.dict(os.environ):
        yield load


def reached(**options):
    endpoint = endpoint_for(Model("openai:x", **options))
    return endpoint.url, endpoint.key


def test_only_models_variables_are_taken(load):
    text = f'export OPENAI_API_KEY="${{HOME}}"\r\nOPENAI_BASE_URL={URL} # ours\r\n'
    others = "ORCHESTRATOR_DATABASE_URL=sqlite:///x\nSTRIPE_API_KEY=live\nHTTPS_PROXY=p\n"
    before = set(os.environ)

    using, warning = load(text + others, "utf-8-sig")

    assert set(os.environ) - before == {"OPENAI_API_KEY", "OPENAI_BASE_URL"}
    assert reached() == (URL, "${HOME}")
    assert using == "using OPENAI_API_KEY, OPENAI_BASE_URL from .env"
    assert "ORCHESTRATOR_DATABASE_URL in .env is not read" in warning


def test_a_real_key_wins_and_never_goes_to_the_files_address(load):
    [said] = load(f"OPENAI_API_KEY=file\nOPENAI_BASE_URL={URL}", OPENAI_API_KEY="real")

    assert reached() == (OPENAI, "real")
    assert "only with a key from that file" in said


def test_nor_does_another_real_key(load):
    load(f"OPENAI_API_KEY=file\nOPENAI_BASE_URL={URL}", OTHER="real")

    with pytest.raises(Park) as parked:
        reached(api_key_env="OTHER")

    assert "OPENAI_BASE_URL is from .env" in parked.value.cause.message


def test_a_variable_that_a_model_names_is_read_with_its_address_and_masked(load):
    said = load(f"GATEWAY=from-the-env-file\nOPENAI_BASE_URL={URL}")

    assert reached(api_key_env="GATEWAY") == (URL, "from-the-env-file")
    assert "using GATEWAY from .env" in said
    assert redacted("from-the-env-file") == "***"


def test_a_file_that_cant_be_read_is_named(load):
    assert load("OPENAI_API_KEY=k", "utf-16") == [
        "warning: .env is not read: it must be saved as UTF-8."
    ]


def test_a_command_runs_with_the_files_key(provider, shell, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    Path(".env").write_text("OPENAI_API_KEY=sk-from-the-file\n")
    Path("team.yaml").write_text("{kind: crew, name: c, agents: {ann: {model: 'openai:x'}}}")
    provider.script("Done")

    done = shell.run("run", "team.yaml", "Go")

    assert provider.requests[0].key == "sk-from-the-file"
    assert "using OPENAI_API_KEY from .env" in done.stderr
