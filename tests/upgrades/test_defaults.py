from orchestrator.core.events import RunResumed
from tests.upgrades import defaults


def changes():
    now = defaults.current()
    return {
        key: f"was {was}, and is {now.get(key, 'gone')}"
        for key, was in defaults.pinned().items()
        if now.get(key) != was
    }


def test_no_stored_field_has_changed_its_default_or_its_name():
    assert changes() == {}, (
        "Have a migration write the old value into what is stored, and then edit defaults.txt."
    )


def test_every_stored_field_is_pinned():
    assert sorted(defaults.current().keys() - defaults.pinned().keys()) == [], (
        "Make sure that each default is right for data stored without it, and then run "
        "`python -m tests.upgrades.defaults`."
    )


def test_a_changed_default_is_noticed(monkeypatch):
    RunResumed.model_rebuild()
    monkeypatch.setattr(RunResumed.model_fields["after_failure"], "default", True)

    assert changes()["run:resumed.after_failure"] == "was false, and is true"
