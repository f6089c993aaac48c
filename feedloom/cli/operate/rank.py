"""`rank train|evaluate`."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import wraps
from inspect import Signature, signature
from itertools import count
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option, Typer

from connectors.canonical.sql import CanonicalUnavailable
from connectors.filesystem.scratch import scratch_directory
from feedloom.cli.deployment import audit_command, open_deployment
from feedloom.cli.options import Data, Json, parsed
from feedloom.publishing.relay import drain
from feedloom.ranking import evaluation, fitting
from feedloom.ranking.history import History
from feedloom.ranking.replay import Replay, open_replay
from feedloom.settings import Settings
from feedloom.shared_settings import SHARED, Shared, with_shared
from feedloom.terminal import counted, note, print_json, print_rows, printable
from flows.backend import Backend
from flows.control.cluster_state import ClusterState
from flows.registry import PROJECTIONS
from schemas import times
from schemas.errors import FeedloomError
from schemas.events import check_id
from serving.for_you.ranking import check_settings
from serving.for_you.scoring import scorer_of
from serving.for_you_settings import BUILT_IN, DEFAULT_VERSION, Feature, ForYouSettings

app = Typer(help="Fit For You's weights to your own log, and judge them.", no_args_is_help=True)

_WEIGHTS = "for_you.weights"


class _Options(NamedTuple):
    until: Annotated[
        str | None, Option(metavar="TIME", help="Ignore the events from this time on (RFC 3339).")
    ] = None
    acts: Annotated[
        int,
        Option(
            min=100, max=5_000_000, help="How many of the newest posts and engagements to replay."
        ),
    ] = 300_000
    readers: Annotated[int, Option(min=1, max=5_000, help="The most readers at each split.")] = 300
    data: Data = None
    as_json: Json = False


def _command(run: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so this spreads out a first parameter of `_Options`."""

    @wraps(run)
    def command(**given: Any) -> None:
        run(_Options(*map(given.pop, _Options._fields)), **given)

    _, *own = signature(run).parameters.values()
    vars(command)["__signature__"] = Signature([*own, *signature(_Options).parameters.values()])
    return app.command()(command)


@_command
def train(
    options: _Options,
    name: Annotated[
        str | None,
        Argument(metavar="[NAME]", help="The new version. Default: trained-1, or the next free."),
    ] = None,
) -> None:
    """Fit a version on earlier splits of the log, judge it on later ones, and save it.

    No reader gets it until for_you.trial_version or for_you.version names it.
    """
    fitting.require_scipy()
    with open_deployment(options.data) as (own, backend):
        settings = with_shared(own, backend.documents())
        present = settings.for_you
        name = _new_name(present, name)
        prior = present.weights_of(present.version) or BUILT_IN[DEFAULT_VERSION]
        with _replaying(settings, backend, options) as replay:
            choices = list(fitting.choices_in(replay.moments(held_out=False)))
            weights = fitting.fit(choices, prior)
            with_new = present.model_copy(update={"weights": present.weights | {name: weights}})
            judged = evaluation.evaluate(replay, with_new, [present.version, name])
        _save(backend, name, weights)
    if "weights" in own.for_you.model_fields_set:
        note(f"{_WEIGHTS} is set here too, which hides the shared one: add {name} to it.", "yellow")
    if options.as_json:
        fitted = {"version": name, "weights": weights, "fitted_on": len(choices)}
        print_json(fitted | {"evaluation": judged})
        return
    rows = ((each, f"{prior.get(each, 0):g}", f"{weight:g}") for each, weight in weights.items())
    print_rows(("feature", "before", "fitted"), rows)
    print()
    _print(judged)
    print(printable(f"Saved {name}, fitted on {counted(len(choices), 'reader')}."), end=" ")
    if judged.results[1].difference > 0:
        print(printable(f"To try it: feedloom settings set for_you.trial_version {name}"))
    else:
        print(printable(f"It did no better than {present.version}."))


@_command
def evaluate(
    options: _Options,
    versions: Annotated[
        list[str] | None,
        Argument(metavar="[VERSION]...", help="Default: all, with the one that is served first."),
    ] = None,
) -> None:
    """Compare versions with simple baselines, by what readers went on to engage with."""
    with open_deployment(options.data) as (own, backend):
        settings = with_shared(own, backend.documents())
        present = settings.for_you
        known = [present.version, present.trial_version, *BUILT_IN, *present.weights]
        names = list(dict.fromkeys(versions or filter(None, known)))
        for version in names:
            scorer_of(present, version)  # An unknown one is refused before the long replay.
        with _replaying(settings, backend, options) as replay:
            judged = evaluation.evaluate(replay, present, names)
    if options.as_json:
        print_json(judged)
    else:
        _print(judged)


def _new_name(settings: ForYouSettings, given: str | None) -> str:
    """Cursors and trials' logs name a version, so none is ever replaced."""
    taken = {*BUILT_IN, *settings.weights, settings.version, settings.trial_version}
    if given is None:
        return next(name for number in count(1) if (name := f"trained-{number}") not in taken)
    if given in taken:
        raise FeedloomError(f"there is already a version {given}: give another name")
    return parsed("NAME", check_id, given)


@contextmanager
def _replaying(settings: Settings, backend: Backend, options: _Options) -> Iterator[Replay]:
    until, acts, readers, *_ = options
    end = parsed("--until", times.parse_time, until) if until else times.LATEST
    check_settings(settings.for_you)
    with suppress(CanonicalUnavailable):
        drain(backend)
    built = list(filter(ClusterState(backend).plan, PROJECTIONS))
    with (
        scratch_directory(settings.data) as scratch,
        closing(History(backend, scratch, until=end, max_acts=acts, readers=readers)) as history,
    ):
        if not any(split.is_held_out for split in history.splits):
            raise evaluation.too_little()
        first, last = (times.format_time(history.acts[n].at)[:19] for n in (0, -1))
        note(f"Replaying {len(history.acts):,} posts and engagements, from {first} to {last}.")
        with open_replay(history, scratch, settings, built) as replay:
            yield replay


def _save(backend: Backend, name: str, weights: dict[Feature, float]) -> None:
    def changed(present: Shared | None) -> Shared:
        shared = present or Shared()
        if name in (rankings := shared.values.get(_WEIGHTS, {})):
            raise FeedloomError(f"there is already a version {name}: give another name")
        return shared.after(_WEIGHTS, rankings | {name: weights}, times.now())

    audit_command(backend, "settings")
    SHARED.change(backend.control, changed)


def _print(judged: evaluation.Evaluation) -> None:
    first = judged.results[0]
    rows = (
        (
            each.name,
            "baseline" if each.is_baseline else "version",
            f"{each.ndcg:.3f}",
            "" if each is first else f"{each.difference:+.3f} ± {each.margin:.3f}",
        )
        for each in judged.results
    )
    print_rows(("order", "is a", "nDCG at 10", "against the first (95%)"), rows)
    print(
        f"Judged on {counted(judged.readers, 'reader')} after"
        f" {', '.join(at[:19] for at in judged.splits)}."
        f" {judged.recall:.0%} of what they engaged with was a candidate."
    )
