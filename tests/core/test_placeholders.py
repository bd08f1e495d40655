import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.definitions.placeholders import fill, names

INPUTS = {"topic": "pumps", "n": 3, "été": "summer", "data": {"a": ["é"]}}


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("{topic} x{n}", "pumps x3"),
        ("{été}", "summer"),
        ("{data}", '{"a": ["é"]}'),
        ('{"count": {n}}', '{"count": 3}'),
        (r"\{topic} {topic}", "{topic} pumps"),
    ],
)
def test_identifiers_are_filled(text, filled):
    assert fill(text, INPUTS) == filled


@pytest.mark.parametrize(
    "text",
    ['{"topic": 1}', "{}", "{0}", "{ topic }", "{a.b}", "{n:>3}", "{{topic}}", "}{", r"\{ x"],
)
def test_other_braces_are_text(text):
    assert (names(text), fill(text, INPUTS)) == ([], text)


def test_an_escaped_name_needs_no_input():
    assert names(r"\{a} {b}") == ["b"]


@given(st.text(alphabet="{}\\ntopic1g<>"))
def test_a_value_is_never_read_as_a_template(value):
    assert fill("<{topic}>", INPUTS | {"topic": value}) == f"<{value}>"
