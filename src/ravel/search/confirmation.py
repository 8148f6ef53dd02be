"""Reading the reply to "Is this the one you are looking for?".

A yes ends the search and a no hides a picture, so in English each needs words that plainly say it.
The tagger, which knows replies about looks, takes `hmm` for a yes and `that's her` for a no.
"""

import re
from typing import NamedTuple

from ravel.search.asking import IS_IT
from ravel.tagging.labels import MARKS, Act, Context
from ravel.tagging.tagger import tag

_IT = r"(?:it|her|him|them|mine|ours|the (?:right |very )?one|the (?:right|same) \w+)"
_SURELY = r"(?: (?:definitely|deffo|def|totally|really|actually|exactly|certainly|100%))?"
_YES = re.compile(
    r"\b(?:y+e+s+|yea+h*|y[eu]p+|yas+|ya|aye|bingo|correct|confirmed|spot on|nailed it|jackpot"
    r"|there (?:it|s?he|they) (?:is|are)|(?:found|got) (?:it|her|him|them)|right one"
    rf"|(?:that|this|it|those|these|they)(?:'?s|'?re| is| are){_SURELY}"
    rf" (?:{_IT}|right|(?:my|our) \w+))\b"
    r"|^(?:y|it is|exactly|definitely|absolutely|perfect|sure is|100%)(?=\W*$|[,.!]| thank)|👍|✅"
)
_ENDS = r"(?=\W*$|[,;.!]| -)"
# A `no` before a thing, as in `she had no hat`, denies only that thing.
_BARE_NO = (
    rf"no+(?:{_ENDS}|(?= (?:its?|thats?|this|not|no|s?hes?|they|i|mine|my|the|sorry|but|too)\b))"
    r"|nope|na+h+|naw"
)
_NO = re.compile(
    rf"\b(?:(?P<bare>{_BARE_NO})|no (?:way|chance|match|luck)|none|neither|negative|wrong|different"
    r"|some(?:one|body) else|keep (?:looking|going|searching)|try (?:again|another)|never seen"
    rf"|next(?! to)|(?:not|isn'?t|ain'?t|aren'?t)(?:{_ENDS}"
    rf"| (?:{_IT}|my|our|this|that|the|even|at all|quite|a match|who|what)))(?!\w)|^n\W*$|👎|❌"
)
_DOUBT = re.compile(
    r"\b(?:maybe|perhaps|probably|possibly|think|guess|believe|reckon|might|could|may|unsure|dunno"
    r"|(?:not|n'?t) (?:\w+ )?(?:sure|certain)|no (?:idea|clue)|(?:can'?t|cannot|hard to) (?:\w+ )?"
    r"(?:tell|say|see)|know|if|whether|yes and no|looks? like|sort of|kind of|kinda|almost)\b|\?"
)
_BUT = re.compile(r"\b(?:but|though|except)\b")
_CLAUSE = re.compile(r"(?:(?! - )[^,;.!])*(?:[,;.!]+| - |$)")
_CHAT = re.compile(r"(?:ok(?:ay)?|hm+|u[mh]+|er+m?|oh|thanks?|thx)\W*")


class Verdict(NamedTuple):
    """Whether the picture is the one (None if that is left open), and the reply's other words."""

    is_it: bool | None
    rest: str


def read_confirmation(text: str) -> Verdict:
    """Read a reply's verdict on the one picture that it was asked about."""
    tagged, plain = tag(text, Context.CLOSED_ANSWER, IS_IT), _folded(text)
    if tagged.of(*MARKS) and re.search(r"\d|first|second|third|fourth|fifth|last", plain):
        return Verdict(None, text)
    if tagged.language != "en" and not (_CHAT.fullmatch(plain) or _YES.match(plain)):
        return _as_tagged(text)
    yes, no = _YES.search(plain), _NO.search(plain)
    if not (said := no or yes):
        return Verdict(None, text if tagged.of(Act.TELL, Act.DENY, Act.SCENE) else "")
    clause = next(one for one in _CLAUSE.finditer(text) if one.end() > said.start())
    after = said.end() if no and no["bare"] else clause.end()
    rest = f"{text[: clause.start()]}{text[after:]}".strip(" ,.;!")
    if no and not yes:
        return Verdict(None if _DOUBT.search(plain, 0, clause.end()) else False, rest)
    if no or _DOUBT.search(plain) or _BUT.search(plain):
        return Verdict(None, rest)
    return Verdict(True, "")


def _folded(text: str) -> str:
    """Put a text in lower case with plain apostrophes, and keep each character in its place."""
    return "".join(character.lower()[0] for character in text).replace("\u2019", "'")


def _as_tagged(text: str) -> Verdict:
    tagged = tag(text, Context.CLOSED_ANSWER, IS_IT)
    if tagged.of(*MARKS) or not (said := tagged.of(Act.YES, Act.NO)):
        return Verdict(None, text)
    rest = text[said[0].end :].lstrip(" ,.;!")
    if said[0].hedged or "?" in text or (said[0].act is Act.YES and tagged.of(Act.DENY)):
        return Verdict(None, rest)
    return Verdict(True, "") if said[0].act is Act.YES else Verdict(False, rest)
