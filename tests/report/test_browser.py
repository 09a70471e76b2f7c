"""The report as headless Chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pmlik.report.page import Section, Table
from pmlik.report.render import render

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH, so the layout is unchecked")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# Chromium's window cannot be as narrow as a phone, but a frame can. With srcdoc, its page may be read.
PROBE = """<!DOCTYPE html><meta charset="utf-8"><pre id="found"></pre>
<iframe style="width: {width}px; height: 700px; border: 0" srcdoc="{page}" onload="
const page = this.contentDocument, root = page.documentElement, all = [...page.images];
found.textContent = JSON.stringify({{
  width: this.contentWindow.innerWidth,
  overflow: root.scrollWidth - root.clientWidth,
  images: all.map(image => image.naturalWidth),
  narrowest: Math.min(...all.map(image => image.clientWidth)),
  markup: page.querySelectorAll('b, i, u, script').length,
  title: page.title,
  labels: [...page.querySelectorAll('tbody th')].map(cell => cell.textContent),
}})"></iframe>"""


def inspect(page, width, folder):
    probe, profile = folder / "probe.html", folder / "profile"
    probe.write_text(PROBE.format(width=width, page=html.escape(page)), encoding="utf-8")
    profile.mkdir()
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS.split(), *as_root, f"--user-data-dir={profile}", "--dump-dom", probe.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', shown)[1]))


@pytest.mark.parametrize("width", [375, 1200])
def test_the_page_fits_shows_its_images_and_keeps_names_as_text(written, width, tmp_path):
    found = inspect(written[1].read_text(encoding="utf-8"), width, tmp_path)
    assert (found["width"], found["overflow"]) == (width, 0)
    assert len(found["images"]) > 15
    assert min(found["images"]) > 0
    assert found["narrowest"] > 320
    assert found["markup"] == 0
    assert found["title"] == "</title><u>Survey</u>"
    assert {"<b>", "level[<i>a</i>]", "level[年齢]"} <= set(found["labels"])


def test_a_hundred_parameters_fit_a_phone(written, tmp_path):
    report, labels = written[0], [f"{'name' * 20}{at}" for at in range(100)]
    verdicts = [replace(report.answer.verdicts[0], label=label) for label in labels]
    table = Table(pd.DataFrame(np.full((100, 12), -1.234e-7), labels))
    wide = replace(
        report, answer=replace(report.answer, verdicts=verdicts), sections=[Section("wide", "Wide", [table])]
    )
    found = inspect(render(wide), 375, tmp_path)
    assert (found["overflow"], found["labels"]) == (0, labels)
