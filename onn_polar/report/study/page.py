"""A study's figure files, and its self-contained HTML report."""

import base64
import json
from html import escape
from operator import attrgetter
from pathlib import Path
from string import Template

from matplotlib import rc_context

from onn_polar.evaluation.tally import Row, block_rates
from onn_polar.files.outputs import write_text
from onn_polar.files.results.rows import write_csv
from onn_polar.report.certificates import limit_text
from onn_polar.report.curves import PRINT_STYLE, save_figure
from onn_polar.report.fonts import fonts_for
from onn_polar.report.study.layout import Layout, Sheet
from onn_polar.report.study.rates import rate_sheets, width_sheet
from onn_polar.report.study.summary import Study, advice, grouped, verdicts
from onn_polar.report.study.theory import theory_sheets
from onn_polar.report.study.training import training_sheets
from onn_polar.report.tables import bler_text

_HOW_TO_READ = (
    "A line is the mean over the seeds, and its band runs from the best seed to the worst. "
    "Open markers are rare-event estimates."
)
_PAGE = Template("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>$title</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
figure { display: inline-block; width: 28rem; margin: 1rem; vertical-align: top }
img { width: 100% }
pre { white-space: pre-wrap }
table { border-collapse: collapse; font-size: 85%; margin-bottom: 1rem }
th, td { padding: .15rem .6rem; text-align: right; border-bottom: 1px solid #ddd }
td { white-space: nowrap }
th:first-child, td:first-child { text-align: left }
</style></head><body>
$body
</body></html>
""")


def _tag(name: str, text: object) -> str:
    return f"<{name}>{escape(str(text))}</{name}>"


def _table(rows: list[dict[str, object]]) -> str:
    headers = list(dict.fromkeys(name for row in rows for name in row))
    lines = ["".join(_tag("th", header) for header in headers)]
    lines += ["".join(_tag("td", row.get(header, "")) for header in headers) for row in rows]
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _count_cells(errors: int, frames: int) -> dict[str, object]:
    bler = bler_text(block_rates(frames, errors))
    return {"block errors": f"{errors:,}", "BLER, with its 95% interval": bler}


def _run_cells(run: Row) -> dict[str, object]:
    point = run["certificate"]
    cells: dict[str, object] = {
        "decoder": run["recipe"],
        "width": run["width"],
        "seed": run["seed"],
    }
    cells["samples"] = f"{run['steps'] * run['batch_size']:,}"
    cells["noiseless errors"] = "{block_errors:,} in {words:,}".format_map(run["noiseless"])
    cells |= _count_cells(point["block_errors"], point["frames"])
    cells["certified"] = limit_text(point["bler_upper"])
    bounds = {"bound (48)": "paper_bler_bound", "bound (S)": "sharp_bler_bound"}
    return cells | {title: f"{point[name]:.3g}" for title, name in bounds.items() if name in point}


def _findings(title: str, lines: list[str]) -> list[str]:
    """The first line introduces the others."""
    items = "".join(_tag("li", line) for line in lines[1:])
    return [_tag("h2", title), _tag("p", lines[0]), f"<ul>{items}</ul>"] if lines else []


def sheets(layout: Layout) -> list[Sheet]:
    """The figure of widths, then the paper's in its order, then our checks of its theory."""
    others = [*training_sheets(layout), *rate_sheets(layout), *theory_sheets(layout)]
    return [width_sheet(layout), *sorted(others, key=attrgetter("name"))]


def _written(sheet: Sheet, folder: Path) -> str:
    """Write a figure's files, and return it as HTML. Its title is left to a caption."""
    stem = folder / sheet.name
    save_figure(sheet.figure, stem.with_suffix(".pdf"))
    write_csv(stem.with_suffix(".csv"), sheet.rows)
    if sheet.means:
        write_csv(folder / "means" / f"{sheet.name}.csv", sheet.means)
    image = base64.b64encode(save_figure(sheet.figure, stem.with_suffix(".png"))).decode()
    number = f"Figure {int(sheet.name[3:5])}. " if sheet.name.startswith("fig") else ""
    picture = f'<img alt="{escape(sheet.title)}" src="data:image/png;base64,{image}">'
    return f"<figure>{picture}{_tag('figcaption', number + sheet.title)}</figure>"


def write_report(study: Study, output: Path) -> None:
    """figures/<name>.pdf, .png and .csv, figures/means/<name>.csv, and report.html."""
    code, settings = study["code"], study["settings"]
    title = f"Width study of the ({code['n']},{code['k']}) polar code"
    body = [_tag("h1", title), _tag("pre", study["command"])]
    body += _findings("Verdicts", verdicts(study)) + _findings("Advice", advice(study))
    body += [_tag("h2", "Figures"), _tag("p", _HOW_TO_READ)]
    names = [*(run["recipe"] for run in study["runs"]), *grouped(study["baselines"], "decoder")]
    with rc_context(PRINT_STYLE), fonts_for(names) as spelled:
        body += [_written(sheet, output / "figures") for sheet in sheets(Layout(study, spelled))]
    baselines = [
        {"decoder": row["decoder"], **_count_cells(row["block_errors"], row["frames"])}
        for row in study.get("baseline_counts", [])
    ]
    point = settings["advice"]
    body += [
        _tag("h2", f"Counts in the same {point['frames']:,} frames at {point['ebno_db']:g} dB"),
        _table([*map(_run_cells, study["runs"]), *baselines]),
        "<details><summary>Settings</summary>",
        _tag("pre", json.dumps(settings, indent=1)) + "</details>",
    ]
    page = _PAGE.substitute(title=escape(title), body="\n".join(body))
    write_text(output / "report.html", page)
