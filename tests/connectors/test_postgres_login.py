"""What Feedloom needs of its PostgreSQL user, and what it says when that is lacking."""

from contextlib import closing
from uuid import uuid4

import psycopg
import pytest

from connectors.canonical.postgres import PostgresSql
from connectors.canonical.settings import PostgresSettings
from connectors.canonical.store import CanonicalStore
from schemas.errors import FeedloomError


def test_a_slash_in_the_password_is_explained_and_not_quoted():
    with pytest.raises(FeedloomError, match="%2F") as refusal:
        PostgresSql(PostgresSettings(url="postgresql://me:hunter2/x@127.0.0.1/feed"))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.cluster
def test_owning_the_schema_is_enough(postgres):
    name = f"test_{uuid4().hex}"
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute(f"CREATE USER {name}; CREATE SCHEMA AUTHORIZATION {name}")
    url = f"{postgres.url}?user={name}"
    settings = PostgresSettings(url=url, schema_name=name, timeout_seconds=30)
    with closing(CanonicalStore(PostgresSql(settings))) as store:
        assert store.sql.select("SELECT current_user") == [(name,)]
        assert store.facts([("post", "1")]) == {}
