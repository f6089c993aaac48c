"""Which ranking a reader gets, and the log of both where a second is being tried."""

import json
import logging

from msgspec.structs import replace

from flows.state.keys import id_hash
from serving.for_you.request import ForYou
from serving.for_you.scoring import score
from serving.for_you.selection import choose
from serving.for_you_settings import ForYouSettings
from serving.pipelines.pipeline import Candidate

logger = logging.getLogger(__name__)


def versions_for(settings: ForYouSettings, reader_id: str) -> list[str]:
    """The one that serves comes first."""
    trial = settings.trial_version
    if trial is None or id_hash(f"{trial}/{reader_id}") % 100 >= settings.trial_percent:
        return [settings.version]
    is_served = settings.trial_mode == "serve"
    return [trial, settings.version] if is_served else [settings.version, trial]


def ranked_by(request: ForYou, settings: ForYouSettings, version: str) -> list[Candidate]:
    """The page that another version makes of the same candidates."""
    score(settings, version, others := [replace(candidate) for candidate in request.scored])
    return choose(request, others)


def log_both(request: ForYou, page: list[Candidate]) -> None:
    settings = request.context.settings.for_you
    versions = versions_for(settings, request.reader_id)
    if len(versions) == 1 or request.version not in versions or request.fallback is not None:
        return
    versions.remove(request.version)
    try:
        rankings = {request.version: page, versions[0]: ranked_by(request, settings, versions[0])}
    except Exception as error:  # A ranking in shadow must not cost a reader the page.
        logger.warning("the ranking %s failed in shadow: %r", versions[0], error)
        return
    facts = {
        "reader": request.reader_id,
        "served": request.version,
        "candidates": [candidate.place.post_id for candidate in request.scored],
        "rankings": {
            name: [candidate.place.post_id for candidate in ranked]
            for name, ranked in rankings.items()
        },
    }
    logger.info("ranked %s", json.dumps(facts), extra=facts)
