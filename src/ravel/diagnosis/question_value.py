"""Measuring whether questions that look good improve the rank (Table 6 and Figure 2)."""

from collections.abc import Mapping, Sequence
from typing import Any

from ravel.diagnosis.judge import DISCRIMINATIVE, FLAGS, USEFUL, Verdict
from ravel.diagnosis.statistics import Correlation, cohens_kappa, mean, point_biserial, spearman
from ravel.diagnosis.transitions import Transition


def question_value(
    transitions: Sequence[Transition], verdicts: Mapping[str, Verdict]
) -> dict[str, Any]:
    """Correlate the judge's verdicts with the gain in rank, by round and overall.

    A transition with no whole verdict is counted, but is in no statistic.
    """
    fields = {
        transition: verdict
        for transition in transitions
        if (verdict := verdicts[transition.id].fields)
    }

    def row(group: Sequence[Transition]) -> dict[str, Any]:
        return {
            "states": len(group),
            "improved": mean([transition.gain > 0 for transition in group]),
            **{
                name: _against_gain(
                    [float(fields[transition][name]) for transition in group], group
                )
                for name in (DISCRIMINATIVE, USEFUL)
            },
        }

    rounds = sorted({transition.round for transition in fields})
    return {
        "malformed_replies": sum(verdicts[transition.id].malformed for transition in transitions),
        "without_verdict": len(transitions) - len(fields),
        "rounds": {
            str(t): row([transition for transition in fields if transition.round == t])
            for t in rounds
        }
        | {"all": row(list(fields))},
        "rates": {
            name: mean([verdict[name] is True for verdict in fields.values()]) for name in FLAGS
        },
        "states": [{"id": s.id, "round": s.round, "gain": s.gain, **t} for s, t in fields.items()],
    }


def agreement(
    labels: Mapping[Transition, float], verdicts: Mapping[str, Verdict]
) -> dict[str, Any]:
    """Compare a person's labels with the gain in rank and with the judge's verdicts.

    `partial` counts as a half in Spearman's correlation, and as useful where two classes are
    needed.
    """
    transitions = list(labels)
    judged = {
        s: verdict for s in transitions if s.id in verdicts and (verdict := verdicts[s.id].fields)
    }
    by_person, by_judge = (
        [labels[s] > 0 for s in judged],
        [t[USEFUL] is True for t in judged.values()],
    )
    return {
        "labelled": len(transitions),
        "spearman": _as_json(
            spearman([*labels.values()], [transition.gain for transition in transitions])
        ),
        "point_biserial": _against_gain([labels[s] > 0 for s in transitions], transitions)[
            "point_biserial"
        ],
        "judged": len(judged),
        "agreement": mean([a == b for a, b in zip(by_person, by_judge, strict=True)]),
        "kappa": cohens_kappa(by_person, by_judge),
    }


def _against_gain(labels: Sequence[float], transitions: Sequence[Transition]) -> dict[str, Any]:
    return {
        "rate": mean(labels),
        "spearman": _as_json(spearman(labels, [transition.gain for transition in transitions])),
        "point_biserial": _as_json(
            point_biserial(labels, [transition.gain > 0 for transition in transitions])
        ),
    }


def _as_json(correlation: Correlation | None) -> dict[str, float] | None:
    return correlation._asdict() if correlation else None
