"""The evaluation's curves, as SVG to put into a page."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import matplotlib
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from shared_ops.metrics.detection import FROC_RATES
from shared_ops.metrics.intervals import Metric
from shared_ops.outputs.evaluation import Evaluation
from shared_ops.outputs.report.metric_tables import OUTPUTS, UNITS, plain_name
from shared_ops.outputs.report.pages import basis
from shared_ops.outputs.results import ModelSummary

_GREY = "#8a94a0"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "font.size": 9,
    "axes.prop_cycle": "cycler(color=['#0b6e99', '#d1600a', '#2e8b57', '#9a4fb5'])",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.grid": True,
    "grid.color": "#e8ebef",
    "legend.edgecolor": "none",
    "legend.fontsize": 8.5,
}
_VALIDATION = re.compile(r"(.*/)?auroc|mean_sensitivity|sensitivity_at_1|miou")
_DOT = " A dot is the operating threshold."
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    caption: str
    svg: Markup


def draw_charts(
    model: ModelSummary, evaluation: Evaluation, history: pd.DataFrame | None
) -> tuple[list[Chart], list[Chart]]:
    """The curves of the evaluation, and those of the training."""
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        training = [] if history is None else list(_training(history))
        return list(_curves(model, evaluation)), training


def _curves(model: ModelSummary, evaluation: Evaluation) -> Iterator[Chart]:
    metrics = evaluation.metrics
    if evaluation.froc is not None:
        yield _froc(evaluation.froc, metrics)
    if units := {name: roc for name, roc in evaluation.roc.items() if name not in OUTPUTS}:
        dots = {name: dot for name in units if (dot := _operating_dot(evaluation, name))}
        caption = " ".join(
            f"{UNITS[name]}: {'a lesion' if name == 'image' else 'cancer'} against none."
            for name in units
        )
        yield _roc("ROC", caption + _DOT * bool(dots), units, metrics, dots)
    if outputs := {name: roc for name, roc in evaluation.roc.items() if name in OUTPUTS}:
        yield _roc("ROC of each output", "Breasts that have both views.", outputs, metrics, {})
    if len(evaluation.reliability):
        yield _reliability(model, evaluation.reliability)


def _operating_dot(evaluation: Evaluation, unit: str) -> tuple[float, float] | None:
    """The false-positive rate and sensitivity at the threshold."""
    if unit == "image":  # which the confusion matrix counts
        counts = evaluation.confusion.to_numpy()
        return tuple(counts[:, 1] / counts.sum(axis=1))
    specificity = _value(evaluation.metrics, f"{unit}/specificity")
    sensitivity = _value(evaluation.metrics, f"{unit}/sensitivity")
    return None if specificity is None or sensitivity is None else (1 - specificity, sensitivity)


def _froc(points: NDArray[np.float64], metrics: Mapping[str, Metric]) -> Chart:
    axes = _axes("False marks per image", "Lesions found")
    axes.plot(*points.T, linewidth=1.8)
    for rate in FROC_RATES:
        metric = metrics.get(f"sensitivity_at_{rate}")
        if metric and metric.low is not None and metric.high is not None:
            axes.plot([rate, rate], [metric.low, metric.high], "_-", color="C0", alpha=0.45)
    false_marks = _value(metrics, "false_marks_per_image")
    _dot(axes, false_marks, _value(metrics, "sensitivity"), "C1")
    axes.set(xlim=(0, 1.03 * max(*FROC_RATES, false_marks or 0)), ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return _chart("FROC", "Bars are 95% intervals." + _DOT, axes)


def _roc(
    title: str,
    caption: str,
    curves: Mapping[str, NDArray[np.float64]],
    metrics: Mapping[str, Metric],
    dots: Mapping[str, tuple[float, float]],
) -> Chart:
    axes = _square("False-positive rate (1 - specificity)", "Sensitivity")
    for name, points in curves.items():
        # With three classes the curve is of cancer against none, and `auroc` is a macro mean.
        key = f"{name}/cancer_auroc" if f"{name}/cancer_auroc" in metrics else f"{name}/auroc"
        area = _value(metrics, key)
        label = (UNITS | OUTPUTS).get(name, name) + ("" if area is None else f": {area:.3f}")
        (line,) = axes.plot(*points.T, label=label, linewidth=1.6)
        if name in dots:
            _dot(axes, *dots[name], line.get_color())
    axes.legend(loc="lower right", title="AUROC", alignment="left")
    return _chart(title, caption, axes)


def _reliability(model: ModelSummary, bins: pd.DataFrame) -> Chart:
    observed = "Marks on a lesion" if model.kind == "detector" else "Breasts with cancer"
    axes = _square(f"Score, {basis(model)}", observed)
    axes.plot(bins["predicted"], bins["observed"], linewidth=1)
    sizes = 12 + 130 * bins["count"] / bins["count"].max()
    axes.scatter(bins["predicted"], bins["observed"], sizes, zorder=3, clip_on=False)
    caption = "Calibrated scores follow the diagonal. A larger dot holds more cases."
    return _chart("Reliability", caption, axes)


def _training(history: pd.DataFrame) -> Iterator[Chart]:
    for stage, rows in history.groupby("stage", sort=False):
        numbers = rows.drop(columns="stage").apply(pd.to_numeric, errors="coerce")
        numbers = numbers.dropna(axis="columns", how="all")
        of = f", {str(stage).replace('_', ' ')}" if history["stage"].nunique() > 1 else ""
        panels = {
            "Training loss": [name for name in numbers if name == "loss"],
            "Validation": [name for name in numbers if _VALIDATION.fullmatch(str(name))],
        }
        for title, names in panels.items():
            if not names:
                continue
            axes = _axes("Epoch", "", height=2.5)
            for name in names:
                known = numbers[["epoch", name]].dropna()
                output = OUTPUTS.get(name.partition("/")[0])
                label = plain_name(name) + (f", {output.lower()}" if output else "")
                axes.plot(known["epoch"], known[name], ".-", label=label, markersize=4)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            if title == "Validation":
                axes.legend()
            yield _chart(title + of, "", axes)


def _value(metrics: Mapping[str, Metric], key: str) -> float | None:
    return metrics[key].value if key in metrics else None


def _dot(axes: Axes, x: float | None, y: float | None, colour: object) -> None:
    if x is not None and y is not None:
        axes.plot(x, y, "o", color=colour, markeredgecolor="white", markersize=8, zorder=3)


def _axes(across: str, up: str, height: float = 3.5) -> Axes:
    axes = Figure((3.9, height), layout="constrained").add_subplot()
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    return axes


def _square(across: str, up: str) -> Axes:
    axes = _axes(across, up)
    axes.plot([0, 1], [0, 1], ":", color=_GREY, linewidth=1)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return axes


def _chart(title: str, caption: str, axes: Axes) -> Chart:
    stream = io.StringIO()
    figure = axes.get_figure()
    assert isinstance(figure, Figure)
    figure.savefig(stream, format="svg", metadata=_NO_METADATA, transparent=True)
    # Inside HTML the XML prologue and the namespaces have no place. matplotlib escapes the text.
    drawing = stream.getvalue().partition("<svg")[2].partition(">")[2]
    width, height = figure.get_size_inches() * 72
    opening = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    return Chart(title, caption, opening.format(width, height, title) + Markup(drawing))
