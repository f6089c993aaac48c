from random import Random

import pytest

from serving.reads.search import relevance
from tests.support.api import SEARCH, edit, update
from tests.support.deployment import Deployment, edge, event, follow, ids, post


def search(api, query, **parameters):
    return api.traverse("/v1/search", q=query, sort="relevance", **parameters)


def first_page(api, query, **parameters):
    return api.get("/v1/search", q=query, sort="relevance", **parameters)


def marked(item):
    return [item["text"][start:end] for start, end in item["highlights"]]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Each test has words of its own."""
    settings = {"search.fresh_posts": 16, "search.query_seconds": 5}
    deployment = Deployment(tmp_path_factory.mktemp("relevance"), settings, SEARCH, shards=2)
    yield deployment
    deployment.close()


@pytest.mark.parametrize(
    ("lang", "text", "query", "form"),
    [
        ("en", "Two Hostages freed", "hostage", "Hostages"),
        (None, "one survivor found", "survivors", "survivor"),
        ("und", "free the #prisoners now", "prisoner", "#prisoners"),
        ("de-AT", "Die Häuser brennen", "haus", "Häuser"),
        ("es", "nuevas canciones", "canción", "canciones"),
        ("fr", "les chevaux", "cheval", "chevaux"),
        ("tr", "kitaplarımız burada", "kitap", "kitaplarımız"),
        ("pt", "mais informações", "informacao", "informações"),
        ("ar", "في المدينة", "مدينة", "المدينة"),
        (None, "новые книги", "книга", "книги"),
        ("th", "สวัสดีที่นี่", "สวัสดีที่นี่", "สวัสดีที่นี่"),
        (None, "ha" * 60, "ha" * 60, "ha" * 60),
        ("ja", "東京タワーに行く", "東京タワー", "東京タワー"),
    ],
)
def test_a_word_finds_and_highlights_its_other_forms(api, lang, text, query, form):
    api.apply([post(text, "ada", text=text, lang=lang)])
    [item] = search(api, query)
    assert (item["text"], marked(item)) == (text, [form])
    exact = api.traverse("/v1/search", q=query)
    assert ids(exact) == ([text] if query == form else [])


def test_a_post_is_stemmed_by_its_own_language_alone(api):
    api.apply([post(lang, "ada", text="kinder", langs=[lang]) for lang in ("de", "en")])
    assert ids(search(api, "kind")) == ["de"]


def test_only_plain_words_are_optional(api):
    texts = ["black otter", "otter black heron", "herons", "#stoat heron", "otters"]
    api.apply([post(text, "bo" if "#" in text else "ada", text=text) for text in texts])
    for query, expected in {
        "otter heron": {0, 1, 2, 3, 4},
        "otter-heron": {0, 1, 2, 3, 4},
        "otter AND heron": {1},
        '"black otter" heron': {0},
        '"otters" heron': {4},
        "otter heron -black": {2, 3, 4},
        "otter -(black heron)": {0, 4},
        "otter -otters": {0, 1},
        "otter #stoat": {3},
        "otter sto*": {3},
        "otter heron from:bo": {3},
        "otter from:bo": set(),
        '"black otter" OR heron': {0, 1, 2, 3},
    }.items():
        assert set(ids(search(api, query))) == {texts[index] for index in expected}, query


def test_the_best_match_is_first_however_old_and_repeats_earn_nothing(api):
    noise = [post(f"n{n}", "ada", 10 + n, "volcano tours, book today") for n in range(120)]
    api.apply(
        [
            post("all", "ada", 0, "our volcano is erupting"),
            post("stuffed", "ada", 1, "volcano " * 30),
            post("common", "ada", 200, "our our our"),
            *noise,
        ]
    )
    found = ids(search(api, "our volcano erupts", limit=40))
    assert (found[0], found[-2:]) == ("all", ["stuffed", "common"])
    assert ids(search(api, "our volcano volcanos volcano erupts", limit=200)) == found


def test_words_are_weighed_in_the_language_of_the_matches(api):
    texts = ["und nicht", "gift"]  # The first two are rare in English, and the third is not.
    api.apply([post(text, "ada", text=text, lang="de") for text in texts])
    assert ids(search(api, "und nicht gift", limit=1)) == ["gift", "und nicht"]


def test_the_halves_of_a_contraction_are_common_words(api):
    texts = ["swim", "I don't know"]
    api.apply([post(text, "ada", second, text) for second, text in enumerate(texts)])
    assert ids(search(api, "don't swim")) == texts


def test_what_the_best_matches_share_lifts_a_post_and_hidden_ones_have_no_say(api):
    def burst(author_id, text, count, **fields):
        return [post(f"{author_id}{n}", author_id, n, text, **fields) for n in range(count)]

    api.apply(
        [
            post("cat", "ada", 50, "jaguar rainforest"),
            post("car", "ada", 60, "jaguar dealership"),
            *burst("inner", "jaguar rainforest", 30, audience="followers"),
            *burst("locked", "jaguar rainforest", 30),
            *burst("rude", "jaguar rainforest", 3),
            update("locked", protected=True),
            follow("fan", "inner"),
            edge("block.created", "rude", "eve"),
        ]
    )
    assert ids(search(api, "jaguar", viewer="eve")) == ["car", "cat"]
    found = ids(search(api, "jaguar", viewer="fan"))
    assert (found[0], found[-1]) == ("cat", "car")


def test_a_link_counts_for_a_post_and_being_a_copy_against_it(api):
    texts = ["tsunami https://example.com/a", "tsunami", "RT @bo: tsunami"]
    api.apply([post(text, "ada", second, text) for second, text in enumerate(texts)])
    assert ids(search(api, "tsunami")) == texts


def test_a_lagging_index_ranks_no_post_by_words_that_are_gone(api):
    api.apply([post("kept", "ada", 0, "quartz"), post("cut", "ada", 1, "quartz zircon")])
    api.send([edit("cut", "ada", 2, text="quartz")])
    api.catch_up("posts", "graph")
    assert ids(search(api, "zircon")) == []
    assert ids(search(api, "quartz zircon")) == ["kept"]
    api.catch_up()
    assert ids(search(api, "quartz zircon")) == ["cut", "kept"]


def test_pages_repeat_and_skip_nothing_while_posts_come_change_and_go(api, monkeypatch):
    monkeypatch.setattr(relevance, "WINDOW", 8)
    rng, words = Random(0), ["amber", "cobalt", "indigo", "ochre"]

    def text():
        return " ".join([*rng.sample(words, rng.randint(1, 4)), f"x{rng.randrange(4)}"])

    untouched = {f"c{n}" for n in range(50)}
    api.apply([post(post_id, "ada", rng.randrange(9), text()) for post_id in sorted(untouched)])
    shown, cursor = [], None
    for turn in range(99):
        page = first_page(api, " ".join(words), limit=5, cursor=cursor)
        shown += ids(page["items"])
        if (cursor := page["next_cursor"]) is None:
            break
        untouched.remove(gone := rng.choice(sorted(untouched)))
        api.apply(
            [
                *(post(f"new{turn}-{n}", "ada", 10 + turn, " ".join(words)) for n in range(3)),
                edit(shown[-1], "ada", 100, text="amber"),
                event("post.deleted", post_id=gone, author_id="ada"),
            ]
        )
    assert cursor is None and len(shown) == len(set(shown)) and untouched <= set(shown)


def test_neither_shards_nor_segments_nor_the_size_of_pages_change_the_order(api, deploy):
    rng, words = Random(1), ["ferry", "ferries", "harbour", "sinking", "sinks", "crew", "gale"]
    posts = [
        post(f"f{n}", "ada", rng.randrange(20), " ".join(rng.sample(words, 3)), lang=lang)
        for n, lang in enumerate(rng.choices(["en", "fr", None], [4, 1, 1], k=160))
    ]
    (whole := deploy(projections=SEARCH)).apply(posts)
    for start in range(0, len(posts), 60):
        api.apply(posts[start : start + 60])
    expected = ids(search(whole, "ferry sink gale", limit=200))
    assert len(expected) > relevance.WINDOW
    for limit in (9, relevance.WINDOW):
        assert ids(search(api, "ferry sink gale", limit=limit)) == expected
