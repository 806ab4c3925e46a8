"""The picture of accuracy against speed."""

from itertools import product
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from benchmarks.accuracy import OURS, QUOTED, Results, hota_of
from benchmarks.adapters import PEERS
from benchmarks.lab import DANCETRACK, MOT17, PEOPLE, DataSet

BLUE, PALE_BLUE, INK, GRID = "#1558d6", "#86abeb", "#30363d", "#e6e9ed"
LIBRARY_COLOURS = {
    "pyxtrackers": "#6e7781",
    "trackforge": "#9a6a2f",
    "trackers": "#a653c9",
    "ultralytics": "#1a9b6c",
    "boxmot": "#e8701a",
}
METHOD_MARKERS = {"ByteTrack": "v", "TrackTrack": "^", "BoT-SORT": "s", "OccluBoost": "D"}
SIDES = [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
DISTANCES = (7, 14, 24)  # points


def style_of(tracker: str) -> dict:
    if tracker not in PEERS:
        return {"marker": "o", "color": BLUE if tracker in OURS else PALE_BLUE, "ms": 9 if tracker in OURS else 6.5}
    library, method, *_ = tracker.split()
    fill = "none" if tracker in QUOTED else "full"
    return {"marker": METHOD_MARKERS[method], "color": LIBRARY_COLOURS[library], "ms": 6.5, "fillstyle": fill}


def name_point(axes: Axes, tracker: str, point: tuple[float, float], taken: list[Bbox]) -> None:
    """Write the name at the nearest place that is inside the panel and free."""
    text = axes.annotate(
        tracker, point, (0, 0), textcoords="offset points", color=BLUE, size=10 if tracker in OURS else 9
    )
    text.set(weight="bold" if tracker in OURS else "normal")
    for distance, (across, up) in product(DISTANCES, SIDES):
        text.xyann = across * distance, up * distance
        text.set(ha=("center", "left", "right")[across], va=("center", "bottom", "top")[up])
        box = text.get_window_extent().padded(1)
        if not box.count_overlaps(taken) and all(axes.bbox.contains(*corner) for corner in box.corners()):
            break
    taken.append(box)
    if distance > DISTANCES[0]:
        line = {"arrowstyle": "-", "color": BLUE, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 4}
        axes.annotate("", point, text.xyann, textcoords="offset points", arrowprops=line)


def draw_panel(axes: Axes, results: Results, data_set: DataSet) -> None:
    points = {
        tracker: (1 / cells[data_set.name]["seconds"], hota_of(results, tracker, data_set))
        for tracker, cells in results.items()
        if "seconds" in cells.get(data_set.name, {})
    }
    for tracker, point in points.items():
        axes.plot(*point, **style_of(tracker))
    axes.set_title(f"{data_set.name}, {'1080p video' if data_set.is_video else 'boxes alone'}", loc="left", color=INK)
    axes.set_xscale("log")
    axes.set_xlabel("frames a second, one thread", color=INK)
    axes.margins(0.22, 0.1)
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_locator=NullLocator())
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.tick_params(length=0, colors=INK)
    axes.grid(color=GRID)
    axes.spines[:].set_color(GRID)
    axes.autoscale_view()
    taken = [Bbox([axes.transData.transform(point)] * 2).padded(7) for point in points.values()]
    for tracker in [tracker for tracker in points if tracker not in PEERS]:
        name_point(axes, tracker, points[tracker], taken)


def draw(results: Results, path: Path) -> None:
    figure = Figure((12, 5), dpi=120)
    panels = figure.subplots(
        1, 3, gridspec_kw={"left": 0.05, "right": 0.99, "top": 0.93, "bottom": 0.27, "wspace": 0.1}
    )
    for axes, data_set in zip(panels, (MOT17, DANCETRACK, PEOPLE), strict=True):
        draw_panel(axes, results, data_set)
    panels[0].set_ylabel("HOTA", color=INK)
    names = {"default": "trackweave", "sort": "published trackers in trackweave"}
    names |= {peer: f"{peer} (HOTA quoted)" if peer in QUOTED else peer for peer in PEERS}
    marks = [Line2D([], [], linestyle="", label=name, **style_of(tracker)) for tracker, name in names.items()]
    figure.legend(handles=marks, loc="lower center", ncols=4, frameon=False, labelcolor=INK)
    figure.savefig(path)
