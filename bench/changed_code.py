"""What an old profile is still worth after real source changes: those between SQLite's releases."""
import re
import shutil
import subprocess
from pathlib import Path

from .launcher import Launcher
from .measure import Command, compare, note, run
from .report import Table, share_of_gain
from .subjects import SOURCES, Bench

RELEASE = "3.53.0"
EARLIER_RELEASES = ("3.52.0", "3.50.4")
LIBRARY = "libsqlite3.so.0"
TRAIN_SEED, TEST_SEED = "11", "7919"


def stripped_release(folder: Path, version: str) -> Path:
    """Returns a library with no symbols, beside the libraries that it needs."""
    library = folder / version / "lib" / LIBRARY
    if not library.exists():
        note(f"installing SQLite {version}")
        run(Command(["micromamba", "create", "--yes", "--quiet", "--always-copy", "--prefix",
                     folder / version, "--channel", "conda-forge", f"libsqlite={version}"]))
        run(Command(["strip", library.resolve()]))
    return library


def shop(driver: Path, seed: str, *libraries: Path) -> Command:
    return Command([driver, SOURCES / "inputs" / "shop.sql", seed],
                   {"LD_LIBRARY_PATH": ":".join(str(library.parent) for library in libraries)})


def optimize_from(bench: Bench, driver: Path, library: Path, version: str) -> tuple[Path, str]:
    """Returns the optimized library, and how much of the profile hone says that it kept."""
    folder = driver.parent / f"from-{version}"
    launcher = Launcher.recorder(bench.hone, folder, "exact", "--module", "libsqlite3*")
    run(launcher.around(shop(driver, TRAIN_SEED, stripped_release(driver.parent, version))))
    words: list[str | Path] = [bench.hone, "optimize", library, "-p", launcher.profile, "-o",
                               folder / LIBRARY]
    said = subprocess.run(words, check=True, capture_output=True, text=True).stderr
    return folder / LIBRARY, "".join(re.findall(r"kept ([\d.]+%)", said))


def changed(bench: Bench) -> Table:
    table = bench.report.table(
        f"CPU time of SQLite {RELEASE}, stripped, once optimized from each release's profile",
        ["profile of", "kept", "time", "share of the fresh profile's gain"])
    if not shutil.which("micromamba"):
        note("micromamba is not installed, so there are no releases of SQLite to compare")
        return table
    driver = bench.output / "changed" / "sqlite"
    driver.parent.mkdir(exist_ok=True)
    run(Command(["gcc", "-O2", SOURCES / "src" / "sqlite.c", "-lsqlite3", "-o", driver]))
    library = stripped_release(driver.parent, RELEASE)
    versions = [RELEASE, *EARLIER_RELEASES]
    copies = [optimize_from(bench, driver, library, version) for version in versions]
    note("timing the optimized copies of SQLite")
    results = compare(bench.hone, shop(driver, TEST_SEED, library),
                      [shop(driver, TEST_SEED, copy, library) for copy, _ in copies], bench.pairs)
    for version, (_, kept), result in zip(versions, copies, results):
        table.add(version, kept, result, share_of_gain(result, results[0], "its gain"))
    table.goal(results[0].median < 1 and 1 - results[1].median >= 0.8 * (1 - results[0].median),
               "the last release's profile keeps at least 80% of the gain")
    return table
