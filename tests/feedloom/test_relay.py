"""`feedloom relay`, between a real PostgreSQL and a real API."""

import tempfile
import threading
from contextlib import closing
from pathlib import Path

import httpx2
import psycopg
import pytest
from psycopg.types.json import Jsonb

from connectors.postgres.app_outbox import AppOutbox
from feedloom.client import ApiError
from feedloom.relay.outbox_relay import OutboxRelay
from infra.services import free_port
from infra.services.pgbouncer import PgBouncer
from infra.services.postgres import Postgres
from tests.docs.app_database import AppDatabase
from tests.plugins.services import private
from tests.support.processes import Revivable, wait_until

pytestmark = pytest.mark.cluster

OLD_OUTBOX = Path(__file__).with_name("outbox-of-0.1.0.sql").read_text()
KEY = "a key of sixteen characters"


@pytest.fixture
def app(postgres):
    return AppDatabase(postgres).with_outbox()


def drain(app, api, front=lambda request: None, address=None):
    """`front` stands before the API as a proxy does, and may answer in its place."""

    def forward(request):
        headers = {"Content-Type": request.headers["Content-Type"]}
        response = front(request) or api.http.post(
            request.url.path, content=request.content, headers=headers
        )
        return httpx2.Response(response.status_code, content=response.content)

    with (
        closing(AppOutbox(app.url("feed_relay", address))) as outbox,
        httpx2.Client(base_url="http://127.0.0.1", transport=httpx2.MockTransport(forward)) as http,
    ):
        OutboxRelay("app", outbox, http).drain(threading.Event())
    api.catch_up()


def texts(api, account="1"):
    return sorted(item["text"] for item in api.user_posts(account))


def test_large_posts_go_in_bounded_batches_and_hold_up_no_delete(app, deploy):
    api, sizes = deploy(), []
    app.as_app("""
        INSERT INTO posts VALUES (1, 1, 'deleted');
        INSERT INTO posts SELECT n, 2, repeat('😀', 32000) FROM generate_series(100, 139) n;
        INSERT INTO posts SELECT n, 2, repeat('x', 300000) FROM generate_series(200, 263) n;
        INSERT INTO posts VALUES (2, 2, repeat('x', 20000000));
        INSERT INTO follows SELECT 5, generate_series(10, 3009);
        DELETE FROM posts WHERE id = 1
    """)
    drain(app, api, lambda sent: sizes.append((len(sent.content), sent.content.count(b"\n") + 1)))
    assert max(size for size, _ in sizes) <= 1_000_000 and max(rows for _, rows in sizes) == 1_000
    assert sum(rows for _, rows in sizes) == 3_042
    assert texts(api) == [] and texts(api, "2") == ["😀" * 32_000] * 40
    assert ["limit is 262,144" in error for error in app.errors()] == [True] * 65


def test_a_refused_row_is_kept_still_hides_and_can_be_mended(app, deploy):
    api = deploy()
    app.as_app("INSERT INTO posts SELECT n, n, 'secret' FROM generate_series(1, 4) n")
    drain(app, api)
    for junk in (None, [], "text", {}, {"type": "post.edited", "text": "no ids"}):
        app.as_owner("INSERT INTO feed_outbox (event) VALUES (%s)", [Jsonb(junk)])
    app.as_app("""
        UPDATE posts SET body = repeat('x', 40000) WHERE id = 1;
        UPDATE posts SET body = repeat('x', 400000) WHERE id = 2;
        INSERT INTO users VALUES (3, repeat('x', 600), 'banned', false);
        INSERT INTO users VALUES (4, repeat('x', 600), 'active', true);
        INSERT INTO posts VALUES (5, 5, 'behind them')
    """)
    drain(app, api)
    assert [api.post(id)["text"] for id in "125"] == ["", "", "behind them"]
    assert api.post("3") is None and api.post("4") is None
    assert len(app.errors()) == 9 and all(app.errors())
    app.as_owner("""UPDATE feed_outbox SET event = event || '{"text": "mended"}', error = NULL
        WHERE event ->> 'post_id' = '1'""")
    drain(app, api)
    assert texts(api) == ["mended"] and len(app.errors()) == 8


@pytest.mark.parametrize("status", [400, 403, 413])
def test_a_row_that_a_proxy_refuses_is_found_and_set_aside(app, deploy, status):
    api = deploy()
    app.as_app("INSERT INTO posts SELECT n, 1, 'post ' || n FROM generate_series(10, 49) n")
    drain(app, api, lambda sent: httpx2.Response(status) if b"post 33" in sent.content else None)
    assert texts(api) == [f"post {n}" for n in range(10, 50) if n != 33]
    assert [error[:3] for error in app.errors()] == [str(status)]


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
def test_no_row_is_blamed_for_an_outage_or_a_wrong_key(app, deploy, status):
    app.as_app("INSERT INTO posts VALUES (1, 1, 'waits')")
    with pytest.raises(ApiError, match=str(status)):
        drain(app, deploy(), lambda _: httpx2.Response(status))
    assert app.errors() == [None]


def test_a_second_relay_does_not_overtake_the_first(app):
    app.as_app("INSERT INTO blocks VALUES (1, 2); INSERT INTO posts VALUES (1, 1, 'not for 2')")
    url = app.url("feed_relay")
    with closing(AppOutbox(url)) as first, closing(AppOutbox(url)) as second:
        with first.oldest(1, 1_000) as held, second.oldest(9, 1_000) as other:
            assert len(held.rows) == 1 and other is None
        with second.oldest(9, 1_000) as other:
            assert len(other.rows) == 2


@pytest.fixture
def pooler(app, postgres):
    """In transaction mode, with one server connection that all its clients share."""
    PgBouncer.install()
    with tempfile.TemporaryDirectory(prefix="feedloom-pgbouncer-") as name:
        (directory := Path(name)).chmod(0o711)
        server = PgBouncer(directory)
        server.point_at(postgres)
        (directory / "users.txt").write_text('"feedloom" ""\n"feed_relay" ""\n')
        ini = directory / "pgbouncer.ini"
        ini.write_text(ini.read_text().replace("postgres = ", f"{app.name} = pool_size=1 "))
        try:
            yield server.start()
        finally:
            server.kill()


def test_it_works_behind_pgbouncer_and_leaves_nothing_in_the_session(app, pooler, deploy):
    api = deploy()
    app.as_app("""INSERT INTO posts SELECT n, 1, repeat('😀', 30000) FROM generate_series(1, 80) n;
        INSERT INTO posts VALUES (81, 1, repeat('x', 40000))""")
    session = """SELECT pg_backend_pid(), current_setting('statement_timeout'),
        current_setting('idle_in_transaction_session_timeout'),
        (SELECT count(*) FROM pg_prepared_statements),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())"""
    with psycopg.connect(app.url("feed_relay", pooler.address), autocommit=True) as neighbour:
        before = neighbour.execute(session).fetchone()
        drain(app, api, address=pooler.address)
        assert neighbour.execute(session).fetchone() == before
    assert len(texts(api)) == 80 and list(map(bool, app.errors())) == [True]


def test_the_outbox_of_the_first_release_works_and_can_be_upgraded(postgres, deploy):
    app, api = AppDatabase(postgres).with_outbox(OLD_OUTBOX), deploy()
    app.as_owner("""
        INSERT INTO posts VALUES (1, 1, 'hidden'), (2, 2, 'shown');
        INSERT INTO users VALUES (1, 'ada', 'banned');
        UPDATE feed_outbox SET error = 'set aside by the script' WHERE event ? 'status'
    """)
    drain(app, api)
    assert (texts(api), texts(api, "2"), app.errors()) == ([], ["shown"], [])
    app.as_owner("INSERT INTO posts VALUES (3, 2, 'waited')")
    app.with_outbox().as_app("DELETE FROM posts WHERE id = 2")
    assert app.errors() == [None, None]
    drain(app, api)
    assert texts(api, "2") == ["waited"]


def test_it_outlives_restarts_and_status_tells_how_it_stands(cli):
    cli.settings["auth.api_key"] = KEY
    api = Revivable(cli, "up")
    api.http.headers["Authorization"] = f"Bearer {KEY}"

    def reported():
        return api.get("/v1/status")["relays"].get(app.name, {})

    with private(Postgres) as server, closing(api.http):
        app = AppDatabase(server).with_outbox()
        cli.settings |= {"url": api.running.url, "token": KEY}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DATABASE_URL", app.url("feed_relay"))
            patch.setenv("no_proxy", "127.0.0.1")
            relay = cli.start("relay")
            wait_until(lambda: reported().get("up"), "the first report")

            api.running.kill()
            app.as_app("INSERT INTO posts VALUES (1, 1, 'API down'), (2, 1, repeat('x', 40000))")
            wait_until(lambda: "the outbox waits" in relay.log, "a warning")
            server.stop()
            api.revive()
            wait_until(lambda: not reported()["up"], "the report of the outage")
            assert "cannot use feed_outbox" in reported()["trouble"]
            server.start()
            app.as_app("INSERT INTO posts VALUES (3, 1, 'both back')")
            wait_until(lambda: reported()["set_aside_rows"] and reported()["up"], "the recovery")
            wait_until(lambda: None not in app.errors(), "the outbox to empty")
            api.running.http.headers["Authorization"] = f"Bearer {KEY}"
            api.running.caught_up()
            assert texts(api) == ["API down", "both back"]
            assert "rows set aside" in cli.run("status", "--check", status=1).stderr

            relay.process.terminate()
            assert relay.wait() == 0 and "Traceback" not in relay.log
            assert cli.json("relay", "--once", status=1) == {"sent": 0, "set_aside_rows": 1}
            assert cli.json("relay", "--forget") == {"names": []}
            assert reported() == {}


def test_the_age_grows_while_a_row_waits_and_ends_with_it(app, cli, monkeypatch):
    api = cli.up("serve")
    cli.settings["url"] = api.url
    monkeypatch.setenv("DATABASE_URL", app.url("feed_relay"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    app.as_app("INSERT INTO posts VALUES (1, 1, 'old', '2001-01-01')")

    def reported():
        return api.get("/v1/status")["relays"].get("app", {})

    with psycopg.connect(app.url("feed_owner")) as holder:
        holder.execute("SELECT FROM feed_outbox FOR UPDATE")
        cli.start("relay", "--name", "app")
        waiting = wait_until(lambda: reported().get("age_seconds") and reported(), "an age")
        assert waiting["waiting_rows"] == 1 and waiting["age_seconds"] < 3_600
    wait_until(lambda: reported()["age_seconds"] == reported()["waiting_rows"] == 0, "no backlog")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "set DATABASE_URL"),
        ("hunter2 is no address", "not a PostgreSQL connection string"),
        ("postgresql://feed_app:hunter2@{address}/{name}", "permission denied for table"),
        ("postgresql://feed_relay:hunter2@{address}/postgres", '"feed_outbox" does not exist'),
    ],
)
def test_a_wrong_database_is_named_without_its_password(
    app, postgres, cli, monkeypatch, url, cause
):
    monkeypatch.setenv("DATABASE_URL", url.format(address=postgres.address, name=app.name))
    cli.settings["url"] = f"http://127.0.0.1:{free_port()}"
    error = cli.run("relay", "--once", status=2).stderr
    assert cause in error and "hunter2" not in error
