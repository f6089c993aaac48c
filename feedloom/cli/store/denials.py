"""`denials list|add|remove`."""

from typing import Annotated

from typer import Argument, Option, Typer

from feedloom.cli.deployment import command_caller, open_deployment
from feedloom.cli.options import Data, Json
from feedloom.settings import Settings
from feedloom.shared_settings import with_shared
from feedloom.store_record import require_policy
from feedloom.terminal import print_json, print_result, print_rows, printable
from flows.backend import Backend
from flows.trends.shard import TrendsSettings
from serving.access.denials import allow, deny, list_denials
from serving.access.policy import Policy, read_policy
from serving.canonical_reader import store_of

app = Typer(help="Keep terms, with their whole stories, out of trends.", no_args_is_help=True)

Term = Annotated[str, Argument(metavar="TERM", help="A hashtag, a link, or one or two words.")]


def _in_settings(own: Settings, backend: Backend) -> tuple[str, ...]:
    settings = with_shared(own, backend.documents()).for_service()
    return settings.of("trends", TrendsSettings).denied_terms


@app.command("list")
def show(data: Data = None, as_json: Json = False) -> None:
    """Show the denied terms, those of trends.denied_terms too."""
    with open_deployment(data) as (own, backend):
        require_policy(backend)
        policy = read_policy(backend.canonical) if backend.canonical else Policy()
        found = list_denials(policy, _in_settings(own, backend))
    if as_json:
        print_json(found)
    elif found.items:
        rows = ((denial.term, denial.source, denial.reason or "") for denial in found.items)
        print_rows(("term", "from", "reason"), rows)
    else:
        print("No term is denied.")


@app.command()
def add(
    term: Term,
    reason: Annotated[str | None, Option(help="Why, for the list and the audit log.")] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Deny a term, on every server at once."""
    with open_deployment(data) as (_, backend):
        require_policy(backend)
        backend.first_write.announce()
        policy = deny(store_of(backend), term, reason, command_caller())
    _tell(f"{term} is denied", policy, as_json)


@app.command()
def remove(term: Term, data: Data = None, as_json: Json = False) -> None:
    """Let a term trend again."""
    with open_deployment(data) as (own, backend):
        require_policy(backend)
        policy = allow(store_of(backend), term, _in_settings(own, backend), command_caller())
    _tell(f"{term} has no denial of its own now", policy, as_json)


def _tell(outcome: str, policy: Policy, as_json: bool) -> None:
    text = printable(f"{outcome} (version {policy.version} of the policy).")
    print_result(as_json, {"version": policy.version}, text)
