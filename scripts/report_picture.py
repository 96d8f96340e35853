"""Take the README's picture: the top of the report that `mrfcm demo` writes. Needs Chromium."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "report.png"
WIDTH, MAX_HEIGHT, SCALE, COLOURS = 1180, 1100, 1.4, 256


def screenshot(report: Path) -> bytes:
    """The page down to the foot of its map, or part of the way down a long one."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=SCALE)
        page.goto(report.as_uri())
        foot = page.locator("#map .panel").evaluate("panel => panel.getBoundingClientRect().bottom")
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": min(foot + 8, MAX_HEIGHT)}
        return page.screenshot(clip=clip, full_page=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        demo = [sys.executable, "-m", "mrfcm", "demo", "--out", folder]
        subprocess.run(demo, check=True, stdout=subprocess.DEVNULL)
        picture = Image.open(io.BytesIO(screenshot(Path(folder, "report.html")))).convert("RGB")
    PICTURE.parent.mkdir(exist_ok=True)
    few_colours = picture.quantize(COLOURS, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    few_colours.save(PICTURE, optimize=True)
    print(f"Wrote {PICTURE}: {PICTURE.stat().st_size // 1000} kB.")


if __name__ == "__main__":
    main()
