"""How quickly the browser UI shows large captures."""

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import timing
from browser import Browser
from rows import Row
from subjects import CAPTURE, DOWSE, built, dowse

# Both end once the frame has been handed to the screen.
AFTER_FRAME = "await new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
PAINTED = f"""(async () => {{
    while (!document.getElementById("flame")) await new Promise(done => setTimeout(done, 1));
    {AFTER_FRAME}; return performance.now() }})()"""
ZOOM = f"""(async () => {{
    const flame = document.getElementById("flame"), {{left, top}} = flame.getBoundingClientRect();
    const start = performance.now(), before = location.hash;
    flame.dispatchEvent(new MouseEvent("click", {{clientX: left + 2, clientY: top + ROW * 20 + 9}}));
    if (location.hash === before) throw new Error("no box there");
    {AFTER_FRAME}; return performance.now() - start }})()"""


def _paint_and_zoom_ms(address: str, runs: int) -> tuple[float, float]:
    paints, zooms = [], []
    with closing(Browser()) as browser:
        for _ in range(runs):
            browser("goto", "about:blank")
            browser("goto", address)
            paints.append(browser("evaluate", PAINTED))
            zooms += [browser("evaluate", ZOOM.replace("ROW", str(row))) for row in (7, 10, 13)]
    return statistics.median(paints), statistics.median(zooms)


def page() -> Iterator[Row]:
    timing.run(dowse("--exact"), built("many_stacks", 100_000))
    timing.seconds([DOWSE, "export", CAPTURE, "-o", "page.html"])
    paint, zoom = _paint_and_zoom_ms(Path("page.html").resolve().as_uri(), 5)
    yield Row("Page of 100,000 stacks: first paint", paint, 1000, "{:.0f} ms")
    yield Row("Page of 100,000 stacks: zoom", zoom, 50, "{:.0f} ms")
    yield Row("Page of 100,000 stacks: size", os.path.getsize("page.html") / 1e6, 5, "{:.2f} MB")

    timing.run(dowse("--exact"), built("many_stacks", 1_000_000))
    start = time.monotonic()
    with subprocess.Popen(
        [DOWSE, "view", CAPTURE, "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as view:
        assert view.stdout
        address = view.stdout.readline().strip()
        ready = time.monotonic() - start
        try:
            paint, zoom = _paint_and_zoom_ms(address, 2)
        finally:
            view.terminate()
    yield Row(
        "`view` of 1 million stacks: command to first paint", ready + paint / 1000, 10, "{:.1f} s"
    )
    yield Row("`view` of 1 million stacks: zoom", zoom, 200, "{:.0f} ms")
