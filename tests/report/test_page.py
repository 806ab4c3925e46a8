import os
import shutil
from dataclasses import replace

import numpy as np
import pytest

import trackweave
from tests.evaluation.data_sets import command
from trackweave.evaluation.compare import compare
from trackweave.report import write_report
from trackweave.report.identities import Identities
from trackweave.report.recipes import yaml_difference
from trackweave.testing.scenes import make_scene

OFFLINE_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
                 "--disable-component-update", "--disable-sync"]  # fmt: skip
MARKUP = "<img src=x onerror=alert(1)>'\"&amp;{{7*7}}"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE_FLAGS, timeout=120_000)


@pytest.fixture
def show(browser, tmp_path):
    """Open a comparison's page, and check afterwards that it complained of nothing and fetched nothing."""
    page, events, path = browser.new_page(), [], tmp_path / "report.html"
    page.set_default_timeout(120_000)
    page.on("console", lambda message: events.append(message.text))
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))

    def show(comparison):
        write_report(comparison, path)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert events == [path.as_uri()]


def scene(folder, pixels=None, labels=True):
    make_scene("occlusion", frames=70, objects=2, size=(320, 180)).write(folder, pixels)
    if not labels:
        shutil.rmtree(folder / "gt")
    return folder


def patience(folder, values=(2, 60)):
    """A tracker that forgets the fish behind the pillar, and one that does not."""
    return compare(folder, "bytetrack", {"lifecycle.keep_lost": values}, cache=False)


def partings(comparison):
    identities = Identities.of(comparison, comparison.sequences[0], comparison.rows)
    return list(identities.partings(comparison.rows[1].name))


@pytest.mark.parametrize("labels", [True, False])
def test_a_fixed_switch_is_a_caused_one_from_the_other_side(tmp_path, labels):
    folder = scene(tmp_path / "tank", labels=labels)
    fixed, caused = partings(patience(folder)), partings(patience(folder, (60, 2)))
    assert fixed and all(parting.in_baseline for parting in fixed)
    assert [(one.frames, one.baseline_ids) for one in fixed] == [(one.frames, one.variant_ids) for one in caused]
    assert partings(patience(folder, (2, 2))) == []


def test_fixed_switches_are_the_evaluators_own(tmp_path):
    comparison = patience(scene(tmp_path / "tank"))
    switches = comparison.rows[0].scores["tank"].switches
    assert sorted((*one.frames, *one.baseline_ids) for one in partings(comparison)) == sorted(
        (switch.last_frame, switch.frame, switch.old_id, switch.new_id) for switch in switches
    )


def test_a_missed_object_is_not_a_fixed_switch(tmp_path):
    comparison = patience(scene(tmp_path / "tank"))
    outcome = comparison.rows[1].outcomes["tank"]
    score = replace(outcome.score, matches=outcome.score.matches[outcome.score.matches[:, 0] < 10])
    comparison.rows[1] = replace(comparison.rows[1], outcomes={"tank": replace(outcome, score=score)})
    assert partings(comparison) == []


def test_the_difference_shows_a_change_under_its_keys():
    base = trackweave.load_recipe("bytetrack")
    assert yaml_difference(trackweave.load_recipe(base, {"weak.costs.0.weight": 2}), base) == [
        ("same", "stages:"),
        ("same", "  weak:"),
        ("same", "    costs:"),
        ("same", "      - use: iou"),
        ("removed", "        weight: 1.0"),
        ("added", "        weight: 2.0"),
    ]


@pytest.mark.parametrize("pixels", ["video", "images"])
def test_the_page_has_every_part_and_its_pictures_show_the_fish(show, tmp_path, pixels):
    comparison = patience(scene(tmp_path / "tank", pixels))
    page = show(comparison)
    assert page.inner_text("h1").startswith("Too few sequences to tell whether")
    assert f"{comparison.rows[1].difference.hota:+.2f} HOTA" in page.inner_text(".lead")
    assert f"{comparison.rows[0].figures['HOTA']:.2f}" in page.inner_text("#results")
    assert page.locator(".chart .point").count() == page.locator(".timeline svg").count() == 2
    assert page.locator(".diff .added").inner_text().strip() == "keep_lost: 60"
    assert page.locator(".node.changed .name").text_content() == "lifecycle"
    assert page.locator(".timeline svg").first.locator(".tick").count() == comparison.rows[0].figures["IDSW"]
    assert page.locator(".fixed .card").first.is_visible() and not page.locator(".caused").count()
    colours = page.evaluate("""async () => {
        const image = new Image(), canvas = new OffscreenCanvas(200, 200).getContext("2d");
        image.src = document.querySelector(".card image").getAttribute("href");
        await image.decode();
        canvas.drawImage(image, 0, 0);
        return [...canvas.getImageData(60, 100, 80, 1).data];
    }""")
    assert np.reshape(colours, (-1, 4)).std(axis=0).max() > 10

    _, frame, _, track = page.locator(".ask code").first.inner_text().split()
    assert trackweave.explain(tmp_path / "tank", comparison.rows[0].recipe, frame=int(frame), id=int(track)).reported


def test_without_labels_or_pixels_it_shows_disagreements_as_boxes(show, tmp_path):
    page = show(patience(scene(tmp_path / "tank", labels=False)))
    assert page.inner_text("h1") == "Where the variants disagree"
    assert "where only the baseline changes id" in page.inner_text(".variant[open] summary")
    assert page.locator(".card .subject").first.is_visible() and not page.locator(".card image").count()


def test_sets_that_share_a_name_and_a_result_folder_each_get_their_own_parts(show, tmp_path):
    sets = [scene(tmp_path / name / "tank").parent for name in ("near", "far")]
    for data in sets:
        command("track", data, "-r", "sort", "-o", tmp_path / "theirs" / data.name / "tank.txt")
    page = show(compare(sets, [tmp_path / "theirs", "bytetrack"], {"lifecycle.keep_lost": [60]}, cache=False))
    assert page.locator(".group th").all_inner_texts() == ["Mean of the sets", "Worst case", "near", "far"]
    assert page.locator("#sequences tbody th").all_inner_texts() == ["near/tank", "far/tank"]
    assert page.locator(".timeline").count() == 2 and page.locator(".chart .point").count() == 1
    assert page.locator(".fixed .card").first.is_visible() and not page.locator(".fixed .ask").count()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_names_stay_text_and_fit_a_phone(show, tmp_path):
    folder = scene(tmp_path / (MARKUP if os.name == "posix" else "tank"))
    recipes = ["sort", {"extends": "bytetrack", "name": MARKUP, "description": "</pre></style>" + MARKUP}, MARKUP]
    page = show(compare(folder, recipes, cache=False))
    assert page.locator("#results tbody th").nth(1).inner_text().endswith(MARKUP)
    assert "FAILED" in page.inner_text("#results") and not page.locator("img, script").count()
    page.set_viewport_size({"width": 375, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.filterwarnings("ignore:no track has started")
@pytest.mark.parametrize("labels", [True, False])
@pytest.mark.parametrize(
    ("recipes", "births"), [(["nothing"], [0.5]), (["sort"], [0.5]), (["sort"], [2, 0.5]), (["sort"], [0.5, 2])]
)
def test_failures_single_variants_and_empty_results_still_get_a_page(tmp_path, recipes, births, labels):
    comparison = compare(
        scene(tmp_path / "tank", labels=labels), recipes, {"lifecycle.birth_score": births}, cache=False
    )
    write_report(comparison, tmp_path / "new" / "report.html")
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["report.html"]
    assert all(row.name in (tmp_path / "new" / "report.html").read_text(encoding="utf-8") for row in comparison.rows)


def test_unreadable_pixels_cost_only_the_pictures(tmp_path):
    comparison = patience(scene(tmp_path / "tank", "images"))
    shutil.rmtree(tmp_path / "tank" / "img1")
    with pytest.warns(trackweave.TrackweaveWarning, match="without pixels"):
        write_report(comparison, tmp_path / "report.html")
    assert 'class="card"' in (tmp_path / "report.html").read_text(encoding="utf-8")
