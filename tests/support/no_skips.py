"""A pytest plugin for CI: a skipped test fails, unless it needs something that is no part of the project."""

import pytest

EXCUSES = ("M1N1_PATH names no m1n1 checkout", "the corpus is not beside the project")


def refuse_skip(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if reason not in EXCUSES:
            report.outcome, report.longrepr = "failed", f"CI allows no skip for this reason: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return refuse_skip((yield))
