"""English replies, cut into phrases that each speak of one thing, with their stance."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ravel.reading.lexicon import Lexicon, normalise


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w'])(?:{'|'.join(patterns)})(?![\w'])")


_ADVERB = r"(?:(?:really|quite|actually|honestly|exactly|entirely|too|so|clearly|even|100%) )*"
_UNKNOWN = _any_of(
    rf"(?:do|did|can|could|would) not {_ADVERB}(?:know|remember|recall|tell|say|be sure"
    r"|make (?:it )?out|catch|look|pay attention|get a (?:\w+ )?look|have (?:any|that|enough|a) "
    r"(?:clue|idea|information|memory|recollection))",
    rf"(?:can|could) not {_ADVERB}see",
    rf"(?:did not|never) {_ADVERB}(?:see|saw|noticed?)(?! (?:an?|any|one|anything)\b)",
    rf"not {_ADVERB}(?:sure|certain|clear|visible|mentioned|specified|described|known|looking"
    r"|paying attention)",
    r"(?:does|did) not (?:mention|specify)",
    r"no (?:idea|clue|memory|recollection|mention|information)",
    r"not a clue|dunno|dunnow|idk|unsure|uncertain|unknown|unclear|forgot(?! (?:an?|my|his|her) )",
    r"forgotten|forget|hard to (?:say|tell|see)|(?:un|not )able to \w+|who knows|beats me",
    r"^ ?skip ?$|too (?:dark|far|blurry|quick|fast)(?: away)? to \w+",
    r"^ ?pass ?$|^ ?n/?a ?$|never mind|(?:escapes|escaped) me|slipped my mind|no way (?:to|of) \w+",
)
_GUESS = re.compile(rf"{_UNKNOWN.pattern}(?= (?:maybe|perhaps|possibly|probably|i think) )")
_HEDGED_NO = _any_of(
    r"do not (?:think|believe)(?: so)?",
    r"not that i (?:can |could )?(?:saw|see|noticed|remember|recall|know(?: of)?)",
    r"did not (?:see|notice)|doubt(?: it)?|unlikely",
)
_HEDGED_YES = _any_of(r"(?:i )?(?:think|believe|guess|suppose) so")
_HEDGE = _any_of(
    r"maybe|perhaps|possibly|probably|likely|might(?: have)?(?: been| be)?",
    r"may(?: have)?(?: been| be)?",
    r"could(?: have)? (?:been|be)|i (?:think|believe|guess|suppose|reckon)|or something|or so",
    r"if i (?:remember|recall)(?: (?:right|rightly|correctly))?|something like|i would say",
)
_CORRECTION = _any_of(
    r"actually|sorry|(?:no )?wait|correction|scratch that|make that|i meant?|i was wrong",
    r"my mistake|oops",
    r"on second thoughts?|come to think of it|instead(?! of)|in fact|after all",
)
_ASIDE = _any_of(
    r"(?:as far as|from what) i (?:can |could )?(?:remember|recall|tell|see|saw|know)",
    r"i (?:do |can |clearly )?(?:remember|recall|saw|noticed|see|am sure)|pretty sure|for sure",
    r"(?:am )?(?:looking|searching) for|find me|show me|let me (?:see|think)|if memory serves",
    r"(?:^|(?<=^a )|(?<=^the ))(?:photo|picture)s? of|(?:some )?(?:kind|sort|type|pair|shade) of",
    r"if any|at all|as well|to be honest|a bit|of (?:any|some) (?:kind|sort)|(?<=^no )way$",
    r"when (?:you|i) (?:last )?saw (?:him|her|them|it)|(?<=never )(?:saw|noticed)",
    r"made (?:of|from)|in my (?:memory|observation)|(?:based on|according to) (?:my|the) \w+",
    r"in colou?r|thank you|same as before|yesterday|today|last (?:night|week)|this morning",
)
_YES = (
    r"yes|yeah|yea|yep|yup|y|aye|sure|correct|right|exactly|indeed|definitely|absolutely|true"
    r"|of course(?! not)"
)
_NO = r"of course not|no|nope|nah|n|negative|false|none|nothing|neither|not really|never|wrong"
_VERDICT = re.compile(
    rf"^ *(?:(?P<yes>{_YES})(?! (?:not|hand|arm|side|leg|shoulder|foot))(?![\w'])"
    rf"|(?P<no>(?:nope|nah)\b|(?:{_NO})(?= *$| (?:s?he|it|they|there|i|the|an?|just|only|not|no"
    r"|his|her|their)\b)))"
)
_ECHO = re.compile(r"^ *(?:s?he|it|they|there) (?:is|was|were|are|did|does|do|has|had) *$")
_PARTS = re.compile(r",|:| - |[()\u2013\u2014]|\b(?:but|though|although|however|while|whereas)\b")

_NEGATIONS = {"no", "not", "without", "never", "neither", "nor", "none", "nothing", "lacks", "sans"}
PREPOSITIONS = {"in", "on", "at", "near", "over", "under", "by", "around", "behind", "across"}
_VERBS = {
    **dict.fromkeys(["wearing", "wears", "wore", "wear", "dressed", "sporting"], "wearing"),
    **dict.fromkeys(["carrying", "carries", "carried", "carry"], "carrying"),
    **dict.fromkeys(["holding", "holds", "held"], "holding"),
    **dict.fromkeys(["with", "has", "had", "have", "having", "featuring", "plus"], "with"),
}
_ARTICLES = {"a", "an", "one", "some", "any"}
_DEFINITE = {"the", "his", "her", "their", "its", "my"}
_BODY = {"hand", "hands", "arm", "shoulder", "shoulders", "back", "front", "side", "face", "wrist"}
_FILLER = set(Path(__file__).with_name("filler.txt").read_text(encoding="utf-8").split())
_EDGES = {"of", "to", "for", "from", "as", "and", "or", "if"}  # kept only between other words


@dataclass
class Phrase:
    terms: list[str] = field(default_factory=list)
    link: str = ""  # the verb or preposition before it
    negated: bool = False
    sure: bool = True
    corrects: bool = False
    article: bool = False
    definite: bool = False
    sentence: int = 0


@dataclass
class Reply:
    verdict: bool | None = None  # a plain yes or no
    sure: bool = True
    bare_no: bool = False  # it starts with `no` and no comma: `no hat`, `no short`
    phrases: list[Phrase] = field(default_factory=list)


def parse_reply(text: str, lexicon: Lexicon) -> Reply:
    """Parts in which the witness says that they do not know are dropped."""
    reply, corrects = Reply(bare_no=text.lower().lstrip().startswith("no ")), False
    for number, sentence in enumerate(re.split(r"[.!?;\n]+", normalise(text))):
        sentence = _GUESS.sub(r"\g<0>,", sentence)
        phrases: list[Phrase] = []
        doubt = unknown = False
        parts = _PARTS.split(sentence)
        for i, part in enumerate(parts):
            if cut := _UNKNOWN.search(part):
                unknown = True
                doubt |= not part[cut.end() :].strip()  # `blue, not sure`
                # `red top not sure about the rest` keeps its start; `the hat I forget` does not.
                part = part[: cut.start()]
                if not lexicon.modifiers.keys() & lexicon.terms(part):
                    continue
            elif unknown and _continues_list(parts[i:]):
                continue
            part, count = _CORRECTION.subn(" ", part)
            corrects |= count > 0
            part, hedged = _without_hedges(part)
            part = part.strip().replace("instead of", "not").replace("rather than", "not")
            part = _ASIDE.sub(" ", part)
            part = " ".join(part.split())
            verdict = None
            if match := _VERDICT.match(part):
                verdict, part = match["yes"] is not None, part[match.end() :]
            carried = bool(phrases) and phrases[-1].negated and _continues_list(parts[i:])
            found = _phrases(part, lexicon, negated=carried)
            if verdict is None and not found:
                denies = bool(_NEGATIONS & set(part.split()))
                verdict = False if denies else True if _ECHO.match(part) else None
            open_yet = reply.verdict is None or corrects  # `no, actually yes`
            if verdict is not None and open_yet and not (reply.phrases or phrases):
                reply.verdict, reply.sure = verdict, not hedged
            doubt |= hedged and not found
            for phrase in found:
                phrase.sure, phrase.corrects, phrase.sentence = not hedged, corrects, number
            phrases += found
        if unknown and not phrases and not reply.phrases:
            reply.verdict = reply.verdict or None  # `no, I don't remember` denies nothing
        if doubt and not (unknown or phrases or reply.phrases) and reply.verdict is None:
            reply.verdict = True  # `maybe`
        reply.sure &= not (doubt and not reply.phrases)
        for phrase in phrases:
            phrase.sure &= not doubt
        reply.phrases += phrases
    return reply


def _without_hedges(part: str) -> tuple[str, bool]:
    hedges = 0
    for pattern, plain in ((_HEDGED_NO, " not "), (_HEDGED_YES, " yes "), (_HEDGE, " ")):
        part, count = pattern.subn(plain, part)
        hedges += count
    return part, hedges > 0


def _continues_list(parts: list[str]) -> bool:
    """Whether these parts end a list that began before them: `no hat, | scarf, or gloves`."""
    for part in parts[:8]:
        pieces = part.split()
        if {"or", "nor"} & set(pieces[:3]):
            return True
        if len(pieces) > 3 or _VERBS.keys() & pieces or {"just", "only", "maybe"} & set(pieces):
            return False
    return False


def _phrases(part: str, lexicon: Lexicon, *, negated: bool = False) -> list[Phrase]:
    terms = ["the" if _is_subjects(term, lexicon) else term for term in lexicon.terms(part)]
    phrases = [Phrase(negated=negated)]

    def begin(**stance: object) -> None:
        """A word that opens a phrase adds to an empty one: `not | wearing | a hat`."""
        if phrases[-1].terms:
            phrases.append(Phrase())
        vars(phrases[-1]).update(stance)

    for i, term in enumerate(terms):
        last, following = phrases[-1], terms[i + 1] if i + 1 < len(terms) else ""
        if term in _NEGATIONS:
            begin(negated=following not in ("only", "just"))
        elif term in ("and", "or"):
            if last.terms and {last.terms[-1], following} <= lexicon.modifiers.keys():
                last.terms.append(term)  # `black and white`
            elif last.terms:
                verb = "" if last.link in PREPOSITIONS else last.link
                begin(negated=last.negated and term == "or", link=verb)
        elif term in _VERBS:
            begin(link=_VERBS[term])
        elif following in _ARTICLES and term.endswith("ing") and term not in lexicon.nouns:
            begin(link=term)  # `riding a horse`
        elif term in PREPOSITIONS:
            inherited = last.negated and bool(last.terms)
            begin(link=term)
            phrases[-1].definite |= inherited  # `no logo on a sleeve` only says where
        elif term in ("just", "only") and last.negated and last.terms:
            begin()
        elif term in _ARTICLES or term in _DEFINITE:
            if lexicon.nouns.keys() & last.terms and last.terms[-1] not in _EDGES:
                begin()
            if not phrases[-1].terms:
                phrases[-1].article |= term in _ARTICLES
                phrases[-1].definite |= term in _DEFINITE
        elif term not in _FILLER and (last.terms or term not in _EDGES):
            if _starts_another(last.terms, terms[i:], lexicon):
                begin()
            phrases[-1].terms.append(term)

    if len(phrases) > 1 and phrases[-1].negated and not phrases[-1].terms:
        phrases[-2].negated |= terms[-1] in _NEGATIONS  # `hat no`
    for phrase in phrases:
        while phrase.terms and phrase.terms[-1] in _EDGES:
            phrase.terms.pop()
    # `no other bag` leaves the first one standing
    phrases = [p for p in phrases if p.terms and not (p.negated and p.terms[0] == "other")]
    return [phrase for phrase in phrases if not _only_says_where(phrase, lexicon)]


def _is_subjects(term: str, lexicon: Lexicon) -> bool:
    """`man's`, in `the man's hair`."""
    thing = lexicon.nouns.get(term.removesuffix("'s"), ("", None))[0]
    return term.endswith("'s") and thing == lexicon.bank.subject


def _starts_another(held: list[str], rest: list[str], lexicon: Lexicon) -> bool:
    """Whether `rest` opens a new phrase with no word to say so: `red top | black shorts`."""
    things = [lexicon.nouns[term][0] for term in held if term in lexicon.nouns]
    if not things:
        return False
    if things[-1] == lexicon.bank.subject and rest[0] not in lexicon.nouns:
        return True  # `a man | juggling`
    for n, term in enumerate(rest[:6]):
        if term in lexicon.nouns:
            return n > 0 or lexicon.nouns[term][0] != things[-1]
        if term not in lexicon.modifiers:
            return False
    return False


def _only_says_where(phrase: Phrase, lexicon: Lexicon) -> bool:
    """`on his head`, `over one shoulder`, `on top`."""
    if all(term in lexicon.places or term in _BODY for term in phrase.terms):
        return True
    if phrase.link not in PREPOSITIONS or len(phrase.terms) > 1 or phrase.article:
        return False
    thing = lexicon.nouns.get(phrase.terms[0], ("", None))[0]
    return thing == lexicon.bank.default and (phrase.definite or phrase.link == "on")


def says_unknown(text: str) -> bool:
    """Whether a reply is empty, or each of its sentences pleads ignorance."""
    sentences = re.split(r"[.!?;\n]+", normalise(text))
    return all(_UNKNOWN.search(sentence) for sentence in sentences if sentence.strip())
