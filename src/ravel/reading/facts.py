"""Facts, and how a new one changes those already known."""

from dataclasses import dataclass, replace

from ravel.reading.bank import KIND, PRESENCE, Bank, Slot
from ravel.reading.lexicon import lexicon_of


@dataclass(frozen=True)
class Fact:
    """`not a red hat` is the noun `hat`, the modifier `red`, and `present` false.

    `thing` is the bank's name for what the noun speaks of, or None if it has none.
    """

    thing: str | None
    noun: str
    modifiers: tuple[str, ...] = ()
    present: bool = True
    sure: bool = True
    link: str = ""
    article: bool = True

    @property
    def phrase(self) -> str:
        text = " ".join((*self.modifiers, self.noun))
        if not self.article:
            return text
        return f"{'an' if text[0] in 'aeiou' else 'a'} {text}"

    def __str__(self) -> str:
        bare = " ".join((*self.modifiers, self.noun))
        text = (
            self.phrase
            if self.present
            else f"not {self.phrase}"
            if self.modifiers
            else f"no {bare}"
        )
        return text if self.sure else f"maybe {text}"


def listed_fact(bank: Bank, noun: str, *modifiers: str) -> Fact:
    """A fact about one of the bank's own nouns."""
    name, kind = lexicon_of(bank).nouns[noun]
    thing = bank.things[name]
    countable = not thing.uncountable or (kind is not None and bool(thing.link))
    plural = noun.endswith("s") and not noun.endswith("ss")
    return Fact(name, noun, modifiers, link=thing.link, article=countable and not plural)


def settles(fact: Fact, bank: Bank) -> dict[Slot, set[str]]:
    """The slots that a fact speaks of, each with the listed values that it names, if any."""
    if fact.thing is None:
        return {}
    lexicon = lexicon_of(bank)
    slots: dict[Slot, set[str]] = {}
    if bank.things[fact.thing].chance:
        slots[Slot(fact.thing, PRESENCE)] = {"yes"}
    if not _is_generic(fact, bank):
        kind = lexicon.nouns.get(fact.noun, (None, None))[1]
        slots[Slot(fact.thing, KIND)] = {kind} if kind else set()
    for word in fact.modifiers:
        if trait := lexicon.trait_of(word, fact.thing):
            value = lexicon.modifiers[word][trait]
            slots.setdefault(Slot(fact.thing, trait), set()).update([value] if value else [])
    return slots


def absorb(known: list[Fact], new: Fact, bank: Bank, *, corrects: bool = False) -> list[Fact]:
    """Where two facts cannot both hold, the later one stands. The newest comes last."""
    kept = []
    for old in known:
        if not _same_referent(old, new, bank, corrects):
            kept.append(old)
        elif old.present and new.present:
            left = _not_restated(old, new, bank, corrects)
            if _is_generic(new, bank) and not (old.thing != new.thing and _narrows(new, old, bank)):
                new = replace(old, modifiers=new.modifiers, sure=new.sure)
            if old.sure == new.sure or not (left or old.sure):
                new = replace(new, modifiers=_in_order((*left, *new.modifiers), new, bank))
            elif old.noun == new.noun or _is_generic(old, bank):
                kept.append(replace(old, modifiers=left))
                if not new.modifiers and old.noun == new.noun and old.sure:
                    return known
        elif old.present != new.present:
            yes, no = (old, new) if old.present else (new, old)
            if not _contradicts(no, yes, bank, later=no is new and not corrects):
                kept.append(old)
            elif old.present and new.modifiers:
                left = tuple(word for word in old.modifiers if word not in new.modifiers)
                kept.append(replace(old, modifiers=_in_order(left, old, bank)))
        elif (old.noun, old.modifiers) != (new.noun, new.modifiers):
            kept.append(old)
    return [fact for fact in (*kept, new) if _says_something(fact, bank)]


def with_rival_values(new: Fact, known: list[Fact], bank: Bank) -> Fact:
    """`A red top`, and later `a white top` with no word of correction: either could be the slip."""
    lexicon, told = lexicon_of(bank), settles(new, bank)
    for old in known:
        if old.present and old.sure and new.present and new.sure and old.noun == new.noun:
            for slot, values in settles(old, bank).items():
                if values and told.get(slot) and values.isdisjoint(told[slot]):
                    mine = [
                        w for w in old.modifiers if lexicon.trait_of(w, old.thing) == slot.trait
                    ]
                    return replace(new, modifiers=(*mine, "or", *new.modifiers))
    return new


def _is_generic(fact: Fact, bank: Bank) -> bool:
    """Whether the noun leaves the kind open: `top`, `footwear`."""
    return lexicon_of(bank).nouns.get(fact.noun) == (fact.thing, None)


def _says_something(fact: Fact, bank: Bank) -> bool:
    """Everyone has a top."""
    if fact.thing is None or fact.modifiers or not fact.present or bank.things[fact.thing].chance:
        return True
    return not _is_generic(fact, bank) or (fact.thing == bank.subject != fact.noun)


def _group(fact: Fact, bank: Bank) -> str | None:
    return bank.things[fact.thing].group if fact.thing else None


def _narrows(fact: Fact, other: Fact, bank: Bank) -> bool:
    """`backpack` narrows `bag`; as a correction it also takes the place of `handbag`."""
    return _group(fact, bank) is not None and _group(fact, bank) in (
        other.thing,
        _group(other, bank),
    )


def _same_referent(old: Fact, new: Fact, bank: Bank, corrects: bool) -> bool:
    if old.noun == new.noun:
        return True
    if old.thing is None or new.thing is None:
        return False
    if old.thing != new.thing:
        siblings = corrects and old.present and new.present and _narrows(new, old, bank)
        return siblings or old.thing == _group(new, bank) or new.thing == _group(old, bank)
    nouns = lexicon_of(bank).nouns
    if _is_generic(old, bank) or _is_generic(new, bank) or corrects:
        return True
    return not bank.things[old.thing].layers or nouns.get(old.noun, 0) == nouns.get(new.noun, 1)


def _contradicts(no: Fact, yes: Fact, bank: Bank, *, later: bool) -> bool:
    if later and no.thing != yes.thing and no.thing == _group(yes, bank):
        return False  # `a backpack`, then `no bag`: no other bag
    covers = no.noun in (yes.noun, yes.thing, _group(yes, bank))
    return covers and set(no.modifiers) <= set(yes.modifiers)


def _not_restated(old: Fact, new: Fact, bank: Bank, corrects: bool) -> tuple[str, ...]:
    """The old modifiers of traits on which the new fact is silent."""
    lexicon = lexicon_of(bank)
    restated = {lexicon.trait_of(word, new.thing) for word in new.modifiers} - {None}
    if (
        corrects
        and new.modifiers
        and restated.isdisjoint(lexicon.trait_of(word, old.thing) for word in old.modifiers)
    ):
        restated.add(None)  # `mauve`, then `actually green`: it is the unlisted word that goes
    return tuple(
        word
        for word in old.modifiers
        if word not in new.modifiers and lexicon.trait_of(word, old.thing) not in restated
    )


def _in_order(modifiers: tuple[str, ...], fact: Fact, bank: Bank) -> tuple[str, ...]:
    """The thing's own order of traits, so that the order of answers leaves no mark."""
    lexicon = lexicon_of(bank)
    order = bank.things[fact.thing].traits if fact.thing else []
    places: list[tuple[int, str]] = []
    for i, word in enumerate(modifiers):
        trait = lexicon.trait_of(word, fact.thing)
        if word not in ("and", "or"):
            places.append((order.index(trait) if trait in order else -1, word))
        elif 0 < i < len(modifiers) - 1 and trait is None:
            before, after = (lexicon.trait_of(modifiers[j], fact.thing) for j in (i - 1, i + 1))
            if places and before and before == after:
                places.append((places[-1][0], word))
    return tuple(word for _, word in sorted(places, key=lambda place: place[0]))
