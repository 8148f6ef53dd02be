"""Answers that a person can give with one tap."""

from ravel.dialogue import Candidates
from ravel.questioners.topics import likeliest, probabilities
from ravel.ranking.grounding import Grounding
from ravel.reading.bank import KIND, PRESENCE, Bank
from ravel.reading.facts import listed_fact
from ravel.reading.questions import read_question
from ravel.reading.topic_questions import TopicQuestion, parse_topic_question
from ravel.reading.vocabulary import load_vocabulary

_MOST = 12
_MOST_OPTIONS = 7
_SHARPNESS = 50.0


def suggest(question: str, bank: Bank, grounding: Grounding, candidates: Candidates) -> list[str]:
    """The bank's values for what is asked, those most likely among the `candidates` first."""
    if bank.topics and (parsed := parse_topic_question(question)):
        return _options(parsed, grounding, candidates)
    asked, answers = read_question(question, bank), grounding.answers(bank)
    slots = [slot for slot in asked.slots if slot in answers.values]
    things = [slot.thing for slot in slots if slot.trait == PRESENCE]
    if len(things) > 1:
        return [*(listed_fact(bank, thing).text for thing in things), "none"][-_MOST:]
    if asked.closed and (things or not asked.listed):
        return ["yes", "no"]
    if things:
        return [listed_fact(bank, things[0]).text, "none"]
    suggested, pictures = [], grounding.pictures_of(candidates)
    for slot in slots[:2]:
        shares = answers.probabilities({slot: _SHARPNESS}, pictures)[slot].sum(axis=1)
        for i in (-shares).argsort(kind="stable")[: _MOST // len(slots[:2])]:
            value = answers.values[slot][i]
            suggested.append(listed_fact(bank, value).text if slot.trait == KIND else value)
    return suggested


def _options(question: TopicQuestion, grounding: Grounding, candidates: Candidates) -> list[str]:
    """List the question's own options in its order, the next likeliest, and a refusal."""
    options, more = load_vocabulary().options(*question.topic.lists), []
    if options:
        more = likeliest(options, probabilities(options, candidates.vectors, grounding))
    return [*[*dict.fromkeys((*question.options, *more))][:_MOST_OPTIONS], "none of those"]
