from tests.serving.trends.boards import burst, likes
from tests.support.deployment import ndjson, post


def test_empty_trends_suggest_the_latest_time_only_if_the_window_misses_it(cli, tmp_path):
    (file := tmp_path / "one.jsonl").write_bytes(
        ndjson([post("1", "ada") | {"at": "2026-01-05T10:00:00Z"}])
    )
    cli.run("ingest", file)
    assert "try --at latest" in cli.run("trends", "--at", "2026-01-06T10:00:00Z").stderr
    for at in ("2026-01-05T10:00:15Z", "latest"):
        done = cli.run("trends", "--at", at)
        assert "Too few authors" in done.stderr and "trends.min_authors" in done.stderr
        assert "from 2026-01-05T09:05:00Z to 2026-01-05T10:05:00Z" in done.stdout


def test_links_and_posts_are_shown_until_their_story_is_denied(cli, tmp_path):
    events = burst("h", 9, "#hoax", links=["a.com/hoax"]) + likes("h0", 60)
    (file := tmp_path / "hoax.jsonl").write_bytes(ndjson(events))
    cli.run("ingest", file)

    def shown(kind):
        return cli.run("trends", "--at", "latest", "--kind", kind).stdout

    assert "https://a.com/hoax" in shown("link") and "h0: #hoax" in shown("post")
    assert "~60" in shown("post") and "~" not in shown("link")
    cli.run("denials", "add", "#hoax", "--reason", "untrue")
    assert "Nothing trends" in shown("post") and "untrue" in cli.run("denials", "list").stdout
    cli.run("denials", "remove", "#HOAX")
    assert "No term is denied" in cli.run("denials", "list").stdout


def test_trends_that_lag_or_have_no_worker_say_so(cli):
    cli.run("pause", "trends")
    cli.run("ingest", "-", input=ndjson([post("1", "ada")]).decode())
    assert "Not all events have been counted" in cli.run("trends").stderr
    assert "needs a running `feedloom up`" in cli.run("trends", "--watch", status=2).stderr
