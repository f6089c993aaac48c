import csv
import gzip
import io
import json
from dataclasses import replace
from datetime import datetime
from random import Random

import pyarrow
import pytest
from backports import zstd
from pyarrow import parquet

from connectors.files.options import parse_options
from schemas.catalog import catalog
from schemas.errors import FeedloomError
from schemas.times import EARLIEST
from schemas.validation import to_json_fields, validate
from tests.connectors.files.reading import read, read_with_summary, refusal
from tests.schemas.samples import event_of
from tests.support.deployment import START, post

HEADER = ["id", "user_id", "text", "created_at"]
ROWS = [
    ["1", "zoé", 'a "b", c;\nd', "2026-01-05T10:00:00Z"],
    ["02", "bo", "NULL – café?", "2026-01-05T10:00:01Z"],
]
EVENTS = [validate(post(id, by, n, text)) for n, (id, by, text, _) in enumerate(ROWS)]


def saved(rows=(HEADER, *ROWS), **options):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def as_parquet(columns):
    parquet.write_table(pyarrow.table(columns), file := io.BytesIO(), row_group_size=1)
    return file.getvalue()


SAVED_AS = {
    "plain": saved(),
    "crlf": saved().replace("\n", "\r\n"),
    "cr": saved().replace("\n", "\r"),
    "marked": saved().encode("utf-8-sig"),
    "utf-16 tabs": saved(delimiter="\t").encode("utf-16"),
    "windows-1252": saved().encode("cp1252"),
    "semicolons": "sep=;\n" + saved(delimiter=";"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "titles": 'Our "posts, by date\n# exported today\n\n' + saved(),
    "blank rows": saved([HEADER, [], ROWS[0], [""] * 4, ["# a note"], ROWS[1], []]),
    "spaces": saved(quoting=csv.QUOTE_ALL).replace('","', '" , " '),
    "header's case": saved([["ID", "User ID", " Text ", "createdAt"], *ROWS]),
    "empty columns": saved([["", *it, "", ""] for it in (HEADER, *ROWS)]),
    "joined files": saved([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "a title in brackets": "[Export]\n" + saved(),
    "json": json.dumps([dict(zip(HEADER, it, strict=True)) for it in ROWS]),
    "zstd": zstd.compress(saved().encode()),
    "pg_dump": f"--\nSET a = 0;\nCOPY public.posts ({', '.join(HEADER)}) FROM stdin;\n"
    + "".join("\t".join(it).replace("\n", "\\n") + "\n" for it in ROWS)
    + "\\.\n\n-- done\n",
    "parquet": as_parquet({name: [it[n] for it in ROWS] for n, name in enumerate(HEADER)}),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_gives_the_same_events_however_it_was_saved(form):
    assert read(SAVED_AS[form])[1:] == (EVENTS, {})


def test_a_table_of_every_type_gives_its_events_back():
    events = list(map(event_of, catalog().by_record_name.values()))
    rows = [to_json_fields(event, str) for event in events]
    names = list(dict.fromkeys(name for it in rows for name in it))
    typed = {name: [it.get(name) for it in rows] for name in names}
    assert read(gzip.compress(as_parquet(typed))).events == events
    cells = [
        [list(it) if isinstance(it, tuple) else it for it in map(row.get, names)] for row in rows
    ]
    assert read(saved([names, *cells]))[1:] == (events, {})


def test_copy_output_with_no_header_is_mapped_by_number():
    text = '7\t"hi" \\\\ a\\tb \t2026-01-05 11:00:00+01\t\\N\t{ada,"b o"}\tt\n'
    assert "--map" in refusal(text)
    fields = ["post_id", "text", "at", "reply_to", "mentions", "protected"]
    _, [it], _ = read(text, account="cy", map=[f"{it}={n}" for n, it in enumerate(fields, 1)])
    assert (it.author_id, it.text, it.at, it.reply_to) == ("cy", '"hi" \\ a\tb ', START, None)
    assert (it.mentions, it.audience) == (("ada", "b o"), "followers")


def test_parquet_has_typed_columns():
    columns = {
        "id": [2**62],
        "user_id": [bytes(16)],
        "text": ["a"],
        "parent_id": [5.0],
        "created_at": pyarrow.array([START * 1_000 + 1], pyarrow.timestamp("ns", "Asia/Tokyo")),
    }
    [it] = read(as_parquet(columns)).events
    assert (it.post_id, it.author_id[:9], it.reply_to, it.at) == (
        str(2**62),
        "00000000-",
        "5",
        START,
    )
    naive = as_parquet(columns | {"created_at": [datetime(2026, 1, 5, 19)]})
    assert read(naive, timezone="Asia/Tokyo").events == [it]
    assert "took for a number" in refusal(as_parquet(columns | {"id": [6.29697e17]}))
    assert "cut short" in refusal(naive[:-20])


@pytest.mark.parametrize(
    ("header", "type", "expected"),
    [
        ("Follower ID,Followed ID,note", None, "follow.created"),
        ("blocker,blocked,note", None, "block.created"),
        ("user_id,post_id,note", "like", "like.created"),
        ("source,target,note", "unmute", "mute.removed"),
    ],
)
def test_an_undated_edge_has_the_earliest_time(header, type, expected):
    [it] = read(f"{header}\n1,2,x\n", type=type).events
    assert (it.type, it.actor_id, it.at) == (expected, "1", EARLIEST)


@pytest.mark.parametrize(
    "header", ["user_id,post_id,ts", "source,target,weight", "a,b,c", "user_id,followers,following"]
)
def test_the_kind_of_an_edge_is_never_guessed(header):
    assert "pass --type" in refusal(f"{header}\n1,2,3\n4,5,6\n")


def test_a_follower_column_makes_the_user_the_one_who_is_followed():
    [it] = read("user_id,follower_id,note\n1,2,x\n").events
    assert (it.actor_id, it.target_id) == ("2", "1")


def test_what_an_apps_own_columns_hide_stays_hidden():
    rows = "1,a,x,2026-01-05,Private,\n2,a,x,2026-01-05,direct,\n3,a,x,2026-01-05,,2026-01-06\n"
    found, summary = read_with_summary("id,author,body,date,visibility,deleted_at\n" + rows)
    assert [(it.type, it.post_id) for it in found.events[:2]] == [
        ("post.published", "1"),
        ("post.deleted", "3"),
    ]
    assert (found.events[0].audience, summary.skipped) == ("followers", {"direct posts": 1})
    follows = read("follower_id,followee_id,status\n1,2,pending\n1,3,accepted\n1,4,\n").events
    assert [it.target_id for it in follows] == ["3"]
    misspelt = "id,author,body,date,audiance\n1,a,x,2026-01-05,followers\n"
    assert "--map audience=" in refusal(misspelt)
    assert read(misspelt, map=["audience=audiance"]).events[0].audience == "followers"


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('3,cy,"never closed,2026-01-05', "quote"),
        ("3,cy,a, b,2026-01-05", "5 cells"),
        ("3,cy", "2 cells"),
        ("6.29697E+17,cy,a,2026-01-05", "--map post_id=COLUMN"),
        ("3,#N/A,a,2026-01-05", "missing value"),
        ("3,cy,a,", "at: required"),
        ("3,cy,a,yesterday", "'yesterday' is not a time"),
        ("3,cy,a,5 Brumaire", "--date-format"),
        (f'3,cy,"{"x" * 200_000}",2026-01-05', "limited to"),
        ("x" * 5_000_000, "longer than 4 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_row_costs_only_itself(row, cause):
    header, rest = saved().split("\n", 1)
    _, events, rejects = read(f"{header}\n{row}\n{rest}")
    assert (events, list(rejects)) == (EVENTS, [2])
    assert cause in rejects[2]


def test_tsv_that_quotes_nothing_keeps_its_quotes():
    text = 'id\tauthor\ttext\tdate\n1\ta\t"Open\t2026-01-05\n2\ta\t"Hi" she said\t2026-01-05\n'
    assert [it.text for it in read(text).events] == ['"Open', '"Hi" she said']


def test_damaged_utf8_is_replaced_and_counted_but_never_in_an_id():
    data = saved([HEADER, ["1", "a", "b…", "2026-01-05"], ["2", "a…", "b", "2026-01-05"]]).encode()
    found, summary = read_with_summary(data.replace(b"\x80", b"?"), encoding="utf-8")
    assert ([it.text for it in found.events], summary.replaced_bytes) == (["b\ufffd?\ufffd"], 4)
    assert "not valid UTF-8" in found.rejects[3]


@pytest.mark.parametrize(("text", "encoding"), [("привет", "cp1251"), ("こんにちは", "shift_jis")])
def test_another_encoding_needs_its_name(text, encoding):
    data = saved([HEADER, ["1", "a", text, "2026-01-05"]]).encode(encoding)
    assert "--encoding" in read(data).rejects[2]
    assert read(data, encoding=encoding).events[0].text == text


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ({"map": ["auther_id=a"]}, "did you mean 'author_id'"),
        ({"map": ["text"]}, "field=column"),
        ({"type": "folow"}, "did you mean 'follow'"),
        ({"timezone": "America/NewYork"}, "did you mean 'America/New_York'"),
        ({"date_format": "european"}, "dmy"),
        ({"encoding": "hex"}, "no text encoding"),
    ],
)
def test_a_mistyped_flag_is_named(flags, hint):
    with pytest.raises(FeedloomError, match=hint):
        parse_options(**flags)


def test_a_mistyped_column_is_named():
    assert "did you mean 'user_id'" in refusal(saved(), map=["author_id=usr_id"])


@pytest.mark.parametrize("form", ["plain", "parquet"])
def test_a_column_number_is_read_alike_however_many_zeros_lead_it(form):
    header = ["id", "user_id", "words", "created_at"]
    row = ["1", "ada", "hi", "2026-01-05"]
    data = saved([header, row])
    if form == "parquet":
        table = pyarrow.Table.from_pylist([dict(zip(header, row, strict=True))])
        parquet.write_table(table, file := io.BytesIO())
        data = file.getvalue()
    assert read(data, map=["text=03"]).events[0].text == "hi"
    assert "there is no column" in refusal(data, map=["text=0000000019"])


@pytest.mark.parametrize("form", ["plain", "pg_dump", "parquet", "zstd"])
def test_damage_gives_rejects_or_a_refusal_and_nothing_else(form):
    random, whole, noticed = Random(0), SAVED_AS[form], 0
    for _ in range(150):
        data = bytearray(whole.encode() if isinstance(whole, str) else whole)
        for _ in range(2):
            data[random.randrange(len(data))] = random.choice(b'",;\t\n\r\\9/ \x00\xff')
        try:
            noticed += bool(read(bytes(data)).rejects)
        except FeedloomError:
            noticed += 1
    assert noticed > 20


def test_a_dump_of_two_columns_is_not_an_edge_list():
    dump = "COPY public.blocks (blocked_id, blocker_id) FROM stdin;\n" + "1\t2\n" * 9 + "\\.\n"
    assert {(it.type, it.actor_id) for it in read(dump).events} == {("block.created", "2")}
    assert "--type" in refusal("user\tfollowers\nada\tbo\nada\tcy\n")


@pytest.mark.parametrize(
    ("column", "cell", "outcome"),
    [
        ("is_public", "f", "followers"),
        ("followers_only", "true", "followers"),
        ("retweeted_status_id", "0", "public"),
        ("deleted_at", "0001-01-01 00:00:00", "public"),
        ("author", "Ada Lovelace", "public"),
        ("is_draft", "true", None),
        ("status", "deleted", None),
        ("recipient_id", "3", None),
    ],
)
def test_one_more_column_is_heeded_or_stops_the_import(column, cell, outcome):
    text = saved([[*HEADER, column], [*ROWS[0], cell]])
    if outcome is None:
        assert "--map audience=" in refusal(text)
    else:
        assert read(text).events == [replace(EVENTS[0], audience=outcome)]


def test_a_rows_own_type_beats_the_flag():
    text = "action,follower_id,followee_id\nfollow,1,2\nunfollow,1,3\n"
    assert [it.type for it in read(text, type="follow").events] == [
        "follow.created",
        "follow.removed",
    ]


def test_no_row_is_taken_for_the_header_or_a_comment_or_part_of_another():
    like_a_header = ["1", "a", "see\nid,name,text,date,type,user\nhere", "2026-01-05"]
    assert len(read(saved([HEADER, like_a_header, *ROWS])).events) == 3
    numbered = [f"{it}={n}" for n, it in enumerate(["post_id", "author_id", "text", "at"], 1)]
    assert len(read("1,a,hi,1700000000\n2,user,message,1700000001\n", map=numbered).events) == 2
    assert list(read("text,id,user_id,at\n#tag hi, there,1,2,2026-01-05\n").rejects) == [2]
    tabbed = 'id\tuser\ttext\tat\n1\t2\t"open\t2026-01-05\n3\t4\tsize 5"\t2026-01-05\n'
    assert [it.text for it in read(tabbed).events] == ['"open', 'size 5"']


def test_windows_1252_that_looks_like_utf8_is_still_windows_1252():
    texts = ["Tu as mangé\xa0?", "está…?", "groß“", "CAFÉ’S"]
    data = saved([HEADER, *(["1", "a", it, "2026-01-05"] for it in texts)]).encode("cp1252")
    assert [it.text for it in read(data).events] == texts


def posts(*texts):
    return saved([HEADER, *([n, "a", text, "2026-01-05"] for n, text in enumerate(texts))])


@pytest.mark.parametrize("text", ["🇺🇸🇺🇸🇺🇸", "★☆", "💪" * 50, "é", "charset=cp1252 é"])
def test_valid_utf8_is_never_taken_for_another_encoding(text):
    assert read(posts(text)).events[0].text == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_after_megabytes_of_ascii(encoding):
    found = read(posts(*["x" * 30_000] * 100, "Un café, très bien").encode(encoding))
    assert (found.events[-1].text, found.rejects) == ("Un café, très bien", {})


def test_utf8_whose_first_accent_is_damaged_is_not_taken_for_windows_1252():
    texts = ["it’s late", *(f"привет 💪 всем {number}" for number in range(20))]
    found = read(posts(*texts).encode().replace("’".encode(), b"\x92"))
    assert [event.text for event in found.events] == texts[1:]
    assert "--encoding" in found.rejects[2]


def test_a_line_in_another_encoding_than_the_first_asks_for_its_name():
    found = read(posts("café").encode() + "7,a,thé,2026-01-05\n".encode("cp1252"))
    assert [event.text for event in found.events] == ["café"]
    assert "--encoding" in found.rejects[3]


@pytest.mark.parametrize(
    ("type", "table", "expected"),
    [
        ("bookmarks", "user_id,status_id\nada,1", [{"type": "bookmark.created", "post_id": "1"}]),
        ("filters", "user_id,keyword\nada,1e5", [{"type": "filter.created", "phrase": "1e5"}]),
        (
            "lists",
            "id,account_id,title,is_public,deleted_at\n7,ada,Vets,t,2026-01-05T10:00:00Z",
            [
                {"type": "list.updated", "list_id": "7", "name": "Vets", "public": True},
                {"type": "list.deleted", "list_id": "7"},
            ],
        ),
    ],
)
def test_an_apps_tables_of_bookmarks_filters_and_lists_are_read(type, table, expected):
    found = [to_json_fields(each) | {"at": None} for each in read(table, "csv", type=type).events]
    assert found == [each | {"actor_id": "ada", "at": None} for each in expected]
