import pytest

from tests.pages import find_chromium


@pytest.fixture(scope="module")
def browser():
    if not (found := find_chromium()):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found).new_context(offline=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


class Visit:
    """`problems` holds each error on the console, and each request for anything but the page."""

    def __init__(self, page):
        self.page, self.problems = page, []
        page.set_default_timeout(20_000)
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("request", self._requested)

    def _requested(self, request):
        if not (request.is_navigation_request() or request.url.startswith("data:")):
            self.problems.append(request.url)

    def __call__(self, path, fragment=""):
        self.page.goto("about:blank")
        self.page.goto(path.as_uri() + fragment)
        for width in (360, 1200):
            self.page.set_viewport_size({"width": width, "height": 800})
            if self.page.evaluate("document.documentElement.scrollWidth") > width:
                self.problems.append(f"it is wider than {width}")
        return self.page


@pytest.fixture
def visit(browser):
    with browser.new_page() as page:
        yield (visit := Visit(page))
        assert visit.problems == []
