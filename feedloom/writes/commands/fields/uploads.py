"""Gives an upload to the post or the profile that names it, so that it is kept."""

from feedloom.media.uploads import Media, subject_of
from feedloom.writes.unit_of_work import UnitOfWork
from serving.errors import Unprocessable


def _own_upload(work: UnitOfWork, reference: str, refusal: str) -> Media:
    media = work.state.facts.value(subject_of(reference), Media)
    if media is None or media.owner_id != work.actor_id or media.reference != reference:
        work.is_final = True
        raise Unprocessable(refusal)
    return media


def attach_to_post(work: UnitOfWork, references: list[str], post_id: str) -> None:
    work.state.facts.fetch(*map(subject_of, references))
    refusal = "media: name only the `reference` that the author's own upload gave"
    for reference in references:
        if post_id not in (media := _own_upload(work, reference, refusal)).post_ids:
            if media.post_id is not None:
                work.is_final = True
                raise Unprocessable("media: another post has it")
            media = media.named_by(post_id)
        work.put(subject_of(reference), media)  # Even unchanged, so that a purge knows to spare it.


def attach_avatar(work: UnitOfWork, avatar: str) -> None:
    if avatar and not avatar.startswith(("https://", "http://")):
        refusal = "avatar: give a URL, or the `reference` that the account's own upload gave"
        work.put(subject_of(avatar), _own_upload(work, avatar, refusal).as_avatar())
