"""Plotting the paper's Figures 2, 3, 5 and 6 from a diagnosis's numbers."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ravel.diagnosis.judge import DISCRIMINATIVE, USEFUL
from ravel.diagnosis.tables import correlation
from ravel.dialogue.question_types import LOCAL_OPEN, YES_NO

STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "font.size": 9,
}
_COLOURS = ("#3b6fb6", "#e07b28")
_Parts = Mapping[str, Mapping[str, Any]]  # by the run's name


def judgments(values: _Parts) -> Figure:
    """Plot the gain in reciprocal rank against the judge's verdicts (Figure 2)."""
    figure, rng = Figure((10, 3.4 * len(values)), layout="constrained"), np.random.default_rng(0)
    panels = figure.subplots(len(values), 2, squeeze=False, sharey=True)
    for row, (name, value) in zip(panels, values.items(), strict=True):
        gains = np.array([state["gain"] for state in value["states"]])
        for axes, field in zip(row, (DISCRIMINATIVE, USEFUL), strict=True):
            judged = np.array([state[field] for state in value["states"]], bool)
            colours = np.where(judged & (gains < 0), "#c9372c", "#8b8f94")
            axes.scatter(
                judged + rng.uniform(-0.15, 0.15, len(judged)), gains, 10, colours, alpha=0.6
            )
            for verdict in (0, 1):
                if len(part := gains[judged == verdict]) > 1:
                    margin = stats.sem(part) * stats.t.ppf(0.975, len(part) - 1)
                    axes.errorbar(
                        verdict + 0.25, part.mean(), margin, fmt="D", color="#1d7a46", capsize=4
                    )
            found = value["rounds"]["all"][field]
            results = [
                f"{test.replace('_', '-').capitalize()} {correlation(found[test])}"
                for test in ("spearman", "point_biserial")
            ]
            axes.axhline(0, color="black", linestyle="--", linewidth=0.7)
            axes.set_xticks([0, 1], [f"no ({(~judged).sum()})", f"yes ({judged.sum()})"])
            axes.set(title=f"{name}\n{', '.join(results)}", xlim=(-0.5, 1.5))
            axes.set_xlabel(f"Judged: {field.replace('_', ' ')}")
        row[0].set_ylabel("Gain in reciprocal rank")
    return figure


def attention(reliances: _Parts) -> Figure:
    """Plot where each layer's attention goes while a question is scored (Figure 3)."""
    figure = Figure((11, 3.6 * len(reliances)), layout="constrained")
    panels = figure.subplots(len(reliances), 3, squeeze=False, width_ratios=(4, 2.4, 7))
    for row, (name, found) in zip(panels, reliances.items(), strict=True):
        inputs, tokens = np.array(found["by_input"]), np.array(found["by_token"])
        maps = (
            (f"{name}: on each candidate", inputs[:, :-2], None, "Candidate"),
            ("On text", inputs[:, -2:], ["prompt", "question"], ""),
            ("On all the pictures, token by token", tokens, None, "Token of the question"),
        )
        for axes, (title, shares, names, label) in zip(row, maps, strict=True):
            layers, columns = shares.shape
            extent = (0.5, columns + 0.5, layers + 0.5, 0.5)
            image = axes.imshow(100 * shares, "Blues", vmin=0, aspect="auto", extent=extent)
            figure.colorbar(image, ax=axes, format="%g%%")
            axes.locator_params(integer=True)
            axes.set(title=title, xlabel=label)
            if names:
                axes.set_xticks([1, 2], names)
        row[0].set_ylabel("Layer")
    return figure


def questions(behaviours: _Parts) -> Figure:
    """Plot question types, their gains and the final texts, for one group of queries (Figure 5)."""
    figure = Figure((11, 6), layout="constrained")
    panels = figure.subplot_mosaic("aaabbb;ccddee")
    for colour, (name, found) in zip(_COLOURS, behaviours.items(), strict=False):
        rounds = [t for t in found["types"] if t != "all"]
        for kind, line in ((LOCAL_OPEN, "o-"), (YES_NO, "s:")):
            shares = [100 * found["types"][t][kind]["share"] for t in rounds]
            panels["a"].plot(
                [*map(int, rounds)], shares, line, color=colour, label=f" {name}, {kind}"
            )
    panels["a"].set(title="Share of the questions, %", xlabel="Round", ylim=(-3, 103))
    panels["a"].locator_params(axis="x", integer=True)
    figure.legend(loc="outside upper center", ncols=4)
    gains = {
        name: [found["types"]["all"][kind]["rank_gain"] for kind in (LOCAL_OPEN, YES_NO)]
        for name, found in behaviours.items()
    }
    _bars(panels["b"], "Mean gain in rank from one answer", [LOCAL_OPEN, YES_NO], gains)
    for panel, title, key, scale in (
        ("c", "Words in the final text", "words", 1),
        ("d", "Negative words in it", "negative_words", 1),
        ("e", "Attributes that it covers, %", "coverage", 100),
    ):
        _bars(panels[panel], title, [""], {n: [scale * f[key]] for n, f in behaviours.items()})
    return figure


def attributes(behaviours: _Parts) -> Figure:
    """Plot how often each attribute is asked about and ends up in the text (Figure 6)."""
    figure = Figure((11, 6), layout="constrained")
    titles = {"asked": "Share of the questions, %", "covered": "Final texts that speak of it, %"}
    for axes, (key, title) in zip(figure.subplots(2), titles.items(), strict=True):
        shares = {n: [100 * (v or 0) for v in f[key].values()] for n, f in behaviours.items()}
        names = next(iter(behaviours.values()))[key]
        _bars(axes, title, [textwrap.fill(name, 11) for name in names], shares)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _bars(
    axes: Any, title: str, labels: Sequence[str], heights: Mapping[str, Sequence[float | None]]
) -> None:
    for i, (name, values) in enumerate(heights.items()):
        places = np.arange(len(labels)) + 0.38 * (i - (len(heights) - 1) / 2)
        drawn = [value or 0 for value in values]
        bars = axes.bar(places, drawn, 0.36, color=_COLOURS[i], label=f" {name}")  # _ would hide it
        axes.bar_label(bars, ["none" if value is None else f"{value:.1f}" for value in values])
    axes.set_xticks(range(len(labels)), labels)
    axes.set(title=title, xlim=(-0.7, len(labels) - 0.3))
    axes.margins(y=0.12)
