"""The page, in a real browser."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from browser import Browser
from harness import DOWSE, succeed
from running import start

ROW = 20  # Of the flame graph, in pixels.


class Page(Browser):
    def open(self, address):
        self("goto", address)
        self("waitForSelector", "#tabs button")
        return self

    def export(self, *options, capture="test.dowse"):
        succeed(DOWSE, "export", capture, "-o", "page.html", *options)
        return self.open(Path("page.html").resolve().as_uri())

    def rows(self, table):
        """A cell is its exact figure, or else its text."""
        return self(
            "evaluate",
            f"""[...document.querySelectorAll("#{table} tbody tr")].map(row =>
            [...row.cells].map(cell => cell.firstChild?.value === undefined ? cell.textContent : +cell.firstChild.value))""",
        )

    def figures(self, selector):
        return self(
            "evaluate",
            f'[...document.querySelectorAll("{selector} data")].map(data => +data.value)',
        )

    def point_at(self, selector, share, y):
        box = self(
            "evaluate",
            f"""(it => (it.scrollIntoView({{block: "nearest"}}), it.getBoundingClientRect().toJSON()))
            (document.querySelector("{selector}"))""",
        )
        self("mouse.move", box["x"] + share * box["width"], box["y"] + y)

    def click_at(self, selector, share, y):
        self.point_at(selector, share, y)
        self("mouse.down"), self("mouse.up")

    def names(self, table, part="textContent"):
        """Of the functions in a table, without their callers and kinds."""
        return self(
            "evaluate",
            f"""[...document.querySelectorAll("#{table} tbody td.name")]
            .map(cell => cell.querySelector("[title]").{part})""",
        )

    def state(self, key):
        return self("evaluate", f'new URLSearchParams(location.hash.slice(1)).get("{key}")')

    def agrees_with(self, report):
        total, error = self.figures("#total")
        assert total == pytest.approx(report["total"], abs=2)
        assert error == pytest.approx(report["error"], rel=0.02, abs=2 + 1e-5 * total)
        expected = [site for site in report.get("states") or report["sites"] if site["value"] > 0]
        rows = self.rows("sites")
        assert len(rows) == min(len(expected), 100)
        for (value, error, *_), function in zip(rows, self.names("sites", "title")):
            assert any(
                site["function"] == function
                and abs(site["value"] - value) <= 2
                and error == pytest.approx(site["error"], rel=0.02, abs=2 + 1e-5 * total)
                for site in expected
            ), (function, value, error)


@contextmanager
def opened(browser):
    page = Page(browser)
    yield page
    page.close()
    assert page.errors == []


def serve(*words, **how):
    return start(DOWSE, "view", *words, "--no-browser", **how).stdout.readline().strip()
