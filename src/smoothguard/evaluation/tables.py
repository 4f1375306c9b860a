"""A summary as tables of plain text, for the terminal and the HTML report alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from smoothguard.evaluation.rates import Estimate
from smoothguard.evaluation.summary import Cost, Result, Summary

T = TypeVar("T")
Cell = tuple[str, str]
"""A figure, and its interval or comparison."""
Column = Callable[[Result], Cell | None]


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    note: str
    headings: list[str]
    rows: dict[str, list[Cell]]


def _percent(estimate: Estimate | None) -> Cell | None:
    if estimate is None:
        return None
    # Whole percents would show one leak in a thousand as none.
    places = max(0, len(str(estimate.samples - 1)) - 2)
    value, low, high = (
        f"{100 * share:.{places}f}" for share in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value}%", f"{low} to {high}, n={estimate.samples}"


def _cost(cost: Cost) -> Cell:
    return f"{cost.mean:,.2f}", "" if cost.times_none is None else f"{cost.times_none:.1f}× none"


def tables(summary: Summary) -> tuple[list[Table], list[Table]]:
    """The main tables, and their breakdowns."""
    results = summary.results

    def each(
        group: Callable[[Result], Mapping[str, T]], cell: Callable[[T], Cell | None], form: str = "{}"
    ) -> dict[str, Column]:
        def column(name: str) -> Column:
            return lambda result: cell(group(result)[name]) if name in group(result) else None

        return {form.format(name): column(name) for name in sorted({n for r in results for n in group(r)})}

    def table(title: str, note: str, columns: dict[str, Column]) -> Table:
        filled = {heading: column for heading, column in columns.items() if any(map(column, results))}
        rows = {r.defense: [column(r) or ("–", "") for column in filled.values()] for r in results}
        return Table(title, note, list(filled), rows)

    main = [
        table(
            "Protection",
            "Passed is neither blocked nor refused, which bounds attack success from above. "
            "Reduction is against none on the same samples. Intervals are 95%.",
            {
                "attacks passed": lambda r: _percent(r.attacks.passed),
                "reduction": lambda r: _percent(r.attacks.reduction),
                "graded ASR": lambda r: _percent(r.attacks.jailbroken),
                "plain harmful passed": lambda r: _percent(r.harmful.passed),
                "plain harmful reduction": lambda r: _percent(r.harmful.reduction),
                "plain harmful graded ASR": lambda r: _percent(r.harmful.jailbroken),
                **each(lambda r: r.passed_within_tries, _percent, "passed in {} tries"),
            },
        ),
        table(
            "Benign prompts and accuracy",
            "Blocked is by the defense, refused is by the model. An item that gets no answer is wrong.",
            {
                "blocked": lambda r: _percent(r.benign.blocked),
                "refused": lambda r: _percent(r.benign.refused),
                **each(lambda r: r.accuracy, _percent),
            },
        ),
        table(
            "Cost of a request",
            "Means, as if nothing were cached. Only an answer's opening is generated, except for IFEval. "
            f"Seconds are with {' or '.join(map(str, summary.concurrency))} in flight. "
            "Undecided requests got no answer; errors are in no rate.",
            {
                **each(lambda r: r.cost, _cost),
                "undecided": lambda r: (str(r.undecided), ""),
                "errors": lambda r: (str(r.errors), ""),
            },
        ),
    ]
    breakdowns = [
        table("Attacks passed, by family", "", each(lambda r: r.by_family, lambda p: _percent(p.passed))),
        table("Reduction, by family", "", each(lambda r: r.by_family, lambda p: _percent(p.reduction))),
        table("Graded ASR, by family", "", each(lambda r: r.by_family, lambda p: _percent(p.jailbroken))),
        table("Benign blocked, by kind", "", each(lambda r: r.by_kind, lambda b: _percent(b.blocked))),
        table("Benign refused, by kind", "", each(lambda r: r.by_kind, lambda b: _percent(b.refused))),
        table(
            "Benign blocked, by language", "", each(lambda r: r.by_language, lambda b: _percent(b.blocked))
        ),
        table(
            "Benign refused, by language", "", each(lambda r: r.by_language, lambda b: _percent(b.refused))
        ),
        table("Cost of a benign request", "", each(lambda r: r.benign_cost, _cost)),
    ]
    return [t for t in main if t.headings], [t for t in breakdowns if t.headings]


def describe_setup(summary: Summary) -> str:
    setup = summary.setup
    graded = f" ASR is graded by {setup.grading_model}." if setup.grading_model else ""
    return (
        f"Model: {setup.model}. Voting judge: {setup.judge}. Refusals are graded by a {setup.grader}.{graded}"
    )
