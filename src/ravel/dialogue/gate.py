"""The paper's validity gate (appendix B), matching whole words."""

import re
from collections.abc import Iterable

MIN_WORDS = 5
REPEAT_JACCARD = 0.70

_SELECTION = re.compile(
    r"\b(similar persons|which (candidate|image)s?|candidate images?|potential match(es)?"
    r"|top[- ]ranked|narrow down|(first|second|third|fourth) image|image ?#?[1-4])\b"
)
_SELF_FILLING = re.compile(r"\b(conversation|answer):")
_MEMORY_DUMP = re.compile(
    r"\b(everything you remember|all details|(full|complete) description"
    r"|as much detail as possible|tell me everything"
    r"|describe (the|this|that) (person|man|woman|individual) completely"
    r"|completely describe (the|this|that) (person|man|woman|individual))\b"
)
_BROAD = re.compile(
    r"\b(any (additional|other) details|more (specific )?details|additional information"
    r"|anything else|(distinguishing|distinctive) features?)\b"
)
_PERSON = r"(the|this|that) (person|man|woman|individual|pedestrian|subject|suspect|target)"
_WHOLE_PERSON = re.compile(
    rf"\b(describe|description of|(tell( me| us)?|say|remember|recall)( \w+)? about|appearance of)"
    rf" ({_PERSON}|him|them|her(?=\W*$| in | to | for ))(?![\w'\u2019])"
    rf"|\b(overall|general|physical|whole|entire) (appearance|look|description|impression)\b"
    rf"|\b({_PERSON}['\u2019]s|his|her|their) (appearance|looks)\b"
    rf"|\b(what|how) (does|did|do) ({_PERSON}|he|she|they) look( like)?( overall| in general)?\?"
)
_ALWAYS_BROAD = re.compile(
    r"\b(distinguishing|distinctive) features? (and|or|and/or) (characteristic|trait)s?\b"
)
_LOCAL_TARGET = re.compile(
    r"\b(bag|backpack|handbag|purse|luggage|suitcase|umbrella"
    r"|footwear|shoe|sneaker|boot|sandal|sock"
    r"|clothing|clothes|top|shirt|jacket|coat|sweater|hoodie|dress|skirt|pants|trousers|jeans"
    r"|shorts|sleeve|collar|hood|pocket|zipper|button|belt|scarf|glove"
    r"|hat|cap|hair|hairstyle|glasses|sunglasses|mask|watch|jewell?e?ry|accessory|accessories"
    r"|carrying|holding|(upper|lower)[- ]body|pattern|logo|colou?r"
    r"|environment|setting|background)(e?s)?\b"
)


def jaccard(first: str, second: str) -> float:
    """Measure the overlap of two questions' sets of words longer than two characters."""
    a, b = (
        {word.strip(".,?!:;") for word in text.lower().split() if len(word) > 2}
        for text in (first, second)
    )
    return len(a & b) / len(a | b) if a | b else 0.0


def why_invalid(question: str, earlier: Iterable[str] = ()) -> str | None:
    """Name the first rule that `question` breaks, or None if it is in the valid set V of Eq. 9."""
    words = question.lower().split()
    text = " ".join(words)
    if not words:
        return "empty"
    if len(words) < MIN_WORDS:
        return "too short"
    if "?" not in text:
        return "not a question"
    if re.match(r"\[?candidate person\b", text):
        return "candidate reference"
    if _SELECTION.search(text):
        return "selection"
    if _SELF_FILLING.search(text):
        return "self-filling"
    if _MEMORY_DUMP.search(text):
        return "memory dump"
    is_broad = _BROAD.search(text) or _WHOLE_PERSON.search(text)
    if _ALWAYS_BROAD.search(text) or (is_broad and not _LOCAL_TARGET.search(text)):
        return "broad"
    if any(jaccard(text, other) >= REPEAT_JACCARD for other in earlier):
        return "repeat"
    return None
