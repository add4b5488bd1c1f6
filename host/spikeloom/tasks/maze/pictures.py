"""Draws arenas, with what a network has learnt of them and the paths that it took."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from spikeloom.reports.charts import smoothed
from spikeloom.reports.style import COLOURS, new_figure
from spikeloom.worlds.maze.arena import Arena

WALL_COLOUR = "#222222"
GOAL_COLOUR = "#e4572e"
LEAST_ARROWS = 15  # along the longer side
PIXELS_PER_ARROW = 3  # odd, so that an arrow stands on a pixel
PANEL_INCHES = 4.6

Reading = Callable[[np.ndarray], tuple[float, float, float]]  # of a position: value, and heading x and y


def value_map(arena: Arena, read: Reading) -> Figure:
    figure, axes = new_figure(size=(PANEL_INCHES + 1.6, PANEL_INCHES + 0.6))
    scale = max(LEAST_ARROWS / max(arena.cell_counts), 1)
    columns, rows = (round(count * scale) * PIXELS_PER_ARROW for count in arena.cell_counts)
    xs, ys = (np.arange(columns) + 0.5) * arena.width / columns, (np.arange(rows) + 0.5) * arena.height / rows
    readings = np.full((rows, columns, 3), np.nan)
    for row, column in np.ndindex(rows, columns):
        if arena.is_free(xs.item(column), ys.item(row)):
            readings[row, column] = read(np.array([xs[column], ys[row]]))
    image = axes.imshow(readings[..., 0], origin="lower", extent=(0, arena.width, 0, arena.height))
    figure.colorbar(image, ax=axes, label="value (spikes a tick)", shrink=0.8)
    every = slice(PIXELS_PER_ARROW // 2, None, PIXELS_PER_ARROW)
    headings = readings[every, every, 1:]
    lengths = np.linalg.norm(headings, axis=2, keepdims=True)
    arrows = (
        headings / np.where(lengths > 0, lengths, np.nan) * 0.7 * PIXELS_PER_ARROW * arena.width / columns
    )
    axes.quiver(
        xs[every],
        ys[every],
        *np.moveaxis(arrows, 2, 0),
        color="white",
        pivot="middle",
        scale_units="xy",
        scale=1,
    )
    _draw_arena(axes, arena)
    return figure


def path_map(arena: Arena, panels: Mapping[str, Sequence[np.ndarray]]) -> Figure:
    figure, row = new_figure(
        columns=len(panels), size=(PANEL_INCHES * len(panels), PANEL_INCHES), squeeze=False
    )
    for axes, (title, paths) in zip(row[0], panels.items(), strict=True):
        for path in paths:
            axes.plot(*path.T, linewidth=0.9, marker="o", markevery=[0], markersize=4)
        axes.set_title(title)
        _draw_arena(axes, arena)
    return figure


def episode_curves(curves: Mapping[str, np.ndarray]) -> Figure:
    figure, row = new_figure(columns=len(curves), squeeze=False)
    for axes, (label, values) in zip(row[0], curves.items(), strict=True):
        episodes = np.arange(1, len(values) + 1)
        axes.plot(episodes, values, ".", color=COLOURS[0], markersize=2, alpha=0.3)
        axes.plot(*smoothed(episodes, values), color=COLOURS[0])
        axes.set(xlabel="episode", ylabel=label)
    return figure


def _draw_arena(axes: Axes, arena: Arena) -> None:
    corners = arena.walls.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    axes.add_collection(PolyCollection(list(corners), color=WALL_COLOUR, linewidth=0.5))
    for goal in arena.goals:
        axes.fill(*goal.rim().T, fill=False, edgecolor=GOAL_COLOUR, linewidth=2, zorder=3)
    axes.spines[:].set_visible(True)
    axes.set(xlim=(0, arena.width), ylim=(0, arena.height), aspect="equal")
