"""`"order": "top"`: a feed's posts, for the ranking that search's `sort=top` has."""

from collections.abc import Sequence

from flows.places import TOP, Place
from flows.search.hits import BEST, Hit, Matches, past
from serving.feeds.selection import Selection
from serving.paging.items import VisiblePost
from serving.pipelines.timeline import Timeline, admit, load_facts
from serving.reads.search.engagement import MostEngaged
from serving.reads.search.matches import Search
from serving.tokens import mark_of


def _hit(place: Place) -> Hit:
    return Hit(0, place.rank, place.post_id)


class TopOfFeed(MostEngaged):
    def __init__(self, selection: Selection, timeline: Timeline) -> None:
        super().__init__(timeline.context)
        self._selection = selection
        self._timeline = timeline

    def ask(self, start: Hit, count: int) -> Matches[Hit]:
        found = self._timeline.places(start.place, count)
        # A timeline's source starts past a place, and this at it.
        hits = [start] * (start != BEST) + list(map(_hit, found.places))
        if found.resume_after is None:
            return Matches(hits, None)
        resume = start if found.resume_after == TOP else past(_hit(found.resume_after))
        return Matches(hits, resume, found.is_cut_short)

    def among(self, post_ids: list[str], known: Sequence[Hit]) -> list[Hit]:
        selection, document, hits = self._selection, self._selection.document, set[Hit]()
        if document.search_text is not None:
            hits.update(Search(self.context, document.search_text).hits_among(post_ids, {}))
        if selection.has_home or selection.lists or document.account_ids:
            places = [Place(TOP.rank, post_id) for post_id in post_ids]
            facts = load_facts(self._timeline, (), columns_only=places)
            routes = selection.followed_routes(facts, facts.posts.values())
            hits.update(Hit(0, -route.at, post_id) for post_id, route in routes.items())
        return list(hits.difference(known))

    def admit(self, hits: Sequence[Hit], passed: frozenset[bytes]) -> list[VisiblePost | None]:
        new = [hit for hit in hits if mark_of(hit.post_id) not in passed]
        shown = dict(zip(new, admit(self._timeline, [hit.place for hit in new]), strict=True))
        return list(map(shown.get, hits))
