import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.text import folding, memo
from flows.text.tokens import Kind, locate, tokenize


def test_one_pass_gives_each_kind_with_its_folded_form_and_spelling():
    text = "RT @Ada: Café＃Fußball ＃Zähler ($AAPL) HTTPS://Example.com/A/ ❤️ iPhoneのｻｯｶｰ"
    assert tokenize(text) == [
        (Kind.WORD, "rt", "RT"),
        (Kind.MENTION, "@ada", "@Ada"),
        (Kind.WORD, "cafe", "Café"),
        (Kind.WORD, "fussball", "Fußball"),
        (Kind.HASHTAG, "#zähler", "＃Zähler"),
        (Kind.CASHTAG, "$aapl", "$AAPL"),
        (Kind.LINK, "example.com/A", "HTTPS://Example.com/A/"),
        (Kind.EMOJI, "❤", "❤️"),
        (Kind.WORD, "iphone", "iPhone"),
        (Kind.UNSPACED, "のサッカー", "のｻｯｶｰ"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "தமிழ்",
        "അവന്\u200d",
        "می\u200cخواهم",
        "e\u0301te\u0301",
        "snake_case",
        "ง่าย",
        "👍🏽",
        "👩🏽\u200d❤️\u200d👨🏿",
        "🇩🇪",
        "#️⃣",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "https://shop.example/item?utm_campaign=cats&x=#dogs",
    ],
)
def test_marks_joiners_and_parameters_stay_inside_one_token(text):
    assert [token.spelling for token in tokenize(f"({text})")] == [text]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text() | st.text("ab1.co/:#@$_ é熱👍\u200d\u0301"))
def test_any_text_gives_ordered_tokens_at_their_offsets(text):
    end = 0
    for start, token in locate(text):
        assert start >= end
        assert token.folded
        assert text.startswith(token.spelling, start)
        end = start + len(token.spelling)


def test_the_memo_stays_within_its_bound(monkeypatch):
    monkeypatch.setattr(memo, "_MAX_ENTRIES", 10)
    remembered = memo.ChunkMemo(str.upper)
    assert [remembered[f"a{n}"] for n in range(25)] == [f"A{n}" for n in range(25)]
    assert len(remembered) <= 10


# The last two are letters that normalise to marks, and marks with a joiner between.
@pytest.mark.parametrize("marks", ["\u0301\u0316", "\uff9e\uff9f", "\u0301\u200d\u0316"])
@pytest.mark.parametrize("fold", [folding.fold, folding.fold_tag, folding.fold_word])
def test_only_the_first_30_of_a_run_of_marks_are_normalised(fold, marks):
    """Sorting them all would take quadratic time."""
    assert fold(f"क{marks * 10_000}я") == fold(f"क{marks * 15}я") != fold(f"क{marks * 14}я")
