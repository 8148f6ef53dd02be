"""Asking again about an answer that conflicts with all the rest."""

from collections import Counter

from ravel.search.state import SearchState
from ravel.tagging.labels import PHRASES, Act, Context
from ravel.tagging.tagger import tag
from ravel.threads import one_thread

_OPENING, _CLOSING = "The best candidates do not seem to fit “", "”. Are you sure of it?"
_BEST = 3  # candidates that must all speak against a fact
_OTHER_FACTS = 3  # that the best one must fit


def doubt_question(state: SearchState) -> str | None:
    """Word a question about the one fact that the best candidates contradict, if there is one."""
    sure = {str(fact) for fact in state.reading.facts if fact.sure and fact.thing}
    if state.ranker.name != "evidence" or len(sure) <= _OTHER_FACTS or state.candidates < _BEST:
        return None
    with one_thread():
        ids = [result.id for result in state.results(_BEST)]
        verdicts = state.scope.explain(state.record.dialogue, ids)
    against = Counter(fact for verdict in verdicts for fact in verdict.misfits)
    facts = [fact for fact, count in against.items() if count == _BEST]
    if len(facts) == 1 and facts[0] in sure and len(verdicts[0].fits) >= _OTHER_FACTS:
        return _OPENING + facts[0] + _CLOSING
    return None


def doubted(question: str) -> str:
    return question.removeprefix(_OPENING).removesuffix(_CLOSING)


def replacement(fact: str, reply: str) -> str | None:
    """Read a reply as the words that take the fact's place, or as None if the fact stands."""
    tagged = tag(reply, Context.CLOSED_ANSWER, "Are you sure of it?")
    yes = tagged.of(Act.YES)
    if yes and not yes[0].hedged:
        return None
    if told := tagged.of(*PHRASES):
        return reply[told[0].start :] if told[0].act is not Act.DENY else reply
    return "" if tagged.of(Act.NO) else f"maybe {fact}" if yes or tagged.of(Act.UNKNOWN) else None
