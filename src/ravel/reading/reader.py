"""Reading a whole dialogue, one turn after another."""

from dataclasses import replace
from functools import lru_cache

from ravel.dialogue import Dialogue, Retraction
from ravel.reading import corrections
from ravel.reading.bank import KIND, PRESENCE, Bank, Slot
from ravel.reading.dialogue_state import Ambiguity, Reading
from ravel.reading.facts import Fact, listed_fact, read_phrase
from ravel.reading.lexicon import keys, lexicon_of
from ravel.reading.mentions import covered_by, may_be_same
from ravel.reading.nouns import with_subject
from ravel.reading.phrases import phrases_in, with_plain_denials
from ravel.reading.questions import (
    Asked,
    context_of,
    easier_question,
    edit_question,
    optional_things,
    read_question,
    spell_out_choice,
)
from ravel.reading.reply import ReplyReader, subject_question
from ravel.reading.topic_questions import parse_topic_question
from ravel.reading.topic_replies import read_topic_reply, without_corrected_answers
from ravel.reading.yes_no import verdict_facts
from ravel.tagging.labels import MARKS, PHRASES, Act, Context
from ravel.tagging.tagger import tag


@lru_cache(maxsize=4096)
def read_dialogue(dialogue: Dialogue, bank: Bank) -> Reading:
    reading = _read_description(dialogue.description, bank)
    for done, turn in enumerate((*dialogue.turns, None)):
        edited = None
        for retraction in (Retraction(*each) for each in dialogue.retracted if each[0] == done):
            reading, fact = _retract(reading, retraction)
            edited = fact if turn and turn.question == edit_question(retraction.fact) else edited
        if turn and edited:
            reading = _read_edit(reading, edited, turn.answer)
        elif turn and not turn.invalid:
            reading = _read_turn(reading, turn.question, turn.answer)
    return reading


def says_unknown(text: str) -> bool:
    """Tell whether a reply is empty, or says only that the witness does not know."""
    acts = {span.act for span in tag(text).spans}
    return acts == {Act.UNKNOWN} or not keys(text)


@lru_cache(maxsize=4096)
def _read_description(description: str, bank: Bank) -> Reading:
    tagged = with_plain_denials(description, tag(description, Context.DESCRIPTION), bank)
    reader = ReplyReader([], subject_question(bank), bank)
    implied = {bank.pronouns[word] for word in keys(description) if word in bank.pronouns}
    reader.read(phrases_in(description, tagged, bank, keep=True))
    if len(implied) == 1 and all(fact.thing != bank.subject for fact in reader.facts):
        reader.facts.insert(0, listed_fact(bank, implied.pop()))
    facts = with_subject(reader.facts, description, bank) if bank.topics else reader.facts
    return Reading(bank, tuple(facts), unread=tagged.language == "other")


@lru_cache(maxsize=16384)
def _read_turn(before: Reading, question: str, answer: str) -> Reading:
    bank = before.bank
    if before.ambiguity and question == before.follow_up:
        return _read_choice(before, before.ambiguity, answer)
    before = without_corrected_answers(before, question, answer)
    if bank.topics and (parsed := parse_topic_question(question)):
        return read_topic_reply(before, parsed, answer)
    answer = spell_out_choice(question, answer)
    tagged, asked = tag(answer, context_of(question), question), read_question(question, bank)
    tagged = tagged if asked.closed else with_plain_denials(answer, tagged, bank)
    verdicts = [] if tagged.of(*MARKS) else tagged.of(Act.YES, Act.NO)
    # Words beside a candidate's number answer no question, and those after a no are not about the
    # thing that was denied.
    denied = verdicts and verdicts[0].act is Act.NO and optional_things(asked, bank)
    reader = ReplyReader(before.facts, Asked() if denied or tagged.of(*MARKS) else asked, bank)
    reader.read(phrases_in(answer, tagged, bank))
    if verdicts and (asked.closed or not reader.corrected):
        # To an open question, the `yeah` of `yeah, it has a hood` only starts the sentence.
        goes_on = _answers(reader.added, asked, bank) or bool(reader.added and not asked.closed)
        for fact in verdict_facts(verdicts[0], question, asked, bank, goes_on=goes_on):
            reader.add(fact)
    after = Reading(bank, tuple(reader.facts), before.spent, None, reader.ambiguity)
    after = replace(after, unread=tagged.language == "other", spent_topics=before.spent_topics)

    answered = verdicts and (asked.closed or not reader.corrected)
    closed = answered or tagged.of(Act.UNKNOWN) or not answer.strip()
    if tagged.of(Act.EXPLAIN) and asked.slots:
        slot = next((Slot(thing) for thing in optional_things(asked, bank)), asked.slots[0])
        if (easier := easier_question(slot, bank)) != question:
            return replace(after, pending=easier)
    elif not (closed or _answers(reader.added, asked, bank, corrected=reader.corrected)):
        # An aside leaves the question open once; a correction or a mark, as often as it comes.
        stays = (
            reader.corrected or tagged.of(*MARKS) or (asked.slots and before.pending != question)
        )
        return _with_pending(after, question if stays else None)
    # `shorts` leaves their colour to ask for; `no idea` and `a backpack` leave nothing.
    open_yet = len(asked.slots) > 1 and any(fact.thing in asked.things for fact in reader.added)
    spent = {slot for slot in asked.slots if slot.trait == PRESENCE or not open_yet}
    return replace(after, spent=before.spent | spent)


def _answers(added: list[Fact], asked: Asked, bank: Bank, *, corrected: bool = False) -> bool:
    """Tell whether a reply's facts speak of what was asked, or might."""
    wanted = {*asked.things, *(bank.things[thing].group for thing in asked.things)} - {None}
    mentions = [mention for fact in added for mention in fact.mentions]
    things = {name for m in mentions for name in (m.thing, *covered_by(m, bank))}
    things |= {bank.things[thing].group for thing in things if thing} - {None}
    return not wanted.isdisjoint(things) or (None in things and not corrected)


def _with_pending(reading: Reading, question: str | None) -> Reading:
    """Keep a question open, unless the facts now answer it."""
    return replace(reading, pending=question if reading.can_ask(question or "") else None)


def _read_choice(before: Reading, ambiguity: Ambiguity, answer: str) -> Reading:
    """Read the reply to `Which was black?`. One that names no choice is read as any other."""
    bank, words = before.bank, ambiguity.words
    named = read_phrase(answer.lower(), lexicon_of(bank, tag(answer).language)).head
    chosen = [
        option
        for option, choice in zip(ambiguity.options, ambiguity.choices(bank), strict=True)
        if keys(choice)[-1] in keys(answer) or may_be_same(option.mention, named, bank)
    ]
    if not chosen or tag(answer).of(Act.DENY):
        after = _read_turn(replace(before, ambiguity=None), "", answer)
        return _with_pending(after, before.pending)
    facts = [fact for fact in before.facts if fact.text != words.text]
    for option in chosen:
        facts = corrections.correct(facts, option, words, bank, bare=True)
    return replace(before, facts=tuple(facts), ambiguity=None)


def _retract(reading: Reading, retraction: Retraction) -> tuple[Reading, Fact | None]:
    """Take a fact back. Returns what is left, and that fact."""
    if retraction.by_meaning:
        left = corrections.retract_by_meaning(reading.facts, retraction.fact, reading.bank)
    else:
        left = [fact for fact in reading.facts if str(fact) != retraction.fact]
    gone = next((fact for fact in reversed(reading.facts) if fact not in left), None)
    return replace(reading, facts=tuple(left), ambiguity=None), gone


def _read_edit(before: Reading, edited: Fact, text: str) -> Reading:
    """Read what was typed over a fact: `black` over `a red jacket` is a black jacket."""
    bank, tagged = before.bank, tag(text)
    asked = Asked((Slot(edited.thing, KIND),) if edited.thing else ())
    reader = ReplyReader(before.facts, asked, bank, edited)
    if (verdicts := tagged.of(Act.YES, Act.NO)) and not tagged.of(*PHRASES):
        reader.add(replace(edited, present=verdicts[0].act is Act.YES, sure=not verdicts[0].hedged))
    elif not says_unknown(text):
        phrases = phrases_in(text, tagged, bank, keep=True)
        if amended := _amended(edited, [fact for _, fact in phrases], bank):
            reader.add(amended)
        else:
            reader.read([(replace(span, corrects=False), fact) for span, fact in phrases])
    return replace(before, facts=tuple(reader.facts), unread=tagged.language == "other")


def _amended(edited: Fact, typed: list[Fact], bank: Bank) -> Fact | None:
    """Put a lone quality or a lone noun in place of a fact's own, if that is what was typed."""
    if len(typed) != 1 or not (edited.present and (new := typed[0]).present and new.listed):
        return None
    bare = not new.head.noun
    if not (bare or (len(new.head.terms) == 1 and new.thing)):
        return None
    options = corrections.targets([edited], new, bank, bare=bare)
    facts = corrections.correct([edited], options[0], new, bank, bare=bare) if options else []
    return next((fact for fact in facts if fact.text != edited.text), None)
