"""Each kind of report in a real browser: wide, narrow, dark and printed."""

import shutil
import subprocess
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from probing.findings import analyse
from probing.report.folder import write_alone
from probing.report.sections.contents import document
from probing.store import Store
from tests.analysis import runs
from tests.analysis.simulate import BROWSER_FLAGS, grid, result, scores

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

# What the first screen must say.
FOUND = {
    "languages": ["decodable from mBERT in all 3 data sets", "French", "control task"],
    "two_models": ["best layer of mBERT is 7", "clearly more information than small-model"],
    "known_truth": ["The true information is", "the probe misses", "by selectivity"],
    "coded_and_conditioned": ["mBERT layer 7 adds", "a compression of"],
    "incomplete": ["Incomplete sweep", "8 of 28"],
    "transfer": ["best layer is 1", "On alike, it holds", "On negated, the direction inverts"],
    "regression": ["On test, R2 is", "best layer is 1"],
    "study": ["2x160, lr 0.0001, 24,000 steps", "best layer of mBERT is 6", "Spearman's rho"],
}
QUICK = ("two_models", "transfer")  # the others are left to CI
MARKS = str.maketrans("*†‡", "   ")
OPEN_FOLDS = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
CUT_OFF = """[...document.querySelectorAll('figure')].filter(figure =>
    [...figure.querySelectorAll('table, img')].some(part =>
        part.getBoundingClientRect().right > figure.getBoundingClientRect().right + 1)
).map(figure => figure.id || figure.className)"""


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test if that logs, errs, or asks for any other file."""
    problems, pages = [], []

    def visit(path, **options):
        pages.append(page := browser.new_page(viewport={"width": 1440, "height": 800}, **options))
        for event in ("console", "pageerror", "dialog", "requestfailed"):
            page.on(event, lambda problem: problems.append(problem))
        own = ("data:", path.as_uri())
        page.on("request", lambda asked: asked.url.startswith(own) or problems.append(asked))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in FOUND],
)
def report(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / f"{request.param}.html"
    if request.param == "study":
        run = analyse(Store(Path(__file__).parents[2] / "study").read().values())
    else:
        run = getattr(runs, request.param)()
    return run.report(path) if hasattr(run, "report") else write_alone(document(run), path)


def test_wide_the_first_screen_says_what_was_found(report, visit):
    page = visit(report)
    seen = page.locator("#answer :is(.flag, h1, li, table, img, .legend)").all()
    assert max(box["y"] + box["height"] for box in (each.bounding_box() for each in seen)) <= 800
    said = " ".join(" ".join(filter(None, (each.inner_text() for each in seen))).split())
    assert [words for words in FOUND[report.stem] if words not in said] == []
    assert page.locator("#answer img").count() == 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "Information: " in page.inner_text("#answer")
    assert report.stat().st_size <= 3e6

    page.evaluate(OPEN_FOLDS)
    numbers = page.locator("figcaption strong").all_inner_texts()
    for kind in ("Table", "Figure"):
        own = [number for number in numbers if number.startswith(kind)]
        assert own == [f"{kind} {at + 1}." for at in range(len(own))]
    page.click("nav a:last-child")
    assert page.locator("nav").bounding_box()["y"] == 0
    assert 0 < page.locator("h2").last.bounding_box()["y"] < 800


def test_narrow_nothing_is_cut_off_and_a_phone_keeps_the_rows_names(report, visit):
    page = visit(report)
    page.evaluate(OPEN_FOLDS)
    for width in (1440, 1200, 1024, 720):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CUT_OFF) == [], width

    page.set_viewport_size({"width": 340, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    before = [each.bounding_box()["x"] for each in page.locator("thead th:first-child").all()]
    moved = "[...document.querySelectorAll('.scroll')].map(s => (s.scrollLeft = 999, s.scrollLeft))"
    assert any(page.evaluate(moved))
    after = [each.bounding_box()["x"] for each in page.locator("thead th:first-child").all()]
    assert after == pytest.approx(before, abs=1)


def test_dark_the_text_and_the_figures_are_light_on_dark(report, visit):
    page = visit(report, color_scheme="dark")
    for part in ("#answer table", "#answer .panels"):
        shades = np.asarray(Image.open(BytesIO(page.locator(part).screenshot())).convert("L"))
        assert np.median(shades) < 50
        assert np.mean(shades > 150) > 0.003


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler's pdftotext on PATH")
def test_printed_every_fold_is_open_and_every_column_is_there(report, visit):
    page = visit(report)
    page.pdf(path=(pdf := report.with_suffix(".pdf")), format="A4")
    printed = subprocess.check_output(["pdftotext", "-raw", pdf, "-"], text=True)
    page.evaluate(OPEN_FOLDS)
    wanted = page.locator("figcaption strong, td.n:last-child").all_inner_texts()
    words = set(printed.translate(MARKS).split())
    assert {word for text in wanted for word in text.translate(MARKS).split()} <= words
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 707, "height": 800})  # A4, less the margins
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.slow
def test_two_thousand_settings_sort_and_filter_with_few_rows_in_the_page(visit, tmp_path):
    recipes = grid(rates=[1e-3], regimes=[(0, steps) for steps in range(1, 183)])
    losses = np.random.default_rng(0).permutation(len(recipes)) / 1000
    analysis = analyse(
        result(fit, scores(0.9, 0.5, blocks=2), scores(0.9, loss, blocks=2))
        for fit, loss in zip(recipes, losses, strict=True)
    )
    page = visit(write_alone(document(analysis), tmp_path / "page.html"))
    listing, linear = page.locator(".listing"), analysis.criteria.query("layers == 0")

    def ids():
        return listing.locator("tbody td:nth-child(3)").all_inner_texts()

    assert listing.locator("output").inner_text() == "20 of 2,002 rows."
    listing.get_by_label("probe").select_option("linear")
    assert ids() == linear.nsmallest(20, "dev_loss").id.tolist()
    listing.get_by_role("button", name="dev loss").dblclick()
    assert ids() == linear.nlargest(20, "dev_loss").id.tolist()
    listing.get_by_role("button", name="training").click()  # 2 comes before 10
    assert ids() == linear.nsmallest(20, "max_steps").id.tolist()
    listing.get_by_role("button", name="Show more").click()
    assert len(ids()) == 100
    listing.get_by_role("searchbox").fill("LINEAR 177 steps")
    assert linear.query("max_steps == 177").id.item() in ids()
    assert len(ids()) < 5
