"""Files of rows, as spreadsheets and people save them."""

from pathlib import Path

import pytest

from orchestrator import Agent, Crew, DefinitionError, GroupChat, Task, workflow
from orchestrator.core.children import Item
from orchestrator.core.errors import Problem
from orchestrator.teamfiles.rows import reader
from orchestrator.teamfiles.rows.reader import read_rows

WRITER = Agent("writer", model="echo")
CHAT = GroupChat("chat", agents=[WRITER])


def crew(description):
    return Crew("crew", agents=[WRITER], tasks=[Task("one", description=description)])


CREW, ONE_INPUT = crew("Visit {company} in {zip_code}"), crew("Visit {company}")
BOTH = [{"company": "Acme", "zip_code": "007"}, {"company": "Müller, Sons", "zip_code": "1e5"}]


@workflow
def visit(ctx, company: str, staff: int = 0, rate: float = 1.0, listed: bool = False):
    return company


def read(content, team=CREW, name="rows.csv", shared=()):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_rows(Path(name), team, shared)


def inputs_of(rows):
    return [item.inputs for item in rows.items]


def warnings_of(rows):
    return "\n".join(map(str, rows.warnings))


PLAIN = 'company,zip_code\nAcme,007\n"Müller, Sons",1e5\n'


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r"),
        "company;zip_code\nAcme;007\nMüller, Sons;1e5\n",
        "company\tzip_code\r\nAcme\t007\r\nMüller, Sons\t1e5\r\n".encode("utf-16"),
        "sep=;\r\ncompany;zip_code\r\nAcme;007\r\nMüller, Sons;1e5\r\n".encode("utf-8-sig"),
        '"sep=:"\ncompany:zip_code\nAcme:007\nMüller, Sons:1e5\n',
        '\n,\ncompany,zip_code\n\nAcme,007\n , \n"Müller, Sons",1e5\n,\n\n',
        'company,zip_code,,\nAcme,007,,\n"Müller, Sons",1e5\n',
        ',company,zip_code\n,Acme,007\n,"Müller, Sons",1e5\n',
        ' ZIP Code ,Company\n007,Acme\n1e5,"Müller, Sons"\n',
        'zip-code, company\n007, Acme\n1e5, "Müller, Sons"\n',
    ],
)
def test_each_way_to_save_a_table_gives_the_same_rows(content):
    rows = read(content)

    assert (inputs_of(rows), rows.warnings) == (BOTH, [])


@pytest.mark.parametrize(
    "title", ["Leads\n", "Leads,\n,\n", "Company\n", "Made by,Sales\n\n", "Leads; May; 2030\n"]
)
def test_a_title_is_skipped_with_a_warning(title):
    rows = read(title + PLAIN)

    assert inputs_of(rows) == BOTH
    assert "rows.csv:1: " in warnings_of(rows)
    assert "skipped as a title" in warnings_of(rows)


def test_lines_count_blank_rows_and_quoted_newlines():
    rows = read('sep=,\ncompany,zip_code\n\n"two\r\n\r\nlines",1\n" x ",\u2028\x00\n')

    assert rows.lines == [4, 7]
    assert [[*row.values()] for row in inputs_of(rows)] == [
        ["two\n\nlines", "1"],
        [" x ", "\u2028\x00"],
    ]


def test_a_long_cell_is_whole():
    assert inputs_of(read(f"company\n{'x' * 200_000}\n", ONE_INPUT)) == [{"company": "x" * 200_000}]


def test_one_column_is_never_split():
    rows = read('Task\nTea, or coffee?\na;b\n"Say ""hi"""\nChores, task\n', CHAT)

    assert [row.task for row in rows.items] == [
        *("Tea, or coffee?", "a;b", 'Say "hi"', "Chores, task")
    ]
    assert rows.warnings == []


def test_a_row_may_have_a_task_and_inputs():
    rows = read("company,Task\nAcme,Be brief\nBolt,\n", ONE_INPUT)

    assert rows.items == [Item("Be brief", {"company": "Acme"}), Item(None, {"company": "Bolt"})]


def test_values_stay_text_unless_the_input_is_typed():
    rows = read("company,staff,rate,listed\n007,12,1.500,TRUE\nTRUE,,,\n", visit)

    assert [visit.inputs_as_data(row) for row in inputs_of(rows)] == [
        {"company": "007", "staff": 12, "rate": 1.5, "listed": True},
        {"company": "TRUE"},
    ]


def test_an_empty_cell_is_none_where_that_fits_and_text_does_not():
    @workflow
    def count(ctx, name: str | None, size: int | None):
        return size

    assert inputs_of(read("name,size,x\n,,1\n", count)) == [{"name": "", "size": None}]


def test_an_input_that_all_rows_share_needs_no_column_and_fills_empty_cells():
    assert inputs_of(read("company\nAcme\n", shared=["zip-code"])) == [{"company": "Acme"}]
    rows = read("company,zip_code\nAcme,\nBolt,2\n", shared=["zip_code"])
    assert inputs_of(rows) == [{"company": "Acme"}, {"company": "Bolt", "zip_code": "2"}]


def test_a_crew_keeps_the_columns_that_it_does_not_name():
    rows = read(",company,Account No\n0,Acme,17\n", ONE_INPUT)

    assert inputs_of(rows) == [{"column 1": "0", "company": "Acme", "Account No": "17"}]


def test_a_workflow_names_the_columns_that_it_goes_without():
    rows = read("company,staf\nAcme,3\n", visit)

    assert inputs_of(rows) == [{"company": "Acme"}]
    assert "'visit' has no parameter for 'staf'" in warnings_of(rows)


@pytest.mark.parametrize("title", ["", "Leads\n\n"])
def test_a_team_that_names_no_column_is_told_which_line_is_the_header(title):
    rows = read(f"{title}a;b\n1;2,5\n", crew("Visit"))

    assert inputs_of(rows) == [{"a": "1", "b": "2,5"}]
    assert "this line is taken as the header" in warnings_of(rows)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("company,note\n,a\nb,c\n ,d\n", ":2: 'company' is empty in this row. The same goes for 1"),
        ("company,note\na,b\nc\n", ":3: this row is shorter than the header"),
        ("company\na\ncompany\n", ":3: this row repeats the header"),
    ],
)
def test_a_doubtful_row_is_kept_with_a_warning(content, warning):
    rows = read(content, ONE_INPUT)

    assert len(rows.items) == content.count("\n") - 1
    assert warning in warnings_of(rows)


@pytest.mark.parametrize(
    ("content", "team", "error"),
    [
        ("", CREW, ": has no rows"),
        ("company,zip_code\n,\n", CREW, ": has no rows"),
        ("Acme\nBolt\n", ONE_INPUT, ":1: no column is named 'company'.* has 'Acme'"),
        ("Leads\n\nfirm;zip code\na;1\n", CREW, ":3: no column is named 'company'"),
        ("topic\nbees\n", CHAT, ":1: no column is named 'task'"),
        ("company,Company \na,b\n", ONE_INPUT, ":1: 'company' and 'Company' name the same"),
        ("company,x,x\na,b,c\n", ONE_INPUT, ":1: 'x' and 'x' name the same"),
        ("company,zip_code\na,1\nb, c,2\n", CREW, ":3: '2' is in a column that the header"),
        ("company,zip_code\na,1\n2 rows\n", CREW, ":3: this row ends before its 'zip_code'"),
        ('company,zip_code\na,1\n"b,2\nc,3\n', CREW, ":3: a quote in this row isn't closed"),
        ('company,zip_code\n"a,1\n"b",2\n', CREW, ":2: a quote in this row isn't closed"),
        ("Acme,1\ncompany,zip_code\nb,2\n", CREW, ":1: this could be a title or a row"),
        ("Acme\nBolt\ncompany\nCore\n", ONE_INPUT, ":2: this could be a title or a row"),
        (PLAIN + PLAIN, CREW, ":4: this row repeats the header"),
        ("company,staff\na,1.000\n", visit, ":2: the point in '1.000'.* 1000 or 1.$"),
        ("company;rate\na;1.500\n", visit, ":2: the point in '1.500'"),
        (PLAIN.encode("cp1252"), CREW, ":3: byte 0xfc is not valid text. Save the file as UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(content, team, error):
    with pytest.raises(DefinitionError, match=f"^rows.csv{error}"):
        read(content, team)


def test_a_workflow_refuses_a_file_that_gives_it_nothing():
    with pytest.raises(DefinitionError, match="no column is named for an input of 'visit'"):
        read("a,b\n1,2\n", visit, shared=["company"])


def test_a_workbook_and_a_missing_file_are_refused():
    with pytest.raises(DefinitionError, match="Save its sheet as CSV"):
        read(b"PK\x03\x04", name="rows.XLSX")
    with pytest.raises(DefinitionError, match=r"none\.csv: can't be read"):
        read_rows(Path("none.csv"), CREW)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.NDJSON", "rows"])
def test_json_lines_are_objects_or_tasks(name):
    content = '\ufeff{"Company": "007", "staff": "3", "rate": 2}\r\n\r\n"a\u2028task"\r\n'

    rows = read(content, visit, name)

    assert visit.inputs_as_data(rows.items[0].inputs) == {"company": "007", "staff": 3, "rate": 2}
    assert (rows.items[1].task, rows.lines) == ("a\u2028task", [1, 3])


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ('{"company": "a",}', "broken JSON at column"),
        ('{"company": NaN}', "NaN is no JSON value"),
        ('["a"]', "neither an object nor text"),
        ("7", "neither an object nor text"),
        ('{"a": {"b": 1, "b": 2}}', "the key 'b' is there twice"),
        ('{"company": 1, "Company": 2}', "name the same input"),
        pytest.param("[" * 100_000, "nested more than|broken JSON", id="deep"),
    ],
)
def test_a_bad_json_line_is_named(line, error):
    with pytest.raises(DefinitionError, match=f"^rows.jsonl:2: .*({error})"):
        read(f'"fine"\n{line}\n', ONE_INPUT, "rows.jsonl")


@pytest.mark.parametrize("name", ["rows.json", "rows"])
def test_a_json_list_is_refused_with_the_way_to_convert_it(name):
    with pytest.raises(DefinitionError, match=r"begins as a JSON list\..*jq -c"):
        read('[\n  {"company": "Acme"}\n]\n', ONE_INPUT, name)


def test_a_null_for_a_placeholder_gets_a_warning():
    rows = read('{"company": "Acme"}\n{"company": null}\n', ONE_INPUT, "rows.jsonl")

    assert warnings_of(rows).startswith("rows.jsonl:2: 'company' is null in this row")


@pytest.mark.parametrize(
    ("name", "body"), [("rows.csv", "company\nAcme"), ("rows.jsonl", '\n{"company": "Acme"}')]
)
def test_a_markdown_fence_around_the_file_is_no_row(name, body):
    rows = read(f"\n```text\n{body}\n```\n", ONE_INPUT, name)

    assert (inputs_of(rows), rows.lines, rows.warnings) == ([{"company": "Acme"}], [4], [])


@pytest.mark.parametrize(
    ("cells", "cure"),
    [
        ("3;1,5;no", "'1,5'. Write it like 1234.5 or -0.5"),
        ("1 200;1;no", "'1 200'. Write it like 1234 or -5"),
        ("3;1;WAHR", "'WAHR'. Write it like true, false"),
    ],
)
def test_a_value_in_a_local_spelling_is_shown_with_the_right_one(client, cells, cure):
    rows = read(f"company;staff;rate;listed\nAcme;1;1;yes\nBolt;{cells}\n", visit)

    with pytest.raises(DefinitionError) as raised, rows.locating():
        client.submit(visit, each=rows.items)

    assert str(raised.value).startswith("rows.csv:3: the input ")
    assert f"This row has {cure}" in str(raised.value)


def test_reading_stops_at_the_first_row_past_the_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_ITEMS", 3)

    assert len(read("task\n" + "a\n" * 3, CHAT).items) == 3
    with pytest.raises(DefinitionError, match=r"rows\.csv:5: the file has over 3 rows\. Split it"):
        read("task\n" + "a\n" * 4 + '"never closed', CHAT)


def test_a_problem_with_an_item_is_given_its_line():
    rows = read("Leads\n" + PLAIN)

    with pytest.raises(DefinitionError) as raised, rows.locating():
        raise DefinitionError(Problem("bad", ("each", 1)), Problem("other", ("agents",)))

    assert str(raised.value) == "rows.csv:4: bad\nagents: other"
