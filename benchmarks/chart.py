"""The chart in docs/performance.md."""

import statistics

import matplotlib
from matplotlib.figure import Figure


def draw(panels, file):
    """`panels` maps a title to each system's measurements. A bar is the median, a line the range."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gateraft"})
    figure = Figure(figsize=(8, 1.5 * len(panels)), layout="constrained")
    all_axes = figure.subplots(len(panels), squeeze=False).flat
    for axes, (title, systems) in zip(all_axes, panels.items(), strict=True):
        for place, (name, values) in enumerate(systems.items()):
            median = statistics.median(values)
            axes.barh(name, median, color="#2563eb" if "gateraft" in name else "#9ca3af")
            axes.hlines(place, min(values), max(values), color="#111827", linewidth=1)
            label = f"{median:,.{0 if median >= 100 else 1}f}"
            axes.annotate(label, (max(values), place), (5, -4), textcoords="offset points")
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
        axes.set_xticks([])
        axes.margins(x=0.1)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(file, metadata={"Date": None})
