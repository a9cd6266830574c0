"""The HTML pages, in headless Chromium."""

import shutil

import numpy as np
import pytest

MARKUP = "<img src=x onerror=alert(1)><script>&amp;\"'"
LINE = f"</span></p>{MARKUP} Señor 漢字 🙂\n"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """visit(path) opens a page, which must ask for no other file and log no error."""
    page = browser.new_page()
    events = []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))

    def open_page(path):
        page.goto(path.as_uri())
        assert events == [page.url]
        events.clear()
        return page

    yield open_page
    page.close()


@pytest.fixture(scope="module")
def pages(evaluate, lockstep, other_model, tmp_path_factory):
    """An evaluation that fails its gate, and a drift summary that fails. Their names and text hold markup."""
    folder = tmp_path_factory.mktemp("pages")
    (folder / f"{MARKUP}.txt").write_text(LINE * 20)
    model = shutil.copytree(other_model, folder / MARKUP)
    flags = dict(subject=model, data=folder / f"{MARKUP}.txt", seq_len=160, max_ratio=0.01, status=1)
    reference = evaluate(**flags)
    narrow = evaluate(**flags, dtype="bfloat16", assurance="off", report_out=folder / f"report {MARKUP}")
    assert (
        lockstep("drift", reference.folder, narrow.folder, "--bands=fp32", "--summary-out", folder).returncode
        == 1
    )
    return {"evaluation": narrow.folder / "evaluation.html", "drift": folder / "drift.html"}


@pytest.fixture(params=["evaluation", "drift"])
def page(request, visit, pages):
    return visit(pages[request.param])


def test_the_verdict_comes_first(page):
    assert page.inner_text("main > :first-child h1").startswith("FAIL")
    assert "Calibration only" in page.inner_text("header")
    assert page.locator("h2").all_inner_texts()[1:4] == [
        "Paired differences",
        "Spread over the tokens",
        "Worst windows",
    ]
    assert "nan" not in "".join(svg.inner_html() for svg in page.locator("svg").all())


def test_names_and_text_stay_text(page):
    assert page.locator("img, script").count() == 0
    assert MARKUP in page.inner_text("header")
    assert (
        all(LINE in text for text in page.locator(".text").all_text_contents())
        and page.locator(".text").count()
    )


def test_light_dark_narrow_and_printed(page):
    def brightness(of):
        colour = page.evaluate(f"getComputedStyle(document.body).{of}")
        return np.mean([int(part) for part in colour[4:-1].split(",")])

    for media, scheme, dark in [
        ("screen", "light", False),
        ("screen", "dark", True),
        ("print", "dark", False),
    ]:
        page.emulate_media(media=media, color_scheme=scheme)
        assert (brightness("color") - brightness("backgroundColor")) * (1 if dark else -1) > 180
    assert page.pdf().startswith(b"%PDF")
    for media, width, selector in [("screen", 360, "html"), ("print", 720, "html, .wide")]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.eval_on_selector_all(selector, "all => all.every(e => e.scrollWidth <= e.clientWidth)")


def test_the_drift_page_shows_each_band_and_what_differed(visit, pages):
    page = visit(pages["drift"])
    assert page.locator("tr", has_text="token_rms").locator("circle.fail").count() == 1
    assert page.locator("tr", has_text="lockstep.dtype").locator("td").all_inner_texts()[1:] == [
        "float32",
        "bfloat16",
    ]


def test_the_figures_are_the_reports(visit, evaluate, other_model):
    result = evaluate(subject=other_model)
    page = visit(result.folder / "evaluation.html")
    low, high = result.report["primary_metric"]["ci"]
    assert f"from {low:.3g} to {high:.3g}" in page.locator("figcaption").first.inner_text()
    worst = abs((result.losses - result.tokens["baseline_loss"]).sum(1)).argmax()
    assert page.locator("figure:has(.text) figcaption").first.inner_text().startswith(f"Window {worst} ")
    assert page.locator(".text").first.text_content().encode() == bytes(result.tokens["ids"][worst].tolist())


def test_one_model_and_ready_ids(visit, evaluate, tmp_path):
    folder = evaluate(report_out=tmp_path / "report").folder
    np.save(tmp_path / "ids.npy", np.full(256, 65))
    page = visit(evaluate(data=tmp_path / "ids.npy", report_out=folder).folder / "evaluation.html")
    assert "All 248 tokens have the same bits" in page.inner_text("main")
    assert page.locator(".text").first.text_content().startswith("[65] [65]")
    assert not (folder / "spellings.safetensors").exists()


def fits_a_phone(page, selector):
    page.set_viewport_size({"width": 360, "height": 800})
    right_edges = page.eval_on_selector_all(selector, "all => all.map(e => e.getBoundingClientRect().right)")
    return page.evaluate("document.documentElement.scrollWidth") <= 360 and 0 < max(right_edges) <= 360


def test_the_page_of_a_kl(visit, evaluate, other_model, tmp_path):
    (tmp_path / "corpus.txt").write_text(f"{MARKUP} plain text.\n" * 40)
    result = evaluate(subject=other_model, kl=True, data=tmp_path / "corpus.txt", seq_len=150)
    page = visit(result.folder / "evaluation.html")
    assert f"mean KL is {result.divergence['kl_mean']:.3g} nats" in page.inner_text("h1")
    bars = page.locator(".plot rect title").all_text_contents()
    assert sum(int(bar.split()[0]) for bar in bars) == 4 * 149
    assert "nan" not in "".join(svg.inner_html() for svg in page.locator("svg").all())

    kl, ids = (result.tokens[name][4:].ravel() for name in ("kl", "ids"))
    moved = ids[np.argsort(-kl, kind="stable")[:8]]
    assert page.locator(".marked").all_text_contents() == [chr(token) for token in moved]
    assert page.locator("img, script").count() == 0
    assert fits_a_phone(page, ".plot, .plot text, .text, section:first-of-type td")


def test_the_page_of_a_sweep(visit, job, as_sweep, tiny_model, other_model, tmp_path):
    named = shutil.copytree(other_model, tmp_path / MARKUP)
    page = visit(as_sweep(job(max_kl=0.01), [named, tiny_model]).run(status=1).folder / "sweep.html")
    assert page.inner_text("h1") == "FAIL: 1 of 2 subjects passed the gates."
    assert page.locator("img, script").count() == 0 and MARKUP in page.inner_text("li")
    failed, passed = (page.locator(f".plot circle.{name}").bounding_box() for name in ("fail", "pass"))
    assert failed["y"] < page.locator(".plot .mean").bounding_box()["y"] < passed["y"]
    assert fits_a_phone(page, ".plot, .plot text, li, td")
    page.locator("a").first.click()
    assert page.inner_text("h1").startswith("FAIL: the mean KL")


@pytest.mark.parametrize("count", [1, 2])
def test_the_page_of_a_pack(visit, evaluate, instrument, other_model, keys, tmp_path, count):
    reports = [evaluate(subject=other_model, numerics=numerics).folder for numerics in ["exact", "native"]]
    signer = instrument("pack", *reports[:count], "--key", keys[0], "--out", tmp_path / "pack")["signer"]
    page = visit(tmp_path / "pack/index.html")
    assert signer in page.inner_text("section:first-of-type")
    assert fits_a_phone(page, "code, td, svg")
    assert page.locator("a").count() == count
    page.locator("a").last.click()
    assert ["exact", "native"][count - 1] + " float32" in page.inner_text("header")
