"""Segment, measure and report a folder's cases, doing only what is not yet done."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from petseg.cohort.folder import check_output, claimed, other_results
from petseg.cohort.job import Job, plan
from petseg.cohort.method import Method
from petseg.cohort.overview import TABLE, Entry, Overview
from petseg.cohort.pipeline import Failure, failure_of
from petseg.cohort.result import Result
from petseg.cohort.threads import Outcomes, run_here
from petseg.errors import InputError, require_extra
from petseg.io.cases import Case
from petseg.progress import Progress, silent
from petseg.study import Clicks

_WORK_PER_OVERVIEW = 50
"""The overview is rewritten as cases end, but may take only one part in so many of the time."""


@dataclass(frozen=True)
class Summary:
    entries: dict[str, Entry]
    """Of the cases that were asked for."""
    redone: list[str]
    """Those that this run worked on, and finished."""


def segment_cases(
    cases: list[Case],
    output: Path,
    method: Method,
    *,
    only: Collection[str] = (),
    clicks: tuple[Path | Clicks, ...] = (),
    scheduler: str | None = None,
    progress: Progress = silent,
    started: float | None = None,
) -> Summary:
    """Fill `output` with a folder for each case, and with the cohort's tables and page.

    `only` names the cases to work on. `clicks` correct the one case among them, and stay with it. A lone case
    that fails raises its error, and its time budget counts from the `time.monotonic()` in `started`.
    """
    chosen = _chosen(cases, only, has_clicks=bool(clicks))
    check_output(output, cases)
    method.check()
    if scheduler:
        require_extra("distributed", "dask")
        method, output = method.from_anywhere(), output.absolute()
    with claimed(output):
        overview = Overview(output)
        for name, result in other_results(output, cases).items():
            overview.entries[name] = Entry("earlier", result)
        jobs = _plan(cases, chosen, overview, method, clicks)
        try:
            if jobs:
                _follow(_start(jobs, scheduler, progress, started), jobs, overview, progress)
        except KeyboardInterrupt:
            overview.write()
            raise
        entries = {name: overview.entries[name] for name in sorted(chosen)}
        error = next(iter(entries.values())).error if len(entries) == 1 else ""
        if error and clicks:
            overview.entries |= _as_it_stands(jobs)
        if not error or len(cases) > 1 or (output / TABLE).exists():
            overview.write()
        if error:
            raise InputError(error)
    return Summary(entries, [job.case.name for job in jobs if entries[job.case.name].result])


def _chosen(cases: list[Case], only: Collection[str], *, has_clicks: bool) -> set[str]:
    names = {case.name for case in cases}
    if unknown := sorted(set(only) - names):
        raise InputError(f"There is no case {unknown[0]!r}. Name it as {TABLE} does, such as {min(names)!r}.")
    chosen = set(only) or names
    if has_clicks and len(chosen) > 1:
        raise InputError(f"Clicks belong to one case, and there are {len(chosen)}. Name it with --case.")
    return chosen


def _plan(
    cases: list[Case], chosen: set[str], overview: Overview, method: Method, clicks: tuple[Path | Clicks, ...]
) -> list[Job]:
    """Enter each case in the overview as it stands now, and return the work that is left."""
    failures, jobs = overview.earlier_failures(), []
    for case in cases:
        try:
            job = plan(case, overview.folder, method, clicks if case.name in chosen else ())
            if case.name not in chosen:
                entry = _untouched(job, failures.get(case.name))
            elif result := job.finished_result():
                entry = Entry("ok", result)
            else:
                entry = Entry("waiting")
                jobs.append(job)
        except Exception as error:
            entry = _entry(failure_of(error, is_dicom=case.is_dicom))
        overview.entries[case.name] = entry
    return jobs


def _untouched(job: Job, error: str | None) -> Entry:
    if error:
        return Entry("failed", error=error)
    is_current = job.previous and job.previous.mask_digest == job.mask_digest
    return Entry("ok", job.previous) if is_current else Entry("waiting")


def _as_it_stands(jobs: list[Job]) -> dict[str, Entry]:
    """A mistyped click must not cost a case its row."""
    return {job.case.name: entry for job in jobs if (entry := _untouched(job, None)).result}


def _start(jobs: list[Job], scheduler: str | None, progress: Progress, started: float | None) -> Outcomes:
    if scheduler:
        from petseg.cohort.cluster import run_on_cluster

        return run_on_cluster(jobs, scheduler)
    return run_here(jobs, progress, started) if len(jobs) == 1 else run_here(jobs, silent, None)


def _follow(outcomes: Outcomes, jobs: list[Job], overview: Overview, progress: Progress) -> None:
    progress(0, len(jobs))
    due = 0.0
    with closing(outcomes):
        for done, (job, outcome) in enumerate(outcomes, 1):
            overview.entries[job.case.name] = _entry(outcome)
            progress(done, len(jobs))
            if done < len(jobs) and (began := monotonic()) >= due:
                overview.write()
                due = began + (monotonic() - began) * _WORK_PER_OVERVIEW


def _entry(outcome: Result | Failure) -> Entry:
    return Entry("failed", error=outcome.message) if isinstance(outcome, Failure) else Entry("ok", outcome)
