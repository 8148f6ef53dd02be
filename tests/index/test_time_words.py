"""Finding a time in words, on the afternoon of Wednesday 13 May 2026."""

from datetime import datetime

import pytest

from ravel.index.time_words import TimeTold, find_time, read_period

NOW = datetime(2026, 5, 13, 15)


@pytest.mark.parametrize(
    ("language", "text", "rest", "start", "end"),
    [
        ("en", "a dog last week", "a dog", "2026-05-04 00", "2026-05-10 23"),
        ("en", "a dog, in July 2019, asleep", "a dog, asleep", "2019-07-01 00", "2019-07-31 23"),
        ("en", "Yesterday afternoon, a man", "a man", "2026-05-12 12", "2026-05-12 18"),
        ("en", "it was yesterday at 3pm", "", "2026-05-12 14", "2026-05-12 16"),
        ("en", "last night", "", "2026-05-12 18", "2026-05-13 05"),
        ("en", "a couple of weeks ago", "", "2026-04-19 00", "2026-05-09 23"),
        ("en", "last summer at the lake", "at the lake", "2025-06-01 00", "2025-09-22 23"),
        ("en", "between May and July 2019", "", "2019-05-01 00", "2019-07-31 23"),
        ("en", "a car before 2020", "a car", None, "2019-12-31 23"),
        ("en", "I lost my keys last Friday", "I lost my keys", "2026-05-08 00", None),
        ("en", "it wasn't yesterday, it was last month", "", "2026-04-01 00", "2026-04-30 23"),
        ("en", "a tree, Christmas 2023", "a tree, Christmas", "2023-01-01 00", "2023-12-31 23"),
        ("en", "I left it here tuesday", "I left it here", "2026-05-12 00", None),
        ("es", "un perro ayer por la tarde", "un perro", "2026-05-12 12", "2026-05-12 18"),
        ("fr", "un chien l'an dernier", "un chien", "2025-01-01 00", "2025-12-31 23"),
        ("de", "ein Hund heute Morgen", "ein Hund", "2026-05-13 04", "2026-05-13 12"),
        ("zh", "2019年7月拍的狗", "狗", "2019-07-01 00", "2019-07-31 23"),
    ],
)
def test_a_time_is_cut_and_becomes_a_period(language, text, rest, start, end):
    told = find_time(text, language, NOW)
    assert told.rest == rest and told.words in text
    assert [limit and f"{limit:%Y-%m-%d %H}" for limit in told.period] == [start, end]


@pytest.mark.parametrize(
    "text",
    [
        "she may be tall",
        "this may be a hat",
        "number 2 may be her",
        "a protest march",
        "a second bag",
        "a sun hat",
        "a street at night",
        "a park in the summer",
        "this summer dress",
        "in Sunday best",
        "a 2019 calendar",
        "a shirt with 2019 on it",
        "a sign saying open today",
        'a mug with "since 1984"',
        "last week's paper",
        "on 2024-02-30",
        "999 years ago",
    ],
)
def test_words_that_only_look_like_a_time_stay(text):
    assert find_time(text, "en", NOW) == TimeTold(text)


def test_a_word_is_read_in_its_own_language_and_a_denied_time_gives_no_period():
    assert find_time("hier ist ein Hund", "de", NOW).period is None
    for denial, time in [("not", "last week"), ("not the one", "from 2019")]:
        told = find_time(f"a dog, {denial} {time}", "en", NOW)
        assert told == TimeTold("a dog", denied=read_period(time, NOW))


def test_a_whole_text_needs_no_preposition():
    assert read_period("July", NOW).start == datetime(2025, 7, 1)
    assert read_period("2019", NOW).end == datetime(2019, 12, 31, 23, 59, 59)
    assert read_period("a dog in 2019", NOW) is None
