import csv
import re
import shutil
from xml.etree import ElementTree

import pikepdf
import pytest

from aeropatch.jobs.study import study
from aeropatch.reporting.study import write_study_report
from tests.study import lab

CLASS, VICTIMS, FILE = "=1+1", ["<b>x</b>", "a_b%"], "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = lab.write_data(tmp_path_factory.mktemp("hostile"), CLASS)
    for index, path in enumerate(sorted((folder / "test").glob("*/*"), key=lambda path: path.name)):
        path.rename(path.with_stem(f"{FILE}{'xyz'[index // 2]}"))
    detectors = [
        {"path": lab.toy(toy), "name": name} for toy, name in zip("ab", VICTIMS, strict=True)
    ]
    also = [{"sources": VICTIMS[:1], "victims": VICTIMS[:1], "area_factors": [2]}]
    file = lab.write_study(
        folder, detectors=detectors, title="</title><b>$t$", also=also, metric="aorr"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOY_CLASS", CLASS)
        study(file, out=folder / "out")
    return folder / "out"


def test_the_page_works_offline_and_names_stay_text(out):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    problems, requests, address = [], [], (out / "report.html").as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert page.inner_text("h1") == "</title><b>$t$"
        assert f"Class {CLASS}:" in page.inner_text("body")
        assert not page.locator("b:text-is('x'), img[onerror]").count()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        table = page.locator("[data-metric=aorr] table").first
        assert table.locator("th").all_inner_texts() == ["Source", *VICTIMS]
        column, orders = table.locator("td:nth-child(2) button"), []
        for _ in range(2):
            table.locator("th").nth(1).click()
            orders.append([float(text) for text in column.all_inner_texts()])
        assert orders[0] == sorted(orders[0]) == orders[1][::-1] != orders[1]

        table.locator("tr", has_text="a_b%").locator("button").first.click()
        assert page.inner_text("dialog h3") == "<b>x</b>, on: thys from a_b%, 50 px"
        assert FILE in page.inner_text("dialog")
        assert page.locator("dialog svg.scene:visible").count() == 4
        page.click("dialog button")

        page.select_option("#metric", "ap50_vs_clean")
        assert not table.is_visible()
        assert page.locator("[data-metric=ap50_vs_clean]").first.is_visible()
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [address]


def test_names_stay_text_in_csv(out):
    with (out / "matrix.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["victim"] for row in rows} == set(VICTIMS)
    assert {row["target"] for row in rows} == {"'=1+1"}
    assert all(float(row["aorr_low"]) <= float(row["aorr_high"]) for row in rows)


def test_names_stay_text_in_latex_and_markdown(out):
    body = (out / "tables.tex").read_text().split("\n", 2)[2]
    assert r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} & a\_b\% \\" in body
    assert not re.search(r"(?<!\\)[%_#<>^~]", body)
    for columns, rows in re.findall(
        r"\\begin\{tabular\}\{(\w+)\}(.*?)\\end\{tabular\}", body, re.S
    ):
        assert {row.count(" & ") + 1 for row in rows.splitlines() if "&" in row} == {len(columns)}
    assert r"| Source | \<b\>x\</b\> | a\_b% |" in (out / "tables.md").read_text()


def test_every_figure_is_there_as_svg_and_pdf(out):
    drawings = {path.stem.split("-")[0]: path for path in (out / "figures").glob("*.svg")}
    assert set(drawings) == {"transfer", "precision", "search", "size", "gallery", "snapshots"}
    for path in drawings.values():
        with pikepdf.open(path.with_suffix(".pdf")) as document:
            assert len(document.pages) == 1
    assert set(VICTIMS) <= set(ElementTree.parse(drawings["transfer"]).getroot().itertext())


def test_results_json_alone_rebuilds_every_export(out, tmp_path):
    shutil.copy(out / "results.json", tmp_path)
    write_study_report(tmp_path)
    rebuilt = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    assert len(rebuilt) == 5 + len(list((out / "figures").iterdir()))
    assert [
        name for name in rebuilt if (tmp_path / name).read_bytes() != (out / name).read_bytes()
    ] == []
