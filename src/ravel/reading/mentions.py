"""What a phrase is about: the bank's things that it names, each with its modifiers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ravel.reading.bank import KIND, PRESENCE, Bank, Slot
from ravel.reading.lexicon import (
    ARTICLE,
    CONJUNCTION,
    PREPOSITION,
    UNLISTED,
    Lexicon,
    Term,
    lexicon_of,
)

DENIAL = "no "  # opens a phrase in a bank's `implies` that denies its thing


@dataclass(frozen=True)
class Mention:
    """A thing in a phrase, in the bank's terms. `thing` is None if the bank does not list it.

    `noun` is empty for a thing that is named in unlisted words. `terms` say where it is written.
    """

    thing: str | None
    noun: str = ""
    modifiers: tuple[str, ...] = ()
    terms: tuple[Term, ...] = ()


def find_mentions(text: str, lexicon: Lexicon) -> tuple[Mention, ...]:
    """List the things in a phrase. The first is the one that the phrase speaks of."""
    terms, subject = lexicon.terms(text), lexicon.bank.subject
    mentions: list[Mention] = []
    for group in _groups(terms, lexicon):
        mention, is_tail = _mention(group, lexicon), group[0].name == PREPOSITION
        if not mentions:
            mentions.append(mention)
        elif not mention.thing:
            mentions[-1:] = _with_tail(mentions[-1], mention, lexicon)
        elif group[0].name not in (PREPOSITION, CONJUNCTION) and (last := mentions[-1]).thing:
            # In `a grey v-neck wool top`, grey is the top's.
            spare = [word for word in last.modifiers if not lexicon.suits(word, last.thing)]
            mentions.append(replace(mention, modifiers=(*spare, *mention.modifiers)))
        elif not (is_tail and mention.thing == subject):  # `a t-shirt with a man on it`
            mentions.append(mention)
    if mentions and mentions[0].thing in (None, subject):
        mentions += _of_parts(mentions[0], lexicon)
    implied = [
        replace(mention, terms=(term,))
        for term in terms
        if not (phrase := lexicon.bank.implies.get(term.name, DENIAL)).startswith(DENIAL)
        for mention in find_mentions(phrase, lexicon_of(lexicon.bank))
    ]
    if implied and not mentions[0].thing and all(term.name != UNLISTED for term in terms):
        return tuple(implied)  # `bearded`
    return (*mentions, *implied) or (Mention(None),)


def _groups(terms: Sequence[Term], lexicon: Lexicon) -> Iterator[list[Term]]:
    """Split a phrase before each preposition, and between two nouns that are not one compound."""
    nouns = [i for i, term in enumerate(terms) if term.name in lexicon.nouns]
    start = 0
    for i, term in enumerate(terms):
        names = {earlier.name for earlier in terms[start:i]}
        if term.name == PREPOSITION:  # but `black for the jacket` is one group
            splits = bool(names - lexicon.modifiers.keys() - {ARTICLE, CONJUNCTION, PREPOSITION})
        elif i - 1 in nouns and i not in nouns and (later := [n for n in nouns if n > i]):
            between = {other.name for other in terms[i : later[0]]}
            splits = between.isdisjoint((PREPOSITION, CONJUNCTION))
            splits |= term.name == CONJUNCTION
        else:
            splits = term.name == CONJUNCTION and start <= max([-1, *nouns[:1]]) < i <= nouns[-1]
        if splits:
            yield list(terms[start:i])
            start = i
    if terms:
        yield list(terms[start:])


def _mention(group: list[Term], lexicon: Lexicon) -> Mention:
    noun = next((term.name for term in reversed(group) if term.name in lexicon.nouns), "")
    modifiers = [t.name for t in group if t.name in lexicon.modifiers and t.name != noun]
    return Mention(lexicon.nouns[noun][0] if noun else None, noun, (*modifiers,), (*group,))


def _with_tail(head: Mention, tail: Mention, lexicon: Lexicon) -> list[Mention]:
    """Attach a tail with no listed noun. In `a navy top with white dots`, white is the dots'."""
    bank = lexicon.bank
    if head.thing in (None, bank.subject) and bank.subject != bank.default:  # `a lad in red`
        worn = tail.modifiers and all(t.name != UNLISTED for t in tail.terms)
        return [head, replace(tail, thing=bank.default, noun=bank.default)] if worn else [head]
    stated = {lexicon.trait_of(word, head.thing) for word in head.modifiers}
    last = tail.terms[-1]
    if last.name in tail.modifiers and lexicon.trait_of(last.name, head.thing) not in stated:
        head = replace(head, modifiers=(*head.modifiers, last.name), terms=(*head.terms, last))
    return [head]


def _of_parts(head: Mention, lexicon: Lexicon) -> Iterator[Mention]:
    """Give a part the modifiers that suit it alone: `a blonde woman` speaks of hair.

    So too its kinds, as in `a bald man` and `a v-neck top`.
    """
    bank = lexicon.bank
    for term in head.terms:
        name, kind = lexicon.nouns.get(term.name, (None, None))
        if name and kind and name != head.thing and bank.things[name].link == "with":
            yield Mention(name, term.name, (), (term,))
        suited = [name for name in bank.things if lexicon.suits(term.name, name)]
        part, *others = suited or [bank.default]
        if not (others or part in (bank.default, head.thing) or bank.things[part].chance):
            yield Mention(part, part, (term.name,), (term,))


def slots_of(mention: Mention, bank: Bank) -> dict[Slot, set[str]]:
    """Return the slots that a mention speaks of, each with the listed values that it names."""
    if mention.thing is None:
        return {}
    lexicon = lexicon_of(bank)
    slots: dict[Slot, set[str]] = {}
    if bank.things[mention.thing].chance:
        slots[Slot(mention.thing, PRESENCE)] = {"yes"}
    if not is_generic(mention, bank):
        kind = kind_of(mention, bank)
        slots[Slot(mention.thing, KIND)] = {kind} if kind else set()
    for word in mention.modifiers:
        if lexicon.suits(word, mention.thing) and (trait := lexicon.trait_of(word, mention.thing)):
            value = lexicon.modifiers[word][trait]
            slots.setdefault(Slot(mention.thing, trait), set()).update([value] if value else [])
    return slots


def kind_of(mention: Mention, bank: Bank) -> str | None:
    return lexicon_of(bank).nouns.get(mention.noun, (None, None))[1]


def is_generic(mention: Mention, bank: Bank) -> bool:
    """Tell whether the noun leaves the kind open, as `top` and `footwear` do."""
    return lexicon_of(bank).nouns.get(mention.noun) == (mention.thing, None)


def may_be_same(one: Mention, other: Mention, bank: Bank) -> bool:
    """Tell whether two mentions can be of one thing: `a bag` and `a backpack`, not two layers."""
    if one.thing is None or other.thing is None:
        return False
    if one.thing != other.thing:
        return one.thing == bank.things[other.thing].group or (
            other.thing == bank.things[one.thing].group
        )
    generic = is_generic(one, bank) or is_generic(other, bank)
    return generic or kind_of(one, bank) == kind_of(other, bank)


def is_among(mention: Mention, told: Sequence[Mention], bank: Bank) -> bool:
    """Tell whether one of the mentions that were `told` says all that this one does."""
    return any(
        mention.noun in (other.noun, other.thing, other.thing and bank.things[other.thing].group)
        and {*mention.modifiers} <= {*other.modifiers}
        for other in told
    )


def covered_by(mention: Mention, bank: Bank) -> list[str]:
    """List the other things whose place a mention takes, as a dress does a top's."""
    covers = bank.things[mention.thing].covers if mention.thing else {}
    return covers.get(mention.noun, covers.get(kind_of(mention, bank) or "", []))
