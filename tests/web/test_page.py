"""From upload to download, in Chromium."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from pulses import pulses, wide

from macstate.movie.rendering import render_movie

expect.set_options(timeout=120_000)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(browser, server):
    """Fails the test on any script error, unasked dialog, or request that leaves the server."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog))
    inside = (server.address, "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(inside) or faults.append(request.url))
    page.goto(server.address)
    yield page
    page.close()
    assert not faults


def drop(page, name, text):
    make = "([name, text]) => { const held = new DataTransfer(); held.items.add(new File([text], name)); return held; }"
    page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(make, [name, text])})


def answer(page):
    return page.frame_locator("#report").locator("#answer")


def test_from_drop_to_download(page, counts, tmp_path):
    drop(page, f"{MARKUP}.csv", counts.to_csv())
    expect(page.locator("#facts")).to_contain_text("8 samples on a counts scale")
    pd.DataFrame({"sample": counts.columns, MARKUP: ["none"] * 2 + [MARKUP] * 6}).to_csv(
        tmp_path / "s.csv", index=False
    )
    page.locator("#field-samples").set_input_files(tmp_path / "s.csv")
    page.locator("#field-group").select_option(MARKUP)
    page.locator("#field-control").select_option("none")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(answer(page)).to_contain_text("8 human samples")
    expect(page.locator("#python")).to_contain_text("control='none'")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download everything").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        assert {"report.html", "summary.json", "groups.csv"} < set(archive.namelist())
        assert pd.read_csv(archive.open("scores.csv"))["response"].iloc[-1] == "IL4"

    page.reload()
    expect(answer(page)).to_be_visible()
    expect(page.locator("#field-control")).to_have_value("none")
    page.locator("#earlier li").first.get_by_role("button").click()
    expect(page.locator("#result")).to_be_hidden()


def test_the_demo_by_keyboard_in_a_narrow_window(page):
    page.set_viewport_size({"width": 340, "height": 640})
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(answer(page)).to_contain_text("Simulated")
    with page.expect_download():
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_detection_can_be_corrected(page, counts):
    drop(page, "counts.csv", counts.to_csv())
    page.get_by_text("Correct what was detected").click()
    for scale, place, text in (("lin", "#error", "no scale 'lin'"), ("linear", "#facts", "on a linear scale")):
        page.locator("#field-scale").fill(scale)
        page.locator("#field-scale").blur()
        expect(page.locator(place)).to_contain_text(text)


def test_a_bad_file_a_failed_run_and_a_cancelled_one(page, counts):
    drop(page, "notes.txt", "Dear all,\nthe cells are in the freezer.\n")
    expect(page.get_by_role("alert")).to_contain_text("notes.txt")
    drop(page, "few.csv", counts.iloc[:300].to_csv())
    run = page.get_by_role("button", name="Run", exact=True)
    expect(page.locator("#facts")).to_contain_text("few.csv")
    run.click()
    expect(page.get_by_role("alert")).to_contain_text("few.csv has too few genes")
    drop(page, "long.csv", wide(pulses(3000)).to_csv(index=False))
    expect(page.locator("#facts")).to_contain_text("3,000 cells")
    page.locator("#analysis").select_option("nfkb fit")
    run.click()
    expect(page.locator("#doing")).to_have_text("Running")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_have_text("Cancelled.")


def test_traces_are_recognised_and_measured(page):
    traces = np.random.default_rng(0).normal(0, 0.2, (20, 98)) + 4 * np.sin(np.arange(98) / 8) ** 2
    drop(page, "traces.csv", pd.DataFrame(traces).add_prefix("x").to_csv(index=False))
    expect(page.locator("#analysis")).to_have_value("nfkb features")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="features.csv", exact=True)).to_be_visible()


def test_tracks_ask_for_their_units(page):
    tracks = pd.MultiIndex.from_product([range(12), range(15)], names=["cell", "frame"]).to_frame()
    tracks[["x", "y"]] = np.random.default_rng(0).normal(size=(180, 2)).cumsum(axis=0)
    drop(page, "tracks.csv", tracks.to_csv(index=False))
    expect(page.get_by_role("alert")).to_contain_text("--")
    for name in ("pixel_um", "frame_minutes"):
        page.locator(f"#field-{name}").fill("2")
        page.locator(f"#field-{name}").blur()
        expect(page.locator("#activity")).to_be_hidden()
    expect(page.locator("#facts")).to_contain_text("12 tracks")
    page.get_by_role("button", name="Run", exact=True).click()
    expect(answer(page)).to_contain_text("12 cells")


def test_a_movie_leads_on_to_its_traces(page, tmp_path):
    render_movie(np.pad(pulses(9)[:, :30], ((0, 0), (2, 0))), radius=7, noise=0.3).write(tmp_path / "A1.ome.tif")
    page.locator("#files").set_input_files(tmp_path / "A1.ome.tif")
    expect(page.locator("#facts")).to_contain_text("0 (marker), 1 (reporter)")
    for name, value in {"nuclear": "marker", "reporter": "reporter", "stimulus_frame": "2"}.items():
        page.locator(f"#field-{name}").fill(value)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Analyse these traces").click()
    expect(page.locator("#facts")).to_contain_text("9 cells")
    expect(page.locator("#analysis")).to_have_value("nfkb features")


def test_scores_lead_on_to_survival(page, counts, tmp_path):
    drop(page, "counts.csv", counts.to_csv())
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("button", name="Test against survival").click()
    expect(page.locator("#analysis")).to_have_value("survival")
    days = np.random.default_rng(0).permutation(counts.shape[1]) + 1
    pd.DataFrame({"days": days, "status": "dead"}, counts.columns).to_csv(tmp_path / "sheet.csv")
    page.locator("#field-samples").set_input_files(tmp_path / "sheet.csv")
    page.locator("#field-time").select_option("days")
    page.locator("#field-event").fill("status")
    page.keyboard.press("Enter")
    expect(answer(page)).to_contain_text(f"In {len(days)} patients")


def test_the_network_is_simulated_without_data(page):
    page.get_by_role("button", name="Simulate NF-κB").click()
    page.locator("#field-ligand").fill("TNF")
    page.keyboard.press("Enter")
    expect(answer(page)).to_contain_text("TNF")
    expect(page.locator("#python")).to_contain_text("macstate.nfkb.simulate(ligand=['TNF'])")
