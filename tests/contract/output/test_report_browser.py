import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

import fdro_cvx as fd

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="chromium is not on PATH")

LABELS = ["<script>document.title = 'run'</script>", "</pre><img src=x>", "$x^$ 東京 \x07", "w" * 120]
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Chromium's window cannot be as narrow as a phone, so the page is measured in frames.
FRAMES = """<body><script>
onload = () => document.body.replaceChildren(JSON.stringify([...document.querySelectorAll("iframe")].map(
  ({contentDocument: page, contentWindow: view}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth > 0 && image.src.startsWith("data:")),
    scripts: page.scripts.length,
    requests: view.performance.getEntriesByType("resource").length,
    title: page.title,
    text: page.body.innerText,
  }))))
</script>"""


@pytest.fixture
def chromium(tmp_path):
    flags = [*FLAGS, f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")

    def run(*arguments):
        command = [PROGRAM, *flags, *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout

    return run


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    rows = [
        (group, action, won, 50 + won * 10 * (first + 5 * (first == second)))
        for first, group in enumerate(LABELS)
        for second, action in enumerate(LABELS)
        for won in (0, 1)
    ]
    frame = pd.DataFrame(rows, columns=["<b>group", "<i>action", "<u>$won^$", "n"])
    log = fd.BanditLog(frame, context=["<b>group"], action="<i>action", reward="<u>$won^$", count="n")
    shift = {"context_set": fd.KLBall([0, 0.1]), "reward_set": fd.KLBall(0)}
    fit = fd.learn_policy(log, fd.Tree(), **shift)
    policies = {LABELS[0]: fit.sel(context_radius=0.1), LABELS[3]: "logging"}
    with pytest.warns(fd.AccuracyWarning, match="optimistic"):
        comparison = fd.compare_policies(log, policies, baseline=LABELS[3], **shift)
    path = tmp_path_factory.mktemp("report") / "report.html"
    fd.write_report(
        fit.assign_attrs(warnings=LABELS[1]), path, comparison=comparison, command=" ".join(LABELS)
    )
    return path


def test_page_fits_phones_and_desktops_and_labels_stay_text(chromium, page, tmp_path):
    source = html.escape(page.read_text("utf-8"))
    frames = "".join(f'<iframe width="{width}" srcdoc="{source}"></iframe>' for width in (360, 1200))
    (harness := tmp_path / "frames.html").write_text(f'<meta charset="utf-8">{FRAMES}{frames}', "utf-8")
    shown = re.search("<body>(.*)</body>", chromium("--dump-dom", harness.as_uri()), re.DOTALL)[1]
    phone, desktop = json.loads(html.unescape(shown))
    for view in (phone, desktop):
        assert (view["overflow"], view["scripts"], view["requests"]) == (0, 0, 0)
        assert view["images"] == [True] * 3
        assert view["title"] == "Policy report: choosing “<i>action”"
        assert all(label in view["text"] for label in [*LABELS[:2], "<b>group", "<u>$won^$"])


def test_page_prints_on_a_few_sheets(chromium, page, tmp_path):
    chromium(f"--print-to-pdf={tmp_path / 'report.pdf'}", page.as_uri())
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 7
