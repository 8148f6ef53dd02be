"""Varying the labelled texts, so that the tagger learns their grammar and not their wording."""

import re
from collections import defaultdict

from examples import Example

from ravel.reading.bank import load_banks
from ravel.reading.languages import load_language
from ravel.reading.lexicon import lexicon_of
from ravel.tagging.labels import LANGUAGES

SWAP, JOIN, BANK_WORDS, TYPO, UNPUNCTUATED = 0.3, 0.25, 0.12, 0.03, 0.12
_JOINTS = (". ", ". ", ". ", ", ", "; ", "\n")


class Augmenter:
    """Makes a new variant of an example at each call."""

    def __init__(self, examples, rng):
        self._rng, self._spans, self._replies = rng, defaultdict(list), defaultdict(list)
        for example in examples:
            for label, words in example.pieces:
                self._spans[_kind(example, label)].append(words)
            if example.question[0] not in "#?":
                self._replies[example.language].append(example)
        self._bank_words = {language: _bank_words(language) for language in LANGUAGES[:-1]}

    def __call__(self, example):
        rng = self._rng
        pieces = [(label, self._swapped(example, label, words)) for label, words in example.pieces]
        if example.question[0] not in "#?" and rng.random() < JOIN:
            other = rng.choice(self._replies[example.language])
            if not any(label in ("Y", "y", "X", "x") for label, _ in other.pieces):
                ended = example.text[-1] in ".!?。"
                pieces += [("", " " if ended else rng.choice(_JOINTS)), *other.pieces]
                example = example._replace(conduct=example.conduct or other.conduct)
        if rng.random() < UNPUNCTUATED:
            pieces = [(label, re.sub("[.,;!'\uff0c。]", "", words)) for label, words in pieces]
        pieces = [(label, re.sub("[a-z]{3,}", self._mistyped, words)) for label, words in pieces]
        return example._replace(pieces=tuple(pieces))

    def bank_examples(self, share):
        """Sample the banks' words as whole replies: a noun tells, and a quality is bare."""
        return [
            Example(language, "-", ((label, word),))
            for language, labelled in self._bank_words.items()
            for label, words in labelled.items()
            for word in words
            if self._rng.random() < share
        ]

    def _swapped(self, example, label, words):
        """Put another span of the same kind in this one's place, now and then."""
        rng = self._rng
        if not label:
            return words
        listed = self._bank_words[example.language].get("t" if label[0] in "tmn" else "T")
        if label[0] in "TtMmNn" and label[1:] in "!" and rng.random() < BANK_WORDS:
            return words if example.question[0] == "#" else rng.choice(listed)
        if example.question[0] != "#" and rng.random() < SWAP:
            return rng.choice(self._spans[_kind(example, label)])
        return words

    def _mistyped(self, match):
        word, rng = match[0], self._rng
        if rng.random() > TYPO:
            return word
        i = rng.randrange(1, len(word) - 1)
        dropped, doubled = word[:i] + word[i + 1 :], word + word[-1]
        return rng.choice([dropped, doubled, word[:i] + word[i + 1] + word[i] + word[i + 2 :]])


def _kind(example, label):
    """Key the spans that can stand in for each other."""
    plain = label.rstrip("!")
    return example.language, {"M": "T", "m": "t", "R": "L", "F": "L"}.get(plain, plain)


def _bank_words(language):
    """List a language's words for the banks' nouns, as `T`, and for their qualities, as `t`."""
    lexicons = [lexicon_of(bank) for bank in load_banks()]
    nouns = {noun for lexicon in lexicons for noun in lexicon.nouns if not _is_place(noun, lexicon)}
    qualities = {word for lexicon in lexicons for word in lexicon.modifiers}
    translations = load_language(language).words
    return {
        label: sorted(
            terms if language == "en" else {w for t in terms for w in translations.get(t, ())}
        )
        for label, terms in (("T", nouns - qualities), ("t", qualities - nouns))
    }


def _is_place(noun, lexicon):
    return lexicon.nouns[noun][0] == "place"
