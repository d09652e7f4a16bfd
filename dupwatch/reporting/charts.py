"""A report's charts, each as the address of an SVG picture. No user's text is drawn."""

import base64
import io
from math import ceil
from threading import Lock
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dupwatch.models.training.record import TrainingRecord
from dupwatch.models.training.tradeoff import FINE_THRESHOLDS, Tradeoff

_BLUE, _ORANGE, _GREY = "#3555d4", "#d9730d", "#8a92a3"
_SIZE = (5, 3.3)
_LENGTH_BINS, _CALIBRATION_BINS = 40, 10
_METRICS = {"logloss": "log loss", "aucpr": "average precision", "auc": "area under the ROC curve"}
_drawing = Lock()  # Matplotlib's fonts are shared between threads.


def lengths(values: np.ndarray, unit: str) -> str:
    """A box plot over a histogram. The last bar takes the longest hundredth, which would flatten the rest."""
    figure = Figure(_SIZE, layout="constrained")
    box, bars = figure.subplots(2, sharex=True, height_ratios=(1, 6))
    top = ceil(np.percentile(values, 99))
    width = ceil((top + 1) / _LENGTH_BINS)
    counts = np.bincount(np.minimum(values, top) // width)
    bars.bar(np.arange(len(counts)) * width + (width - 1) / 2, counts, width * 0.9, color=_BLUE)
    box.boxplot(
        values,
        orientation="horizontal",
        whis=(1, 99),
        showfliers=False,
        widths=0.7,
        medianprops={"color": _ORANGE, "linewidth": 2},
    )
    box.set_axis_off()
    for axis in (bars.xaxis, bars.yaxis):
        _whole_numbers(axis)
    return _picture(bars, unit, "texts")


def learning_curve(curve: dict[str, Any]) -> str:
    axes, marker = _axes(), "." if len(curve["steps"]) < 30 else None
    if curve["training"]:
        axes.plot(curve["steps"], curve["training"], color=_GREY, marker=marker, label="training pairs")
    axes.plot(curve["steps"], curve["stopping"], color=_BLUE, marker=marker, label="stopping pairs")
    axes.axvline(curve["best"], color=_ORANGE, linestyle="--", label=f"kept: {curve['best']:,}")
    _whole_numbers(axes.xaxis)
    return _picture(axes, curve["unit"], _METRICS.get(curve["metric"], curve["metric"]))


def precision_recall(record: TrainingRecord, threshold: float) -> str:
    axes = _axes()
    for name, colour, truth, probabilities in _held_out(record):
        order = np.argsort(-probabilities)
        ranked, hits = probabilities[order], np.cumsum(truth[order])
        cuts = np.flatnonzero(np.diff(ranked, append=-1))  # No threshold parts equal scores.
        recall, precision = hits[cuts] / max(hits[-1], 1), hits[cuts] / (cuts + 1)
        axes.step(np.r_[0, recall], np.r_[precision[0], precision], color=colour, label=name)
        chosen = np.flatnonzero(ranked[cuts] >= threshold)[-1:]
        axes.plot(recall[chosen], precision[chosen], "o", color=colour, markeredgecolor="white", markersize=9)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.03))
    return _picture(axes, "recall", "precision")


def by_threshold(scored: Tradeoff, threshold: float) -> bytes:
    """The picture itself, not its address."""
    axes, points = Figure((8, 3.3), layout="constrained").subplots(), scored.points(FINE_THRESHOLDS)
    for name, colour in (("precision", _BLUE), ("recall", _ORANGE)):
        if known := [(point.threshold, *share) for point in points if (share := getattr(point, name))]:
            cuts, values, lows, highs = np.transpose(known)
            axes.plot(cuts, values, color=colour, label=name)
            axes.fill_between(cuts, lows, highs, color=colour, alpha=0.15, linewidth=0)
    axes.axvline(threshold, color=_GREY, linestyle="--", label=f"in use: {threshold:g}")
    axes.set(xlim=(0, 1), ylim=(0, 1.03))
    picture = _picture(axes, "threshold", f"on {len(scored.is_duplicate):,} held-out labels")
    return base64.b64decode(picture.partition(",")[2])


def calibration(record: TrainingRecord) -> str:
    axes = _axes()
    axes.plot((0, 1), (0, 1), color=_GREY, linestyle=":")
    for name, colour, truth, probabilities in _held_out(record):
        bins = np.minimum((probabilities * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
        _, bins, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        said, found = np.bincount(bins, probabilities) / sizes, np.bincount(bins, truth) / sizes
        axes.plot(said, found, color=colour, label=name, linewidth=1)
        axes.scatter(said, found, 8 + 90 * sizes / sizes.max(), color=colour)
    return _picture(axes, "probability given", "share that are duplicates")


def _held_out(record: TrainingRecord) -> list[tuple[str, str, np.ndarray, np.ndarray]]:
    sets = [
        (f"{len(record.gate_label_ids):,} labelled pairs", _BLUE, record.gate_is_duplicate, record.gate_probabilities)
    ]
    if len(record.stream_is_duplicate) > len(record.gate_is_duplicate):
        name = f"{len(record.stream_is_duplicate):,} with search's candidates"
        sets.append((name, _ORANGE, record.stream_is_duplicate, record.stream_probabilities))
    return [one for one in sets if one[2].any() and not one[2].all()]


def _axes() -> Axes:
    return Figure(_SIZE, layout="constrained").subplots()


def _whole_numbers(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(6, integer=True, steps=(1, 2, 5, 10), min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")


def _picture(axes: Axes, across: str, up: str) -> str:
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(_GREY)
    axes.tick_params(color=_GREY, labelsize=9)
    axes.grid(color="#eef0f5")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize=9)
    figure, buffer = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    with _drawing:
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
