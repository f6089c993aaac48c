"""Creating, editing and deleting a post."""

from collections.abc import Callable
from functools import partial
from operator import is_, not_
from typing import Any, Self

from msgspec import msgpack
from msgspec.structs import replace
from pydantic import Field, model_validator

from connectors.canonical.store import Subject
from connectors.canonical.subjects import CORE_POST_KINDS, EDIT_KINDS
from feedloom.writes.command import Command
from feedloom.writes.commands.bodies import Body, accepting
from feedloom.writes.commands.fields.entities import check_mentions, from_text
from feedloom.writes.commands.fields.uploads import attach_to_post
from feedloom.writes.state import CommandState
from feedloom.writes.state.hints import hint_visibility
from feedloom.writes.unit_of_work import Result, UnitOfWork
from flows.posts.rendering import row_of
from flows.posts.shard import MAX_POST_BYTES
from flows.state.post_rules import Post
from schemas.events import (
    EDITABLE_FIELDS,
    POST_FIELDS,
    AltTexts,
    Audience,
    Event,
    Id,
    Language,
    Links,
    Mentions,
    PostDeleted,
    PostEdited,
    PostPublished,
    References,
    Text,
    any_of,
    check_alt_texts,
)
from serving.access.callers import Caller
from serving.access.quotas import POST_COST
from serving.errors import Forbidden, NotFound, TooLarge, Unprocessable

_NO_POST = "there is no such post, or it is not this account's"


@accepting(POST_FIELDS, without="reply_to_author_id")
class NewPost(Body):
    author_id: Id | None = Field(None, description="Required, unless a token's subject.")
    text: Text = ""
    lang: Language | None = None
    audience: Audience = "public"
    reply_to: Id | None = None
    quote_of: Id | None = None
    mentions: Mentions = Field((), description="If left out, the accounts that the text names.")
    links: Links = Field((), description="If left out, those in the text.")
    media: References = ()
    alt_texts: AltTexts = Field((), exclude_if=not_)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text.strip() or self.media or self.quote_of):
            raise ValueError("a post needs text, media or a quote")
        if self.alt_texts:
            check_alt_texts(self.alt_texts, self.media)
        return self


@accepting(EDITABLE_FIELDS)
class PostChanges(Body):
    author_id: Id | None = Field(None, description="If given, it must be the post's.")
    text: Text | None = None
    audience: Audience | None = None
    media: References | None = Field(None, exclude_if=partial(is_, None))
    alt_texts: AltTexts | None = Field(None, exclude_if=partial(is_, None))

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_dump(exclude={"author_id"}, exclude_none=True):
            raise ValueError(f"an edit needs {any_of(EDITABLE_FIELDS)}")
        return self


class Deletion(Body):
    author_id: Id | None = Field(None, description="If given, it must be the post's.")


def create_post(body: NewPost, caller: Caller, new_id: Callable[[], str]) -> Command:
    if (author_id := body.author_id or caller.subject) is None:
        errors = [{"field": "author_id", "detail": "required"}]
        raise Unprocessable("author_id: required", errors=errors)
    post_id = new_id()

    def referred(work: UnitOfWork, field: str, to: str | None) -> Post | None:
        post = None if to is None else work.state.posts.visible(author_id, to)
        if to is not None and post is None:
            raise Unprocessable(f"{field}: there is no such post, or the author may not see it")
        return post

    def decide(work: UnitOfWork) -> Result:
        work.require_active()
        parent = referred(work, "reply_to", body.reply_to)
        referred(work, "quote_of", body.quote_of)
        check_mentions(work, body.text, body.mentions)
        fields = vars(body) | from_text(work, body.text, body.model_fields_set)
        attach_to_post(work, list(body.media), post_id)
        event = PostPublished(
            at=work.time_after(),
            post_id=post_id,
            author_id=author_id,
            reply_to_author_id=parent.author_id if parent else None,
            **{name: value for name, value in fields.items() if name != "author_id"},
        )
        work.emit(event, {("post", post_id): event}, post_id)
        return Result(201, post_id, event.at)

    about = body.reply_to or body.quote_of
    reads = ("post", post_id), *((kind, about) for kind in CORE_POST_KINDS if about)
    hint = partial(hint_visibility, author_id, about) if about else None
    return Command(author_id, decide, POST_COST, about and f"post:{about}", reads, hint=hint)


def _author_of(post_id: str, claimed: str | None, caller: Caller) -> Callable[[CommandState], str]:
    def find(state: CommandState) -> str:
        post = state.posts.get(post_id)
        # The same words either way: an end user must not learn of a hidden post by trying.
        if post is None or caller.subject not in (None, post.author_id):
            raise NotFound(_NO_POST)
        if claimed not in (None, post.author_id):
            raise Forbidden("author_id is not the post's author")
        return post.author_id

    return find


def _audit_if_by_key(work: UnitOfWork, action: str, post: Post, **details: object) -> None:
    """A key is no account, so it acts on another's post even if it names the author."""
    if work.caller.subject is None:
        work.audit(action, post_id=post.post_id, author_id=post.author_id, **details)


def edit_post(post_id: str, body: PostChanges, caller: Caller) -> Command:
    def decide(work: UnitOfWork) -> Result:
        state = work.state
        post, changes = state.posts.with_changes(post_id)
        if post is None or post.deleted:
            work.is_final = post is not None
            raise NotFound(_NO_POST)
        work.require_active()
        wanted = _wanted_changes(work, post, body)
        if "labels" in wanted and caller.subject is not None:
            _check_labels_stay(state, post, wanted["labels"])
        _check_edited(replace(post, **wanted), set(wanted))
        attach_to_post(work, [each for each in body.media or () if each not in post.media], post_id)
        last_at = max([post.at, *(at for at, _ in changes.edits.values())])
        new = {}
        for name, value in wanted.items():
            subject = EDIT_KINDS[name], post_id
            if state.sources.may_be_stale or value != getattr(post, name):
                new[name] = value
            elif (edit := state.facts.event(subject)) and getattr(edit, name) == value:
                work.add_suppression(edit)
        if not new:
            work.is_final = True
            return Result(200, post_id, last_at)
        at = work.time_after(last_at)
        edited = partial(PostEdited, at=at, post_id=post_id, author_id=post.author_id)
        facts: dict[Subject, Event] = {
            (EDIT_KINDS[name], post_id): edited(**{name: value}) for name, value in new.items()
        }
        work.emit(edited(**new), facts, post_id)
        _audit_if_by_key(work, "post.edit", post, fields=list(new))
        return Result(200, post_id, at)

    return Command(_author_of(post_id, body.author_id, caller), decide, POST_COST, post_id=post_id)


def delete_post(post_id: str, body: Deletion, caller: Caller) -> Command:
    """Whatever its author's status."""

    def decide(work: UnitOfWork) -> Result:
        if (post := work.state.posts.get(post_id)) is None:
            raise NotFound(_NO_POST)
        work.is_final = True
        earlier = work.state.facts.event(("delete", post_id))
        if isinstance(earlier, PostDeleted) and earlier.author_id == post.author_id:
            work.add_suppression(earlier)
            return Result(200, post_id, earlier.at)
        if post.deleted and not work.state.sources.may_be_stale:
            return Result(200, post_id)
        at = work.time_after(post.edited_at or post.at)
        event = PostDeleted(at=at, post_id=post_id, author_id=post.author_id)
        work.emit(event, {("delete", post_id): event})
        _audit_if_by_key(work, "post.delete", post)
        return Result(200, post_id, at)

    return Command(_author_of(post_id, body.author_id, caller), decide, post_id=post_id)


def _check_labels_stay(state: CommandState, post: Post, labels: tuple[str, ...]) -> None:
    """Any of them may be a moderator's."""
    state.sources.require_projections()
    for label in post.labels:
        if label not in labels:
            raise Forbidden(f"labels: only a key may remove one, such as {label[:80]!r}")


def _check_edited(post: Post, edited: set[str]) -> None:
    """As the command would leave it. What a raw event gave it is not held against the command."""
    if edited & {"text", "media"} and not (post.text.strip() or post.media or post.quote_of):
        raise Unprocessable("a post needs text, media or a quote")
    if "alt_texts" in edited and post.alt_texts and len(post.alt_texts) != len(post.media):
        raise Unprocessable(f"alt_texts: give one for each of the {len(post.media)} media")
    if edited != {"audience"} and len(msgpack.encode(row_of(post))) > MAX_POST_BYTES:
        raise TooLarge(f"a post is limited to {MAX_POST_BYTES >> 10} KiB with its edits")


def _wanted_changes(work: UnitOfWork, post: Post, body: PostChanges) -> dict[str, Any]:
    """The body's, and those that follow from them."""
    wanted = body.model_dump(exclude={"author_id"}, exclude_none=True)
    check_mentions(work, wanted.get("text", post.text), wanted.get("mentions", ()))
    if body.text is not None:
        wanted |= from_text(work, body.text, set(wanted))
    if body.media is not None and body.alt_texts is None and post.alt_texts:
        alt_texts = dict(zip(post.media, post.alt_texts, strict=False))
        wanted["alt_texts"] = tuple(alt_texts.get(reference, "") for reference in body.media)
    return wanted
