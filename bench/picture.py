"""Makes the README's picture: a step of `hello`, from the page of a real run. Needs Chromium."""

from playwright.sync_api import sync_playwright

from bench.figures import OUTPUT, ROOT, parser
from loopwire.model.model import load_model
from loopwire.sim.run import run_program
from tests.pages import find_chromium, played

STEP = 30


def main():
    model = load_model(parser(__doc__).parse_args().model)
    run = played(source := OUTPUT / "hello.html", run_program, model, "hello", title="hello")
    assert run.halted and run.mismatch is None
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(viewport={"width": 880, "height": 400}, device_scale_factor=1.5)
        page.goto(f"{source.as_uri()}#step={STEP}")
        page.click(".cell >> nth=0")
        page.add_style_tag(
            content="header, p.hint, .legend { display: none } body { padding: 0 1rem 1rem } "
            "#player { position: static } #output { height: auto }"
        )
        page.screenshot(path=ROOT / "docs/run.png", full_page=True)


if __name__ == "__main__":
    main()
