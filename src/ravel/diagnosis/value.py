"""Whether questions that look good are good: Table 6, Figure 2, and a person against the judge."""

from collections.abc import Mapping, Sequence
from typing import Any

from ravel.diagnosis.judge import DISCRIMINATIVE, FLAGS, USEFUL, Verdict
from ravel.diagnosis.statistics import Correlation, cohens_kappa, mean, point_biserial, spearman
from ravel.diagnosis.steps import Step


def question_value(steps: Sequence[Step], verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
    """A step with no whole verdict is counted, and is in no statistic."""
    fields = {step: told for step in steps if (told := verdicts[step.id].fields)}

    def row(group: Sequence[Step]) -> dict[str, Any]:
        return {
            "states": len(group),
            "improved": mean([step.gain > 0 for step in group]),
            **{
                name: _against_gain([float(fields[step][name]) for step in group], group)
                for name in (DISCRIMINATIVE, USEFUL)
            },
        }

    rounds = sorted({step.round for step in fields})
    return {
        "malformed_replies": sum(verdicts[step.id].malformed for step in steps),
        "without_verdict": len(steps) - len(fields),
        "rounds": {str(t): row([step for step in fields if step.round == t]) for t in rounds}
        | {"all": row(list(fields))},
        "rates": {name: mean([told[name] is True for told in fields.values()]) for name in FLAGS},
        "states": [{"id": s.id, "round": s.round, "gain": s.gain, **t} for s, t in fields.items()],
    }


def agreement(labels: Mapping[Step, float], verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
    """`partial` counts as a half beside the gain, and as useful wherever two classes are needed."""
    steps = list(labels)
    judged = {s: told for s in steps if s.id in verdicts and (told := verdicts[s.id].fields)}
    theirs, its = [labels[s] > 0 for s in judged], [t[USEFUL] is True for t in judged.values()]
    return {
        "labelled": len(steps),
        "spearman": _plain(spearman([*labels.values()], [step.gain for step in steps])),
        "point_biserial": _against_gain([labels[s] > 0 for s in steps], steps)["point_biserial"],
        "judged": len(judged),
        "agreement": mean([a == b for a, b in zip(theirs, its, strict=True)]),
        "kappa": cohens_kappa(theirs, its),
    }


def _against_gain(labels: Sequence[float], steps: Sequence[Step]) -> dict[str, Any]:
    return {
        "rate": mean(labels),
        "spearman": _plain(spearman(labels, [step.gain for step in steps])),
        "point_biserial": _plain(point_biserial(labels, [step.gain > 0 for step in steps])),
    }


def _plain(correlation: Correlation | None) -> dict[str, float] | None:
    return correlation._asdict() if correlation else None
