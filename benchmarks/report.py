"""What the report costs: the page's size, the time to write it, and the time that Chromium takes to open it.

Run it as `python -m benchmarks.report`, with the `dev` extra, Chromium and chromedriver.
"""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from beam_correl.report.files import write_page
from benchmarks.processes import COMMAND, measure
from benchmarks.workloads import SHAPES
from tests.report.browser import Page, start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["paper", "wide", "huge"], help="workloads")
    print("| Workload | Job without a page | Writing the page | Size | Opens in |\n|---|--:|--:|--:|--:|")
    for name in parser.parse_args().names:
        with TemporaryDirectory() as scratch:
            folder, shape = Path(scratch), SHAPES[name]
            measure(sys.executable, Path(__file__).with_name("workloads.py"), name, folder)
            options = ["--horizon", shape.horizon, "--segment", shape.segment, "--no-report"]
            job = measure(COMMAND, "cluster", folder / "wide.parquet", *options, "--output", folder / "out")
            began = time.perf_counter()
            path = Path(write_page(str(folder / "out")))
            writing = time.perf_counter() - began
            with start("chromium", folder) as driver:
                opening = Page(driver, 1280, folder).open(path).value("performance.now()") / 1000
            size = path.stat().st_size / 1e6
            print(f"| `{name}` | {job.seconds:.1f} s | {writing:.2f} s | {size:.1f} MB | {opening:.1f} s |")


if __name__ == "__main__":
    main()
