"""The pytest plugin of `cargo xtask suites`.

It writes each step to a journal as it happens, so that a crash loses nothing and names its test,
and it passes over the tests that the journal already settles. `suites/journal.rs` is the reader.
"""

import json
import os
import random
import re
import resource
import zlib
from collections.abc import Generator
from pathlib import Path

import dpctl
import numpy
import pytest
from loaded_adapters import loaded_adapters

MESSAGE_LENGTH = 400


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--journal", type=Path, help="the file to append to")
    parser.addoption("--leave-out", action="append", default=[], help="a test id; * is a wildcard")
    parser.addoption("--every", type=int, default=1, help="run about one test in this many")
    parser.addoption("--pause-above", type=int, help="end the session at this peak memory, in MiB")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Journal(config))


def stable_hash(test: str) -> int:
    return zlib.crc32(test.encode())


class Journal:
    def __init__(self, config: pytest.Config) -> None:
        path: Path = config.getoption("journal")
        self.file = path.open("a+", buffering=1)
        self.file.seek(0)
        records = map(json.loads, self.file)
        self.settled = {record["test"] for record in records if record["event"] == "finished"}
        self.every: int = config.getoption("every")
        self.pause_above: int = config.getoption("pause_above")
        patterns = (re.escape(text).replace(r"\*", ".*") for text in config.getoption("leave_out"))
        self.leave_out = re.compile("|".join(patterns), re.DOTALL)
        self.reports: list[pytest.TestReport] = []
        self.soft_gpu_report = Path(os.environ["SOFT_GPU_REPORT"]).open(errors="replace")  # noqa: SIM115
        self.soft_gpu_report.seek(0, os.SEEK_END)

    def write(self, event: str, **fields: object) -> None:
        self.file.write(json.dumps({"event": event, **fields}) + "\n")

    def finish(self, test: str, outcome: str, message: str = "") -> None:
        self.write("finished", test=test, outcome=outcome, message=message[:MESSAGE_LENGTH])

    def pytest_sessionstart(self) -> None:
        device = dpctl.select_default_device()
        self.write("served", device=device.filter_string, adapters=loaded_adapters())

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.write("uncollected", file=report.nodeid, message=report.longreprtext)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        sample = [item for item in items if stable_hash(item.nodeid) % self.every == 0]
        pending = [item for item in sample if item.nodeid not in self.settled]
        self.write("collected", tests=[item.nodeid for item in pending])
        items.clear()
        for item in pending:
            if self.leave_out.fullmatch(item.nodeid):
                self.finish(item.nodeid, "left_out")
            else:
                items.append(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        result = yield
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > self.pause_above * 1024:
            item.session.shouldfail = "pausing to give memory back"
        return result

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.write("started", test=nodeid)
        self.reports.clear()
        # Many tests draw their input unseeded; every target should get the same.
        random.seed(stable_hash(nodeid))
        numpy.random.seed(stable_hash(nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self.soft_gpu_report.read():
            self.write("flagged", test=nodeid)
        failures = [report for report in self.reports if report.failed]
        if failures:
            crash = getattr(failures[0].longrepr, "reprcrash", None)
            self.finish(nodeid, "failed", crash.message if crash else failures[0].longreprtext)
        elif any(report.skipped for report in self.reports):
            self.finish(nodeid, "skipped")
        else:
            self.finish(nodeid, "passed")
