"""A run's children as CSV and JSON Lines."""

import csv
import io
import json

import pytest

from orchestrator.core.definitions.model import Usage
from orchestrator.queries.item_tables import TableRow, table_lines

USAGE = Usage(model_calls=1, input_tokens=10, output_tokens=2, cost_usd=0.25)
RESULTS = ["status", "output", "error", "input_tokens", "output_tokens", "cost_usd", "run_id"]


def row(inputs, output="done", error=None):
    return TableRow(inputs, "failed" if error else "completed", output, error, USAGE, "r")


def as_csv(*rows):
    text = "".join(table_lines("csv", lambda: rows)).encode().decode()
    return list(csv.reader(io.StringIO(text, newline="")))


def as_jsonl(*rows):
    text = "".join(table_lines("jsonl", lambda: rows)).encode().decode()
    return [json.loads(line) for line in text.splitlines()]


def test_the_columns_are_all_inputs_and_then_the_results():
    rows = row({"a": "007"}, {"é": [1]}), row({"b": True, "a": -2}, None, "it broke")

    assert as_csv(*rows) == [
        ["a", "b", *RESULTS],
        ["007", "", "completed", '{"é": [1]}', "", "10", "2", "0.25", "r"],
        ["-2", "true", "failed", "", "it broke", "10", "2", "0.25", "r"],
    ]
    assert as_jsonl(*rows)[0] == dict(
        zip(["a", *RESULTS], ["007", "completed", {"é": [1]}, None, 10, 2, 0.25, "r"], strict=True)
    )


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t1", "\r1", " \n=1", "\x00=1", "\uff1d1", "-1\n"]
)
def test_no_cell_can_become_a_formula(text):
    header, cells = as_csv(row({text: text}, text, text))

    assert {header[0], cells[0], cells[2], cells[3]} == {f"'{text}"}
    assert as_jsonl(row({text: text}, text))[0][text] == text


def test_a_negative_number_stays_a_number():
    assert as_csv(row({"a": "-1.5", "b": -1e-9}))[1][:2] == ["-1.5", "-1e-09"]


def test_another_separator_in_a_value_is_inside_quotes():
    assert '"a;=1\t=2"' in [*table_lines("csv", lambda: [row({"x": "a;=1\t=2"})])][1]


def test_an_input_never_takes_the_place_of_a_result():
    inputs = {"status": "a", "input.status": "b", "Output": "c"}
    headings = ["input.input.status", "input.status", "input.Output"]

    assert as_csv(row(inputs))[0] == [*headings, *RESULTS]
    [found] = as_jsonl(row(inputs))
    assert [found[key] for key in (*headings, "status")] == ["a", "b", "c", "completed"]


def test_odd_text_survives():
    odd = 'a\x00"b",\r\nc\u2028\x1b[0m'

    assert as_csv(row({}, odd + "\ud800"))[1][1] == odd + "\\ud800"
    assert as_jsonl(row({}, odd + "\ud800"))[0]["output"] == odd + "\ud800"


def test_each_line_is_made_before_the_next_row_is_read():
    read = []

    def rows():
        read.clear()
        for number in range(3):
            read.append(number)
            yield row({"n": number})

    assert [len(read) for _ in table_lines("jsonl", rows)] == [1, 2, 3]
