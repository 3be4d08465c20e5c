"""Records as Markdown tables, and as a chart."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Record
from benchmarks.workloads.common import KNOWN_ROWS

CHARTED = ("models", "main")
_TENSORFLOWS, _OTHERS, _OURS = "TensorFlow, TF Text or Keras", "Other libraries", "Our own bag"
_KINDS = dict.fromkeys(["TensorFlow", "TF Text", "Keras"], _TENSORFLOWS) | {KNOWN_ROWS: _OURS}
_COLORS = {_TENSORFLOWS: "#d9730d", _OTHERS: "#3b6ea5", _OURS: "0.6"}


def _number(x: float) -> str:
    return f"{x:.0f}" if x >= 100 else f"{x:#.3g}".rstrip(".")


def _ratio(x: float) -> str:
    return f"{x:.0f}" if x >= 20 else f"{x:.1f}" if x >= 2 else f"{x:.2f}"


def _rows(record: Record) -> Iterator[tuple[str, dict[str, str]]]:
    """The title of a table and a row for it."""
    suite = record["suite"]
    if suite == "limits":
        yield (
            suite,
            {"Limit": record["limit"], "Measured": f"{_number(record['value'])} {record['unit']}"},
        )
        return
    name, ms = {"Workload": record["workload"]}, _number(record["ms"])
    if suite == "threads":
        times = {"1 thread, ms": _number(record["one_ms"]), f"{record['threads']}, ms": ms}
        yield suite, {**name, **times, "Serial share": f"{record['serial']:.0%}"}
        return
    if not record["peers"]:
        yield suite, {**name, "tf_ops, ms": ms}
    for peer in record["peers"]:
        yield (
            suite,
            {
                **name,
                "tf_ops, ms": ms,
                "Peer": f"{peer['library']}: {peer['way']}",
                "Peer, ms": _number(peer["ms"]),
                "Times faster": _ratio(peer["ratio"]),
                "Spread": f"{_ratio(peer['least'])}-{_ratio(peer['most'])}",
            },
        )
    if limit := record.get("limit"):
        figures = {"Limit, ms": _number(limit["ms"]), "Our share": f"{limit['share']:.0%}"}
        yield "shares of the limits", {**name, "Bound by": limit["way"], **figures}


def print_tables(records: list[Record]) -> None:
    tables: dict[str, list[dict[str, str]]] = {}
    for title, row in (pair for record in records for pair in _rows(record)):
        tables.setdefault(title, []).append(row)
    for title, rows in tables.items():
        header = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[row.get(column, "") for column in header] for row in rows]
        widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
        print(f"\n{title.capitalize()}\n")
        for line in (header, ["-" * width for width in widths], *cells):
            print("| " + " | ".join(map(str.ljust, line, widths)) + " |")


def draw_chart(records: list[Record], path: Path) -> None:
    """A bar for each peer of each whole model, and below those of each main workload."""
    from matplotlib.figure import Figure

    models, kernels = ([x for x in records if x["suite"] == suite] for suite in CHARTED)
    records = models + kernels
    figure = Figure((8, 1 + 0.36 * len(records)), layout="constrained")
    axes = figure.subplots(subplot_kw={"xscale": "log"})
    for label, color in _COLORS.items():
        places, peers = [], []
        for row, record in enumerate(records):
            for i, peer in enumerate(record["peers"]):
                if _KINDS.get(peer["library"], _OTHERS) == label:
                    places.append(row + 0.42 * (i - (len(record["peers"]) - 1) / 2))
                    peers.append(peer)
        lengths = [peer["ratio"] - 1 for peer in peers]
        bars = axes.barh(places, lengths, 0.38, left=1, color=color, label=label)
        texts = [f"{_ratio(peer['ratio'])}× {peer['library']}" for peer in peers]
        axes.bar_label(bars, texts, padding=3, fontsize=8)
    axes.set_yticks(range(len(records)), [record["workload"] for record in records])
    for row, title, group in ((0, "Whole models", models), (len(models), "Single ops", kernels)):
        if group:
            axes.axhline(row - 0.5, color="0.6", linewidth=0.8)
            place = {"ha": "right", "va": "top", "transform": axes.get_yaxis_transform()}
            axes.text(1, row - 0.35, title, fontweight="bold", **place)
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.set(xlabel="Times faster than the peer", ylim=(len(records) - 0.4, -0.6))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
