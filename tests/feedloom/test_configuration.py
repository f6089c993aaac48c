"""Where settings come from, and what is said of a wrong one."""

import pytest

from feedloom.configuration import load_settings
from schemas.errors import FeedloomError


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FEEDLOOM_DATA", raising=False)


def test_flags_beat_variables_and_those_beat_each_file(tmp_path, monkeypatch):
    (data := tmp_path / "kept").mkdir()
    (data / "feedloom.toml").write_text('data = "other"\n[server]\nport = 1\nhost = "::1"')
    (tmp_path / "feedloom.toml").write_text('data = "kept"', "utf-8-sig")
    assert (load_settings().data, load_settings().server.port) == (data, 1)
    (tmp_path / "feedloom.toml").write_text('data = "kept"\n[server]\nport = 2')
    assert load_settings().server.port == 2
    monkeypatch.setenv("FEEDLOOM_SERVER__PORT", "3")
    assert load_settings({"server.port": None}).server.port == 3
    server = load_settings({"server.port": 4}).server
    assert (server.port, server.host) == (4, "::1")
    monkeypatch.setenv("FEEDLOOM_DATA", "elsewhere")
    assert load_settings().data == tmp_path / "elsewhere"


@pytest.mark.parametrize("voters", ["eu, us", '["eu", "us"]'])
def test_a_variable_replaces_a_whole_list_or_table(tmp_path, monkeypatch, voters):
    (tmp_path / "feedloom.toml").write_text(
        '[region]\nname = "eu"\nsecret = "sixteen characters"\npeers = {old = "http://old"}'
    )
    monkeypatch.setenv("FEEDLOOM_REGION__PEERS", '{"eu": "http://eu", "us": "http://us"}')
    monkeypatch.setenv("FEEDLOOM_REGION__VOTERS", voters)
    region = load_settings().region
    assert (list(region.peers), region.voters) == (["eu", "us"], ("eu", "us"))


def test_variables_that_are_empty_or_no_settings_set_nothing(monkeypatch):
    for name in ("FEEDLOOM_PORT", "FEEDLOOM_SERVER", "feedloom_data", "feedloom_server__port"):
        monkeypatch.setenv(name, "tcp://feedloom:8080")
    monkeypatch.setenv("FEEDLOOM_SERVER__HOST", "")
    settings = load_settings()
    assert (settings.model_fields_set, settings.data.name) == ({"data"}, "feedloom-data")


@pytest.mark.parametrize(
    "variable, complaint",
    [
        ("FEEDLOOM_SERVER__PORT", "server.port: Input should be a valid integer"),
        ("FEEDLOOM_SERVER__PROT", "there is no setting server.prot.*server.port"),
        ("FEEDLOOM_SERVR__PORT", "there is no setting servr.port.*server.port"),
        ("FEEDLOOM_REGION__PEERS__EU", "there is no setting region.peers.eu"),
        ("FEEDLOOM_REGION__PEERS", "region.peers: Input should be a valid dictionary"),
    ],
)
def test_a_wrong_variable_is_named(monkeypatch, variable, complaint):
    monkeypatch.setenv(variable, "{x")
    with pytest.raises(FeedloomError, match=f"^{variable}: {complaint}"):
        load_settings()


@pytest.mark.parametrize(
    "content, complaint",
    [
        (b"[server]\nport = -1", ": server.port: Input should be greater"),
        (b"[Server]\nport = 1", ": there is no setting Server.port"),
        (b"server = 1", ": there is no setting server"),
        (b"[server", " is not valid TOML"),
        ("[server]".encode("utf-16"), " is not UTF-8 text"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, content, complaint):
    (tmp_path / "feedloom.toml").write_bytes(content)
    with pytest.raises(FeedloomError, match=f"^feedloom.toml{complaint}"):
        load_settings()


@pytest.mark.parametrize(
    "given", [{"auth.read_keys": {"web": "short"}}, {"cluster.secret": "short"}]
)
def test_a_short_secret_is_refused_by_its_characters(given):
    with pytest.raises(FeedloomError, match=r"a secret needs at least 16 characters$"):
        load_settings(given)
