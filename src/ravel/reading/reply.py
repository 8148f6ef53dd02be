"""Reading one reply: each tagged span becomes a fact, in the light of the question."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ravel.reading import corrections
from ravel.reading.bank import KIND, PRESENCE, Bank, Slot
from ravel.reading.corrections import Target
from ravel.reading.dialogue_state import Ambiguity
from ravel.reading.facts import (
    Fact,
    completed,
    has_pronoun,
    listed_fact,
    name_of,
    read_phrase,
    says_all_of,
)
from ravel.reading.lexicon import keys, lexicon_of
from ravel.reading.mentions import DENIAL, Mention, is_among, may_be_same
from ravel.reading.phrases import Phrase
from ravel.reading.questions import Asked, optional_things
from ravel.tagging.labels import Act
from ravel.tagging.tagger import Span

_SIMILE_WORDS = 5
_PLACE = "place"  # the thing that a scene tells of, in a bank that has it


class ReplyReader:
    """Reads the phrases of one reply into the `facts` that were known before it.

    `added` are the reply's own facts. `about` is what a bare answer describes, if not the thing
    that was asked about.
    """

    def __init__(
        self,
        known: Sequence[Fact],
        asked: Asked,
        bank: Bank,
        about: Fact | None = None,
    ) -> None:
        self.facts, self.added = list(known), list[Fact]()
        self.corrected = False
        self.ambiguity: Ambiguity | None = None
        self._asked, self._bank, self._lexicon = asked, bank, lexicon_of(bank)
        self._nearest, self._turn = about, 1 + max((fact.turn for fact in known), default=0)

    def read(self, phrases: list[Phrase]) -> None:
        if not self._asked.supposes:
            phrases = self._without_corrections(phrases)
        for span, fact in phrases:
            if span.act is Act.SAME_AS:
                fact = self._borrowed(fact)
            elif span.act is Act.SCENE:
                fact = self._as_scene(fact)
            elif _is_bare(span, fact):
                fact = self._completed(fact)
            elif not (fact.thing or self.added or self._asked.closed) and fact.present:
                fact = self._as_answer(fact)
            self.add(fact)
            self._add_implied_denials(fact)
            if not fact.scene and (fact.present or fact.head.modifiers):
                self._nearest = fact

    def add(self, fact: Fact) -> None:
        """Add a fact that was not said before. Within a reply, `a hat` yields to `a red hat`."""
        if _says_nothing(fact, self._bank):
            return
        fact = replace(fact, turn=self._turn)
        for old in [old for old in self.added if says_all_of(fact, old, self._bank)]:
            self.added.remove(old)
            self.facts = [other for other in self.facts if other is not old]
        if not any(says_all_of(old, fact, self._bank) for old in self.added):
            self.added.append(fact)
            self.facts += [fact] * (str(fact) not in map(str, self.facts))

    def _as_answer(self, fact: Fact) -> Fact:
        """Take unlisted words that open a reply for what was asked: `a poncho`, `a canary`."""
        things = [slot.thing for slot in self._asked.slots if slot.trait == KIND]
        if things := things or optional_things(self._asked, self._bank):
            head = replace(fact.head, thing=things[0])
            return replace(fact, mentions=(head, *fact.mentions[1:]))
        is_short = len(keys(fact.text)) <= _SIMILE_WORDS
        return self._completed(fact) if self._asked.slots and is_short else fact

    def _completed(self, bare: Fact) -> Fact:
        about = self._referent(bare.head.modifiers)
        words, traits = bare.text, {slot.trait.split()[-1] for slot in self._asked.slots}
        if (
            traits in ({"colour"}, {"pattern"})
            and not bare.head.modifiers
            and bare.language == "en"
        ):
            words += "" if re.search("colou?r|pattern", words) else f" {min(traits)}"  # a simile
        fact = completed(words, about, lexicon_of(self._bank, bare.language)) if about else bare
        return replace(fact, present=bare.present, sure=bare.sure)

    def _referent(self, modifiers: Sequence[str]) -> Fact | None:
        """Find what a bare quality describes: the phrase before it, or the thing asked about."""
        bank, things, nearest = self._bank, self._asked.things, self._nearest

        def suits(thing: str | None) -> bool:
            return thing is None or any(self._lexicon.suits(word, thing) for word in modifiers)

        if nearest and nearest.thing == bank.subject != bank.default:  # `a man, tall`
            nearest, things = None, things if modifiers else []
        groups = [bank.things[thing].group for thing in things] if len(things) > 1 else []
        asked = [t for t in (*filter(None, groups), *things) if t != bank.subject or suits(t)]
        near = [*filter(None, [nearest]), *map(self._as_told, asked)]
        always = [name for name in (bank.default, *bank.things) if not bank.things[name].chance]
        others = [name for name in always if suits(name) or name == bank.default == bank.subject]
        suited = (fact for fact in near if not modifiers or suits(fact.thing))
        return next(suited, None) or next(iter([*near, *map(self._as_told, others[:1])]), None)

    def _as_told(self, thing: str) -> Fact:
        """Name a thing as the witness did, or as the bank does if they named none or several."""
        told = [f for f in self.facts if f.present and not f.scene and f.thing == thing]
        nouns = {fact.head.noun for fact in told} - {thing}
        if len(nouns) == 1 or (nouns and thing == self._bank.subject):
            return next(fact for fact in told if fact.head.noun in nouns)
        return listed_fact(self._bank, thing)

    def _borrowed(self, source: Fact) -> Fact:
        """Read `the same colour as the dress` as the colour that the dress was said to have."""
        traits = {slot.trait for slot in self._asked.slots} - {KIND, PRESENCE} or {"colour"}
        words = [
            word
            for fact, mention in corrections.targets(self.facts, source, self._bank, bare=False)
            for word in mention.modifiers
            if not traits.isdisjoint(self._lexicon.modifiers[word])
        ]
        if words := [*dict.fromkeys(words)]:
            return self._completed(read_phrase(" ".join(words), lexicon_of(self._bank)))
        about = self._referent(())
        text = f"{name_of(about, self._bank)} matching {source.text}" if about else source.text
        return replace(source, text=text, mentions=about.mentions[:1] if about else source.mentions)

    def _as_scene(self, fact: Fact) -> Fact:
        places = [mention for mention in fact.mentions if mention.thing == _PLACE]
        unlisted = Mention(_PLACE if _PLACE in self._bank.things else None)
        return replace(fact, mentions=(*places,) or (unlisted,), scene=True)

    def _add_implied_denials(self, fact: Fact) -> None:
        for term in lexicon_of(self._bank, fact.language).terms(fact.text) if fact.present else ():
            if (implied := self._bank.implies.get(term.name, "")).startswith(DENIAL):
                denied = read_phrase(implied.removeprefix(DENIAL), lexicon_of(self._bank))
                self.add(replace(denied, present=False, sure=fact.sure))

    def _without_corrections(self, phrases: list[Phrase]) -> list[Phrase]:
        """Apply the reply's corrections, and return the phrases that are still to be added.

        To deny what was told and give another value, as in `not red, black`, is a correction too.
        """
        bank, left = self._bank, list(phrases)
        for i, (span, new) in enumerate(phrases):
            if span.act is not Act.TELL:
                continue
            bare, beside = (
                _is_bare(span, new),
                [*phrases[max(i - 1, 0) : i], *phrases[i + 1 : i + 2]],
            )
            options = corrections.targets(self.facts, new, bank, bare=bare)
            corrects = span.corrects
            for denied in (phrase for phrase in beside if not phrase[1].present and phrase in left):
                wrong = self._denied_by(*denied)
                if meant := [option for option in options if option in wrong]:
                    options, corrects = meant, True
                    left.remove(denied)
                    if not bare and new.head.noun and denied[1].head.noun:
                        options = self._renamed(options, new, denied[1])
            restated = [
                target
                for other, fact in phrases
                if fact.present and not other.corrects and fact is not new and fact.head.modifiers
                for target in self._denied_by(other, fact)
            ]
            options = [option for option in options if option not in restated]
            if corrects and self._correct(new, options, bare):
                left.remove((span, new))
        for span, denial in left:
            if span.corrects and not denial.present and (wrong := self._denied_by(span, denial)):
                self.facts = corrections.withdraw(self.facts, wrong, denial, bank)
                self.corrected, self._nearest = True, wrong[-1].fact
        return left

    def _renamed(self, options: list[Target], new: Fact, denial: Fact) -> list[Target]:
        """Replace a denied noun, as in `slippers, not sandals`, and find the targets anew."""
        wrong = [option for option in options if option.mention.noun == denial.head.noun]
        if not wrong or new.head.noun == denial.head.noun:
            return options
        self.facts = corrections.rename(self.facts, wrong, new, self._bank)
        return corrections.targets(self.facts, new, self._bank, bare=False)

    def _denied_by(self, span: Span, denial: Fact) -> list[Target]:
        return corrections.denied_by(self.facts, denial, self._bank, bare=_is_bare(span, denial))

    def _correct(self, new: Fact, options: list[Target], bare: bool) -> bool:
        """Correct what the latest reply among `options` told. Returns whether that says it all."""
        bank = self._bank
        if not bare:
            kept = corrections.without_denials_of(self.facts, new, bank)
            self.corrected |= len(kept) < len(self.facts)
            self.facts = kept
        options = [o for o in options if o.mention.thing in self._asked.things] or options
        if not options:
            return False
        self.corrected, latest = True, max(option.fact.turn for option in options)
        names = {name_of(o.fact, bank, o.mention): o for o in options if o.fact.turn == latest}
        *others, target = names.values()
        if bare and any(not may_be_same(o.mention, target.mention, bank) for o in others):
            self.ambiguity = Ambiguity(new, (*others, target))
            self.add(replace(new, sure=False))
            return True
        self.facts = corrections.correct(self.facts, target, new, bank, bare=bare)
        if bare and any(term.name in bank.implies for term in target.mention.terms):
            self.add(completed(new.text, listed_fact(bank, target.mention.noun), self._lexicon))
        told = [m for fact in self.facts if fact.present for m in fact.mentions]
        return bare or (new.listed and all(is_among(m, told, bank) for m in new.mentions))


def _says_nothing(fact: Fact, bank: Bank) -> bool:
    """Tell whether a fact only names what is always there: `a person`, `a top`."""
    head, *others = fact.mentions
    is_plain = fact.listed and fact.present and not (others or head.modifiers)
    return is_plain and head.noun == head.thing and not bank.things[head.noun].chance


def _is_bare(span: Span, fact: Fact) -> bool:
    """Tell whether a phrase needs to be given its thing. A listed noun overrules the tagger."""
    only_qualities = fact.listed and bool(fact.head.modifiers)
    return not fact.head.noun and (span.bare or only_qualities or has_pronoun(fact))


def subject_question(bank: Bank) -> Asked:
    """Return what a first description answers: in a bank of things, what kind of thing it was."""
    return Asked((Slot(bank.subject, KIND),) if bank.subject == bank.default else ())
