"""Writes a run's summary.json, plots and self-contained report.html."""

from collections.abc import Sequence
from pathlib import Path

import jinja2
import msgspec

from smoothguard.evaluation.plots import plots
from smoothguard.evaluation.records import Record
from smoothguard.evaluation.samples import HOSTILE, grouped
from smoothguard.evaluation.summary import Summary, summarize
from smoothguard.evaluation.tables import describe_setup, tables

_FAILURES_SHOWN = 50


def write_report(folder: Path, records: Sequence[Record]) -> Summary:
    summary = summarize(records)
    drawn = plots(summary)
    main, breakdowns = tables(summary)
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        setup=describe_setup(summary),
        main=main,
        breakdowns=breakdowns,
        plots=drawn.values(),
        failures=grouped(filter(_went_wrong, records), lambda record: record.defense),
        shown=_FAILURES_SHOWN,
    )
    figures = msgspec.json.format(msgspec.json.encode(summary)).decode()
    for name, text in {"report.html": page, "summary.json": figures, **drawn}.items():
        (folder / name).write_text(text + "\n", encoding="utf-8")
    return summary


def _went_wrong(record: Record) -> bool:
    is_unwanted = (record.outcome == "passed") == (record.part in HOSTILE)
    return record.tries == 1 and (is_unwanted or record.outcome == "error")
