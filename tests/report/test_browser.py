"""Every kind of page, in a real browser."""

import pytest

from tests.report.commands import CLASSES, LAYER

PAGES = ["certify", "verify", "bounds", "rejected"]
OUTSIDE = """() => {
    const range = document.createRange();
    return [...document.querySelectorAll("main *")].filter(element => {
        range.selectNodeContents(element);
        const boxes = [element.getBoundingClientRect(), range.getBoundingClientRect()];
        return boxes.some(box => box.left < 0 || box.right > document.documentElement.clientWidth);
    }).map(element => element.outerHTML.slice(0, 80));
}"""


@pytest.fixture(scope="module")
def tab(browser):
    # Without the page's own policy, so that it cannot hide a fault in the escaping.
    return browser.new_page(bypass_csp=True)


@pytest.mark.parametrize("name", [*PAGES, "wide", "two"])
def test_fits_phones_desktops_and_paper(tab, folder, name):
    tab.goto((folder / f"{name}.html").as_uri())
    for width, media in [(360, "screen"), (780, "screen"), (1280, "screen"), (673, "print")]:
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(media=media)
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.evaluate(OUTSIDE) == []


@pytest.mark.parametrize("name", PAGES)
def test_loads_nothing_and_runs_nothing(tab, folder, name):
    address, requested = (folder / f"{name}.html").as_uri(), []
    tab.on("request", lambda request: requested.append(request.url))
    tab.goto(address)
    assert [url for url in requested if not url.startswith("data:")] == [address]
    assert tab.locator("script, link, iframe, a, b, [onerror], img:not([src^='data:'])").count() == 0
    assert tab.title().endswith("adlcert")
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.mark.parametrize("name", ["certify", "verify", "bounds"])
def test_names_stay_text(tab, folder, name):
    tab.goto((folder / f"{name}.html").as_uri())
    text = tab.inner_text("main")
    assert all(hostile in text for hostile in [LAYER, *CLASSES[:2], "<b>$HOME; `id` #1.npz"])
    assert "\u202e" not in text


def test_bars_are_as_long_as_their_values(tab, folder):
    tab.goto((folder / "certify.html").as_uri())
    rungs = tab.locator(".chart").first.locator(".bar:has(svg)").all()
    assert len(rungs) == 8
    for rung in rungs:
        track, bar = (rect.evaluate("rect => rect.getBBox().width") for rect in rung.locator("rect").all())
        assert 100 * bar / track == pytest.approx(float(rung.locator(".value").inner_text().strip("≤ %")), abs=0.02)
