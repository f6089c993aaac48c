"""Where PostgreSQL is."""

from pydantic import Field, SecretStr

from connectors.section import Section


class PostgresSettings(Section, hide_input_in_errors=True):
    url: SecretStr | None = Field(
        None,
        description="`postgresql://user:password@host/database?sslmode=verify-full`."
        " Unset: the canonical store is in the data directory, and a cluster takes no commands.",
    )
    schema_name: str = Field(
        "feedloom",
        pattern=r"^[a-z][a-z0-9_]{0,62}$",
        description="The PostgreSQL schema that holds Feedloom's tables. It is made at first use.",
    )
    connections: int = Field(
        20, ge=3, le=1_000, description="The most connections to PostgreSQL that one process opens."
    )
    timeout_seconds: float = Field(
        3, ge=0.1, le=600, description="How long a call waits before PostgreSQL counts as down."
    )
