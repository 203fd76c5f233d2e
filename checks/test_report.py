"""`perceptd report`, in headless Chromium."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import perceptd

MARKUP = [
    "<script>document.title='x'</script>",
    '"><img src=//localhost:1/x>',
    "</title></svg>&amp;",
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def open_report(browser, server, *arguments):
    made = server.run("report", *arguments)
    assert made.returncode == 0, made.stderr
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((server.folder / "report.html").as_uri())
    assert len(requests) == 1
    assert page.locator("script, img, link, iframe").count() == 0
    assert "NaN" not in page.content() and "inf" not in page.content()
    return page


@pytest.mark.parametrize("more_classes", [0, 73])
def test_labels_and_names_that_hold_markup_are_text(browser, server, client, more_classes):
    labels = np.array([*MARKUP, "迷惑メール", *(f"class {n}" for n in range(more_classes))])
    table = pd.DataFrame(RANDOM.random((2000, 2)), columns=["<b>x</b>", "幅"])
    y = pd.Series(labels[(table["<b>x</b>"] * len(labels)).astype(int)], name="label")
    client.train("<i>m</i>", table, y, algorithm="logistic", bins=4, pairs=[tuple(table)])
    table.assign(label=y).to_csv(server.folder / "<u>rows.csv", index=False)

    page = open_report(browser, server, "<i>m</i>", "<u>rows.csv")

    assert page.title() == "<i>m</i> · perceptd" and page.inner_text("h1") == "<i>m</i>"
    assert page.locator("b, u, h1 i").count() == 0
    for section in ("regions", "confusion", "classes", "features"):
        text = page.text_content(f"#{section}")
        assert all(label in text for label in labels[:4]), section
    assert "<b>x</b>" in page.text_content("#curves") and "幅" in page.text_content("#curves")
    assert page.locator("#regions circle").count() == 2000


def test_a_job_that_diverged_is_drawn_on_a_log_scale(browser, server, client):
    x = RANDOM.random((100, 3))
    with pytest.raises(perceptd.JobFailed):
        client.train("m", x, x[:, 0], algorithm="adaline", features="raw", learning_rate=0.03)

    page = open_report(browser, server, "m")

    assert "no version" in page.inner_text("header")
    assert "diverged" in page.inner_text("#training")
    assert "loss (log scale)" in page.text_content("#training svg")


def test_versions_are_measured_side_by_side(browser, server, client):
    table = pd.DataFrame(RANDOM.random((300, 3)), columns=["a", "b", "y"])
    table["y"] = 5 * table.a
    table.to_csv(server.folder / "rows.csv", index=False)
    for l2 in (1000, 0.001):
        client.train("m", table[["a", "b"]], table.y, algorithm="ridge", l2=l2)

    page = open_report(browser, server, "m", "rows.csv")

    cells = page.locator("#versions tr:last-child td").all_inner_texts()
    expected = [client.evaluate("m", table, table.y, version=number).rmse for number in (2, 1)]
    assert np.allclose(list(map(float, cells)), expected, rtol=1e-3)
