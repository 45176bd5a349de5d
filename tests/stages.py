"""Lets a run with the extras take up exactly what a run without them left.

The second run collects everything, and leaves out only what the first saw pass. So a test needs no mark to be run.
"""

from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--record-passed", type=Path, metavar="FILE", help="list the tests that pass in FILE")
    parser.addoption(
        "--finish", type=Path, metavar="FILE", help="run the tests that FILE lacks; only those for a GPU may skip"
    )


def pytest_configure(config):
    if config.option.finish:
        config.pluginmanager.register(Finish(set(config.option.finish.read_text("utf-8").splitlines())))


def pytest_terminal_summary(terminalreporter, config):
    if config.option.record_passed and not hasattr(config, "workerinput"):  # xdist's workers each see only a part.
        passed = [report.nodeid for report in terminalreporter.stats.get("passed", [])]
        config.option.record_passed.write_text("\n".join(passed), "utf-8")


class Finish:
    def __init__(self, passed):
        self.passed = passed

    def pytest_collection_modifyitems(self, config, items):
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in self.passed])
        items[:] = [item for item in items if item.nodeid not in self.passed]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self):
        return _without_skip((yield))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        return report if item.get_closest_marker("gpu") else _without_skip(report)


def _without_skip(report):
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"only a test for a GPU may skip: {report.longrepr}"
    return report
