"""Draw the results of ``benchmarks.fit --save`` as an SVG chart that reads on light and dark pages."""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks import harness, results
from benchmarks.engines import PRODUCT

# The background is clear. Each colour has a contrast of about 4 against both white and near-black.
INK, OURS = "#747c87", "#1f7ae0"
STYLE = {
    "font.size": 10,
    "text.color": INK,
    "svg.hashsalt": PRODUCT,  # the same results give the same file
}
WIDTH, ROW_HEIGHT, MARGIN_ROWS = 9.0, 0.3, 4.2  # in inches, and in rows for the title and the axis
BARS = (0.335, 0.67)  # shares of the width, as are the columns' places
COLUMNS = [("Table", 0.005, "left"), ("Size", 0.32, "right"), (PRODUCT, 0.745, "right")]
COLUMNS += [("Fastest peer", 0.775, "left")]


def draw(jobs, threads):
    """One bar a shape, for the speed-up over that shape's fastest peer, between columns of text."""
    peers = [results.best_peer(found) for found in jobs.values()]
    seconds = [found[PRODUCT].fit_seconds for found in jobs.values()]
    speeds = [(peer.fit_seconds / ours, peer.bound) for (_, peer), ours in zip(peers, seconds, strict=True)]
    n_rows = len(jobs) + MARGIN_ROWS
    figure = Figure((WIDTH, ROW_HEIGHT * n_rows))
    axes = figure.add_axes((BARS[0], 1.8 / n_rows, BARS[1] - BARS[0], len(jobs) / n_rows))
    draw_bars(axes, speeds)

    def write_row(row, cells, **style):
        height = 1 - (MARGIN_ROWS - 1.3 + row) / n_rows
        for cell, (_, place, side) in zip(cells, COLUMNS, strict=True):
            figure.text(place, height, cell, ha=side, va="center", **style)

    write_row(-1, [name for name, *_ in COLUMNS], weight="bold")
    for row, (job, ours, (name, peer)) in enumerate(zip(jobs, seconds, peers, strict=True)):
        theirs = f"{name}, {peer.bound}{harness.format_seconds(peer.fit_seconds)}"
        write_row(row, [job.label, job.size, harness.format_seconds(ours), theirs])
    title = f"Training speed over each table's fastest peer, on {threads} thread{'s' * (threads > 1)}"
    title += f": {results.mean_speed_up(speeds)} (geometric mean)"
    figure.text(COLUMNS[0][1], 1 - 0.6 / n_rows, title, va="center", size=12, weight="bold")
    return figure


def draw_bars(axes, speeds):
    ratios = [ratio for ratio, _ in speeds]
    bars = axes.barh(range(len(ratios)), ratios, 0.62, color=[OURS if each >= 1 else INK for each in ratios])
    labels = [f"{'>' if bound else ''}{ratio:.1f}x" for ratio, bound in speeds]
    axes.bar_label(bars, labels, padding=4, color=OURS, weight="bold")
    axes.axvline(1, color=INK, linewidth=1, linestyle=(0, (3, 2)))
    axes.set(xlim=(0, 1.2 * max(1, *ratios)), ylim=(len(ratios) - 0.5, -0.5), yticks=[])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(colors=INK)
    axes.set_xlabel("Longer is faster; the fastest peer is at 1x", color=INK)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.spines["bottom"].set_color(INK)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.svg")
    parser.add_argument("--threads", type=int, default=2, help="whose results to draw (default: 2)")
    options = parser.parse_args()
    if not (jobs := results.comparable(results.load(options.files)[0], options.threads)):
        parser.error(f"no shape has results of both {PRODUCT} and a peer with --threads {options.threads}")
    with matplotlib.rc_context(STYLE):
        figure = draw(jobs, options.threads)
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(options.out, format="svg", transparent=True, metadata=metadata, bbox_inches="tight")


if __name__ == "__main__":
    main()
