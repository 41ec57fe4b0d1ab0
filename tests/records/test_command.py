import gzip
import json
import os
from pathlib import Path

import pytest
from treadle import records

WINES = [
    {"name": ["Rosé; dry"], "ph": [3.5], "year": [2019], "zip": ["01234"]},
    {"name": ['the "B"'], "ph": [1234.25], "zip": ["99999"]},
]
PLAIN = 'name,ph,year,zip\nRosé; dry,3.5,2019,01234\n"the ""B""",1234.25,,99999\n'
EUROPEAN = 'name;ph;year;zip\r\n"Rosé; dry";3,5;2019;01234\r\n;;;\r\n"the ""B""";1.234,25;NA;99999'


def head(cli, path):
    return [json.loads(line) for line in cli("records", "head", path).stdout.splitlines()]


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        f"\ufeff{PLAIN}".encode("utf-16-be"),
        PLAIN.encode("utf-32"),
        PLAIN.replace("\n", "\r").encode(),
        PLAIN.replace("\n", "\n\n").encode(),
        PLAIN.replace(",", "\t").encode(),
        PLAIN.replace(",", ", ").encode(),
        f"Wines, by year\n\n{PLAIN}".encode(),
        gzip.compress(PLAIN.encode(), mtime=0),
        EUROPEAN.encode(),
        f"sep=;\r\nWines;;;\r\n{EUROPEAN}".encode(),
    ],
    ids=range(13),
)
def test_csv_as_people_save_it(cli, content):
    Path("in.csv").write_bytes(content)
    cli("records", "convert", "in.csv", "out")
    assert head(cli, "out") == WINES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a;b\n1,234;x\n", "line 2: in 'a', the mark in 1,234 may be decimal"),
        ("a.csv", "a;b\n1,5;x\n2.5;x\n", "line 2: 'a' has 1,5 here, but 2.5 on line 3"),
        ("a.csv", "1,2\n3,4\n", "line 1: it is mostly numbers"),
        ("a.csv", "a,b\n1,2\n3\n", "line 3: it has 1 cell(s), and the header has 2"),
        ("a.csv", 'a,b\n1,"2\n', "line 2: a quote opens, and never closes"),
        ("a.csv", "a,b\n,kg\nx,1\n", "line 2: it has words where later rows have numbers"),
        ("a.csv", "a,b\nx,1\nTotal,1\n\n", "line 3: the last row looks like totals"),
        ("a.csv", "a,a\n1,2\n", "two columns are named 'a'"),
        ("a.csv", "a\n9223372036854775808\n", "does not fit in int64"),
        ("a.jsonl", '{"a":18446744073709551616}', "line 1: in 'a', 18446744073709551616 does not"),
        ("a.jsonl", '{"a":1}\n{"a":"x"}', "a number on line 1, and text on line 2"),
        ("a.jsonl", '{"a":{"b":1}}', "'a' holds an object"),
        ("a.jsonl", '{"a":1}\n{"a":', "line 2: it is not valid JSON"),
        ("a.jsonl", '{"a":1e39}', "beyond float32"),
    ],
)
def test_bad_text_is_named_and_nothing_is_written(cli, name, content, message):
    Path(name).write_text(content)
    assert message in cli("records", "convert", name, "out", code=1).stderr
    assert [path.name for path in cli.folder.iterdir()] == [name]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.encode("utf-16-le"), "has no byte-order mark"),
        (PLAIN.encode("utf-16") + b"\n", "are not UTF-16"),
    ],
    ids=["unmarked", "stray"],
)
def test_an_encoding_is_neither_guessed_nor_repaired(cli, content, message):
    Path("a.csv").write_bytes(content)
    done = cli("records", "convert", "a.csv", "out", "--header-line=0", code=None)
    assert done.returncode != 0
    assert message in done.stderr
    assert not Path("out").exists()


def test_options_settle_what_is_ambiguous(cli):
    Path("a.csv").write_bytes("1,234;5;é\n".encode("windows-1252"))
    options = [
        "--header-line=0",
        "--decimal=,",
        "--type=column_2=string",
        "--encoding=windows-1252",
    ]
    cli("records", "convert", "a.csv", "out", *options)
    assert head(cli, "out") == [{"column_1": [1.234], "column_2": ["5"], "column_3": ["é"]}]


def test_a_point_that_only_another_column_makes_a_grouping_mark_is_said(cli):
    Path("a.csv").write_text('ids,x\n"1,2",3.125\n')
    assert "3.125 (line 2) groups thousands" in cli("records", "convert", "a.csv", "out").stderr
    assert head(cli, "out") == [{"ids": [1.2], "x": [3125]}]
    assert "groups" not in cli("records", "convert", "a.csv", "out", "--type=ids=string").stderr
    assert head(cli, "out") == [{"ids": ["1,2"], "x": [3.125]}]


@pytest.mark.parametrize("text", ["b.csv", "b.tsv", "b.jsonl.gz"])
def test_records_survive_a_trip_through_text(cli, text):
    Path("a.jsonl").write_text(
        '{"x": 1, "raw": {"base64": "/w=="}, "steps": [[1], []], "t": "a,\\n\\"b", "no": null}\n'
        '{"x": [0.123456789012, NaN, 0.9876543210123], "t": "c"}\n'
    )
    assert cli("records", "convert", "a.jsonl", "a").stderr.count("narrowed") == 1
    assert head(cli, "a") == [
        {"raw": [{"base64": "/w=="}], "steps": [[1], []], "t": ['a,\n"b'], "x": [1.0]},
        {"t": ["c"], "x": [0.12345679, "NaN", 0.9876543]},
    ]
    cli("records", "convert", "a", text)
    cli("records", "convert", text, "b")
    assert Path("b").read_bytes() == Path("a").read_bytes()


def test_split_count_schema_and_head(cli):
    records.write_table("all", {"n": range(10), "s": [["a", "b"]] * 10})
    cli("records", "split", "all", "--parts", "3", "--out", "d/", "--compression", "gzip")
    assert [records.count(path) for path in records.list_files("d")] == [4, 3, 3]
    assert list(records.read("d")) == list(records.read("all"))
    Path("d/_SUCCESS").touch()
    assert cli("records", "count", "d").stdout == "10\n"
    assert cli("records", "count", "d/*[12].tfrecord.gz", "all").stdout == "16\n"
    assert cli("records", "schema", "d").stdout == "n: int64\ns: list<string>\n"
    assert cli("records", "head", "-n", "1", "d").stdout == '{"n":[0],"s":["a","b"]}\n'
    assert "already there" in cli("records", "split", "all", "--parts=2", "--out=d", code=2).stderr
    assert "cannot fill" in cli("records", "split", "all", "--parts=11", "--out=e", code=2).stderr
    assert "no file matches" in cli("records", "count", "e*", code=2).stderr
    assert "both input and output" in cli("records", "convert", "all", "./all", code=2).stderr


def test_a_cut_file_is_never_a_clean_end(cli):
    records.write("good", [b"one", b"two"])
    Path("cut").write_bytes(Path("good").read_bytes()[:22])
    checked = cli("records", "check", "cut", "good", code=1)
    assert "cut: record 1, at offset 19: the file is cut short" in checked.stderr
    assert checked.stdout.startswith("good: ok, 2 record(s)")
    assert cli("records", "count", "cut", code=1).stdout == ""
    skipping = cli("records", "count", "cut", "--skip-damage")
    assert skipping.stdout == "1\n"
    assert "skipped 1 damaged place(s), 3 bytes" in skipping.stderr


def test_a_list_of_examples_and_a_pipe_are_refused(cli):
    records.write_table("one", {"relevance": [1], "query": ["a"]})
    (example,) = records.read("one")
    field = bytes([len(example)]) + example
    records.write("folder/list", [b"\n" + field + b"\n" + field + b"\x12" + field])
    for words in (["head"], ["schema"], ["convert", "out.csv"]):
        refusal = cli("records", words[0], "folder/list", *words[1:], code=1).stderr
        assert "neither an Example nor a SequenceExample" in refusal
    os.mkfifo("folder/pipe")
    assert "folder/pipe is a pipe" in cli("records", "count", "folder", code=2).stderr


def test_several_inputs_share_their_types_and_fill_parts_in_order(cli):
    Path("monday.csv").write_text("price,code,tags,rare\n1,7,[1],NA\n2,8,[2],\n")
    Path("tuesday.csv").write_text("code;price;tags;rare\nx;2,5;[0.5];4\n")
    done = cli("records", "convert", "monday.csv", "tuesday.csv", "out", "--parts", "2")
    assert "'code' holds text in some of the files" in done.stderr
    assert cli("records", "head", "out/part-00000.tfrecord").stdout == (
        '{"code":["7"],"price":[1.0],"tags":[1.0]}\n{"code":["8"],"price":[2.0],"tags":[2.0]}\n'
    )
    assert head(cli, "out/part-00001.tfrecord") == [
        {"code": ["x"], "price": [2.5], "rare": [4], "tags": [0.5]}
    ]
    few = cli("records", "convert", "*.csv", "few", "--parts", "4", code=2)
    assert "3 record(s) cannot fill 4 parts" in few.stderr
    assert sorted(os.listdir()) == ["monday.csv", "out", "tuesday.csv"]
    parts = ["out/part-00000.tfrecord", "out/part-00001.tfrecord"]
    assert "one more input" in cli("records", "convert", "out", *parts, code=2).stderr


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "a,b,c\n1,2.0,3\n"), ("a.jsonl", '{"a":1,"b":2.0,"c":3}')]
)
def test_a_type_can_be_pinned(cli, name, content):
    Path(name).write_text(content)
    types = ["--type", "a=float32", "--type", "b=int64", "--type", "c=string"]
    cli("records", "convert", name, "out", *types)
    assert cli("records", "head", "out").stdout == '{"a":[1.0],"b":[2],"c":["3"]}\n'
    Path(name).write_text(content.replace("2.0", "2.5"))
    said = cli("records", "convert", name, "out", *types, code=1).stderr
    assert "'b' is to hold int64, but has 2.5" in said
    cli("records", "convert", name, "out", "--type", "a=date", code=2)


def test_the_schema_counts_what_is_missing_or_no_number(cli):
    Path("in.jsonl").write_text('{"a":["NaN","NaN"],"b":1}\n{"a":[],"b":2}\n{"b":3}\n')
    cli("records", "convert", "in.jsonl", "out")
    printed = cli("records", "schema", "out").stdout
    assert printed == "a: list<float32> (missing in 2 of 3 records, 2 NaN)\nb: int64\n"


@pytest.mark.parametrize(
    "content", [PLAIN.encode(), PLAIN.encode("utf-16"), b"a\n1\n"], ids=range(3)
)
def test_text_in_place_of_records_is_told_to_convert(cli, content):
    Path("in.csv").write_bytes(content)
    for command in ("count", "check", "head", "schema"):
        assert "treadle records convert in.csv" in cli("records", command, "in.csv", code=1).stderr


def test_a_file_that_shows_no_decimal_mark_has_that_of_the_others(cli):
    Path("a.tsv").write_text("x\ty\n12,5\t1\n")
    Path("b.tsv").write_text("x\ty\n1.234\t2\n")
    assert "groups thousands" in cli("records", "convert", "a.tsv", "b.tsv", "out").stderr
    assert [row["x"] for row in head(cli, "out")] == [[12.5], [1234]]


def test_a_forgotten_output_does_not_cost_the_last_input(cli):
    names = ["a.csv", "b.csv", "c.csv"]
    for name in names:
        Path(name).write_text("x\n1\n")
    cli("records", "convert", *names, "--to", "tfrecord", code=2)
    assert Path("c.csv").read_text() == "x\n1\n"
