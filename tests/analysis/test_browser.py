"""Each kind of report in a real browser: wide, narrow, dark and printed."""

import re
import shutil
import subprocess
from dataclasses import replace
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
from tests.analysis.simulate import BERT, BROWSER_FLAGS, SHAPES, grid, result, scores, simulate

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
DRAWN = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
# For each table: how many columns end past its place, and what stands above it.
BEYOND = """[...document.querySelectorAll('.scroll')].map(box => [
    [...box.querySelectorAll('thead th')].filter(heading =>
        heading.getBoundingClientRect().right > box.getBoundingClientRect().right + 1).length,
    box.previousElementSibling.checkVisibility() ? box.previousElementSibling.innerText : ''])"""
# For each row whose verdict is out of sight: that verdict, and what stands under the row's name.
VERDICTS = """[...document.querySelectorAll('.scroll')].flatMap(box => {
    const at = [...box.querySelectorAll('thead th')].findIndex(each => each.innerText == 'verdict');
    const edge = box.getBoundingClientRect().right + 1;
    return [...box.querySelectorAll('tbody tr')].map(row => row.cells)
        .filter(cells => cells[at]?.getBoundingClientRect().right > edge)
        .map(cells => [cells[at].innerText, getComputedStyle(cells[0], '::after').content]);
})"""
needs_poppler = pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext on PATH")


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
        assert own == [f"{kind} R{at + 1}." for at in range(len(own))]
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


def test_on_a_phone_no_table_looks_complete_unless_it_is(report, visit):
    page = visit(report)
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate(OPEN_FOLDS)
    page.evaluate(DRAWN)
    for hidden, said in page.evaluate(BEYOND):
        assert said.startswith(f"{hidden} more column") if hidden else not said
    verdicts = [pair for pair in page.evaluate(VERDICTS) if pair[0] not in ("", "-")]
    assert all(verdict in repeated for verdict, repeated in verdicts)
    assert verdicts or report.stem != "two_models"

    button = page.locator(".beyond:visible").first
    for _ in range(10):
        if "more column" in button.inner_text():
            button.press("Enter")
            page.evaluate(DRAWN)
    assert button.inner_text() == "← Back to the first columns"


def test_the_pages_own_tables_and_figures_are_not_named_like_the_papers(report, visit):
    page = visit(report)
    page.evaluate(OPEN_FOLDS)
    text = page.inner_text("main")
    cited = re.findall(r"(?:Table|Figure)s? \d[\d, -]*(.{0,18})", text)
    assert set(cited) <= {"of Zhu and Rudzicz"}
    headings = page.locator("thead th").all_inner_texts()
    assert all("information gain" in each for each in headings if "gain" in each)
    if "information gain" in text.lower():
        assert "whereas information sets it against the prior" in text


def test_dark_the_text_and_the_figures_are_light_on_dark(report, visit):
    page = visit(report, color_scheme="dark")
    for part in ("#answer table", "#answer .panels"):
        shades = np.asarray(Image.open(BytesIO(page.locator(part).screenshot())).convert("L"))
        assert np.median(shades) < 50
        assert np.mean(shades > 150) > 0.003


@needs_poppler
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
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert "200 of 2,002 rows. The other 1,802 are not printed." in listing.inner_text()
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    listing.get_by_label("probe").select_option("linear")
    assert ids() == linear.nsmallest(20, "dev_loss").id.tolist()
    listing.get_by_role("button", name="dev loss").dblclick()
    assert ids() == linear.nlargest(20, "dev_loss").id.tolist()
    listing.get_by_role("button", name="training").click()  # 2 comes before 10
    assert ids() == linear.nsmallest(20, "max_steps").id.tolist()
    listing.get_by_role("button", name="Show more").click()
    assert len(ids()) == 100
    listing.get_by_role("searchbox").fill("LINEAR 177 steps")
    assert ids() == [linear.query("max_steps == 177").id.item()]


@pytest.fixture(scope="module")
def settings_page(tmp_path_factory):
    """The page of 3 layers by 3 rates by 3 budgets, whose numbers turn up in each other's place."""
    rates, budgets = [1e-3, 3e-4, 5e-5], [(0, 6), (0, 500), (0, 12000)]
    recipes = [
        fit
        for layer in (1, 6, 12)
        for fit in grid(vectors=replace(BERT, layer=layer), shapes=SHAPES[:1], rates=rates,
                        regimes=budgets)
    ]  # fmt: skip
    whole = document(analyse(simulate(recipes, seeds=(1,))))
    sections = [section for section in whole.sections if section.name == "All settings"]
    content = replace(whole, answer=replace(whole.answer, chart=None), sections=sections)
    return write_alone(content, tmp_path_factory.mktemp("settings") / "page.html")


def column(page, name):
    at = page.locator(".listing thead th").all_inner_texts().index(name)
    return page.locator(f".listing tbody tr > :nth-child({at + 1})").all_inner_texts()


def test_a_filters_number_matches_whole_and_stays_with_its_word(settings_page, visit):
    page = visit(settings_page)
    for query, layers, rows in [
        ("mBERT layer 6", {6}, 9),
        ("layer 1 bert", {1}, 9),
        ("English linear layer 12", {12}, 9),  # all rows share these, so only the caption has them
        ("layer 500", set(), 0),
        ("12000 steps lr 1e-3", {1, 6, 12}, 3),
        ("layer 6, lr 0.0003, 12,000 steps", {6}, 1),
    ]:
        page.get_by_role("searchbox").fill(query)
        found = column(page, "model")
        assert (set(found), len(found)) == ({f"mBERT layer {n}" for n in layers}, rows), query


def test_rates_and_budgets_sort_as_numbers_and_intervals_are_written_out(settings_page, visit):
    page = visit(settings_page)
    rates, budgets = ("5e-05", "0.0003", "0.001"), ("6", "500", "12,000")
    ordered = [f"lr {rate}, {steps} steps" for rate in rates for steps in budgets]
    assert page.get_by_label("training").locator("option").all_inner_texts()[1:] == ordered
    page.get_by_label("model").select_option("mBERT layer 6")
    page.get_by_role("button", name="training").press("Enter")
    assert column(page, "training") == ordered
    assert all(re.fullmatch(r"[\d.]+\s+\[[\d.]+, [\d.]+\]", c) for c in column(page, "accuracy"))


def test_after_back_the_menus_and_the_table_are_as_they_were_left(settings_page, visit):
    page = visit(settings_page)
    page.get_by_label("model").select_option("mBERT layer 6")
    page.get_by_role("searchbox").fill("500 steps")
    page.get_by_role("button", name="training").dblclick()
    left = column(page, "id")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    assert page.get_by_label("model").input_value() == "mBERT layer 6"
    assert page.get_by_role("searchbox").input_value() == "500 steps"
    assert column(page, "id") == left and len(left) == 3


def printed(page, path):
    page.pdf(path=path, format="A4")
    return " ".join(subprocess.check_output(["pdftotext", "-raw", path, "-"], text=True).split())


@needs_poppler
def test_a_print_has_the_rows_that_the_screen_leaves_out_and_names_its_filters(
    settings_page, visit, tmp_path
):
    page = visit(settings_page)
    text = printed(page, tmp_path / "all.pdf")
    assert "27 of 27 rows." in text and len(set(re.findall(r"s[0-9a-f]{9}", text))) == 27
    assert len(column(page, "id")) == 20
    page.get_by_label("model").select_option("mBERT layer 6")
    assert "filtered from 27 by: mBERT layer 6." in printed(page, tmp_path / "some.pdf")
