"""`report.html` in headless Chromium, and the figures."""

import dataclasses
import shutil

import pytest

from aac.common.files import write_csv
from aac.data.corpus import Split
from aac.reports.analysis import Options
from aac.reports.figures.drawing import styled
from aac.reports.figures.sweep import lambda_plot, learning_curves
from aac.reports.folder import install
from aac.reports.publish import prepare_report, publish_report
from aac.reports.rows import Files
from aac.reports.sources.clips import clips_folder, clips_key, keep_clips, read_clips
from aac.store.report_index import ReportIndex
from tests.reports.made_up import AWKWARD, analysis_of, blocks_of, m_lambda_rows, row, sweep_of

MARKUP = "<img src=x onerror=\"document.title='run'\"> & </td>"
# No name resolves, so neither the page nor the browser's own services can reach any host.
OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *("--no-proxy-server", "--disable-background-networking", "--disable-component-update"),
    *("--disable-sync", "--disable-quic", "--disable-gpu", "--no-first-run"),
]


def history(seed):
    return lambda: [
        {"caption_loss": 4 / epoch + seed, "val_cider_d": epoch / 10} for epoch in (1, 2)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, corpus):
    """A report whose corpus has gone since the sweep ran."""
    root = tmp_path_factory.mktemp("root")
    clips = [
        dataclasses.replace(clip, path=root / clip.name, captions=(*clip.captions, MARKUP))
        for clip in corpus.test.clips[:2]
    ]
    for ours, theirs in zip(clips, corpus.test.clips, strict=False):
        shutil.copy(theirs.path, ours.path)
    keep_clips(root, test := Split("test", tuple(clips)))
    for clip in clips:
        clip.path.unlink()
    rows = m_lambda_rows() + [row(name, 0, None, axes={"preset": name}) for name in AWKWARD]
    for index, run in enumerate(rows):
        paths = root / f"{index}.csv", root / f"{index}-scores.csv"
        files = Files(*paths, clips_folder(root, clips_key(test)))
        scores = [(clips[0].name, run.test.get("cider_d")), (clips[1].name, 1 - index / 100)]
        write_csv(files.per_clip, ["file_name", "cider_d"], scores)
        captions = [(clip.name, f"{run.config} {clip.name} {MARKUP}") for clip in clips]
        write_csv(files.captions, ["file_name", "caption_predicted"], captions)
        more = {"files": files, "history": history(run.seed), "cost": {"train_seconds": 9}}
        rows[index] = dataclasses.replace(run, **more)
    (root / "figure-pivot-a-b.pdf").touch()
    install(root, ["figure-pivot-a-b.pdf"], root / "report", ReportIndex())
    (root / "report" / "figure-mine.pdf").touch()
    publish_report(prepare_report([sweep_of({}, rows, name=MARKUP)], Options()), root / "report")
    return root / "report"


@pytest.fixture(scope="module")
def page(folder, tmp_path_factory):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    alone = shutil.copy(folder / "report.html", tmp_path_factory.mktemp("alone"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        opened = browser.new_page(offline=True)
        opened.trouble, opened.fetched = [], []
        opened.on("pageerror", lambda error: opened.trouble.append(error))
        opened.on("console", lambda message: opened.trouble.append(message.text))
        opened.on("request", lambda request: opened.fetched.append(request.url.partition(":")[0]))
        opened.goto(f"file://{alone}")
        yield opened
        browser.close()


def test_the_page_needs_nothing_else_and_its_text_stays_text(page):
    assert page.trouble == [] and [kind for kind in page.fetched if kind != "data"] == ["file"]
    assert page.title() == MARKUP and page.locator("script").count() == 1
    assert page.locator("#scores td:first-child").all_text_contents()[-4:] == AWKWARD
    drawn = page.eval_on_selector_all("img", "all => all.map(i => [i.id, i.naturalWidth > 300])")
    assert drawn == [["lambda", True], ["learning-curves", True]]
    assert "9.0 s" in page.locator("#cost").inner_text()


def test_a_click_sorts_by_value_and_keeps_empty_cells_last(page):
    def order(heading):
        page.locator("#scores").get_by_role("button", name=heading).click()
        return page.locator("#scores td:first-child").all_text_contents()

    falling, rising = order("CIDEr-D"), order("CIDEr-D")
    assert falling[0] == rising[4] == "m=4,lambda=1" and rising[0].startswith("lambda=0")
    assert falling[5:] == rising[5:] and set(rising[5:]) == set(AWKWARD)
    assert order("configuration")[1:3] == ["m=2,lambda=0.5", "m=2,lambda=1"]


def test_a_click_sorts_each_block_apart_and_each_has_its_own_figures(page, tmp_path):
    scores = {MARKUP: [0.1, 0.3], "b": [0.2, 0.4]}
    rows = {name: [row(f"c{v}", 0, v, history=history(0)) for v in scores[name]] for name in scores}
    publish_report(prepare_report(blocks_of(rows), Options(metrics=("cider_d",))), tmp_path)
    other = page.context.browser.new_page(offline=True)
    other.goto(f"file://{tmp_path}/report.html")
    other.locator("#scores").get_by_role("button", name="CIDEr-D").click()
    firsts = other.locator("#scores tbody tr > :first-child").all_text_contents()
    assert [text.partition(" (")[0] for text in firsts] == [
        MARKUP,
        "c0.3",
        "c0.1",
        "b",
        "c0.4",
        "c0.2",
    ]
    assert (
        other.locator("img").count() == 2 == len([*tmp_path.glob("figure-learning-curves-*.pdf")])
    )
    other.close()


def test_heat_maps_darken_with_the_score_and_with_significance(page):
    def lightness(selector):
        script = "all => all.map(c => [c.textContent, getComputedStyle(c).backgroundColor])"
        cells = page.eval_on_selector_all(f"{selector} td[style]", script)
        return {text: sum(map(int, colour[4:-1].split(","))) for text, colour in cells}

    pivot = lightness("#pivot-m-lambda")
    assert len(pivot) == 4 and sorted(pivot, key=pivot.get) == sorted(pivot, reverse=True)
    matrix = lightness("#p-values-cider_d")
    assert matrix["<0.001"] < matrix["1.000"]


def test_a_sample_plays_beside_its_references_and_captions(page, corpus):
    import soundfile

    clip, sample = corpus.test.clips[1], page.locator(".sample").nth(1)
    assert sample.locator(".references li").all_text_contents() == [*clip.captions, MARKUP]
    assert sample.locator(".caption").last.text_content() == f"m=4,lambda=1 {clip.name} {MARKUP}"
    sample.locator("h4").click()  # a browser plays only after the reader has touched the page
    play = """async audio => {
        await audio.play();
        while (!audio.currentTime) await new Promise(next => setTimeout(next, 20));
        return audio.duration;
    }"""
    seconds = sample.locator("audio").evaluate(play)
    assert seconds == pytest.approx(soundfile.info(clip.path).duration, abs=0.15)


def test_figures_are_pdfs_that_a_publisher_takes_and_no_old_one_stays(folder):
    figures = {path.stem.removeprefix("figure-"): path for path in folder.glob("*.pdf")}
    assert figures.pop("mine").stat().st_size == 0
    assert set(figures) == {
        "differences",
        "pivot-m-lambda",
        "p-values-cider_d",
        "lambda",
        "learning-curves",
    }
    for content in (path.read_bytes() for path in figures.values()):
        assert content.startswith(b"%PDF") and b"/Type3" not in content


def drawn_lines(monkeypatch, plot, analysis):
    figures = []
    monkeypatch.setattr(f"{plot.__module__}.drawn", lambda *named: figures.append(named[-1]))
    with styled():
        plot(analysis)
    return figures[0].axes[0].lines


def test_the_lambda_plot_has_every_seeds_point_once(monkeypatch):
    rows = m_lambda_rows()
    lines = drawn_lines(monkeypatch, lambda_plot, analysis_of({}, rows, x100=True))
    points = [xy for line in lines if line.get_fillstyle() == "none" for xy in line.get_xydata()]
    place = {"0": 0, "0.5": 1, "1": 2}
    assert sorted((round(x), round(y, 6)) for x, y in points) == sorted(
        (place[run.axes["lambda"]], round(100 * run.test["cider_d"], 6)) for run in rows
    )


def test_a_learning_curve_has_each_seed_and_their_mean(monkeypatch):
    rows = [row("a", seed, 0.3, history=history(seed)) for seed in (0, 1)]
    lines = drawn_lines(monkeypatch, learning_curves, analysis_of({}, rows))
    assert [list(line.get_ydata()) for line in lines] == [[4, 2], [5, 3], [4.5, 2.5]]


def test_a_validation_loss_that_begins_late_is_drawn_at_its_own_epochs(monkeypatch):
    """As in a run that the previous release began."""
    epochs = [{"val_cider_d": 0.1}, {"val_cider_d": 0.2, "val_loss": 3.0}]
    rows = [row("a", 0, 0.3, history=lambda: epochs)]
    for line in drawn_lines(monkeypatch, learning_curves, analysis_of({}, rows)):
        assert [point for point in line.get_xydata().tolist() if point[1] > 0] == [[2, 3]]


@pytest.mark.parametrize(
    ("axes", "said"),
    [({"fusion": "dual"}, True), ({"preset": "lhdff"}, True), ({"fusion": "fused"}, False)],
)
def test_the_learning_curves_say_that_two_decoders_double_the_loss(axes, said):
    rows = [row("a", 0, 0.3, axes=axes, history=history(0))]
    with styled():
        drawing = learning_curves(analysis_of({}, rows))
    assert (b"renormalised" in drawing.svg) == said


def test_a_damaged_sound_keeps_its_references(tmp_path, corpus):
    (tmp_path / "a.wav").write_text("not sound")
    test = Split("test", (dataclasses.replace(corpus.test.clips[0], path=tmp_path / "a.wav"),))
    keep_clips(tmp_path, test)
    kept, (clip,) = read_clips(clips_folder(tmp_path, clips_key(test))), test.clips
    assert kept == ({clip.name: list(clip.captions)}, {clip.name: None})


def test_the_contents_lead_to_each_part_and_the_labels_stand_once(page):
    links = page.eval_on_selector_all("nav a", "all => all.map(a => [a.hash, a.textContent])")
    assert links == page.eval_on_selector_all(
        "h2", "all => all.map(h => ['#' + h.id, h.textContent])"
    )
    assert page.locator("#labels span").all_text_contents() == ["synthetic data"]
    assert not any("synthetic data" in text for text in page.locator("h2, h3").all_text_contents())
    assert all(page.locator("th").all_text_contents())
    assert page.locator(".forest circle").count() == 4


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_is_no_wider_than_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_comparison_by_clip_keeps_its_captions_once_the_corpus_is_gone(page):
    compared = page.locator(".compared")
    assert compared.locator("summary").all_text_contents() == [
        "The largest wins",
        "The largest losses",
    ]
    assert compared.locator(".caption").count() == 2 * 6 and not compared.locator("audio").count()
    assert compared.locator(".caption").first.text_content().endswith(MARKUP)
