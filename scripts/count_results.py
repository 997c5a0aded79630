"""count_results.py FAILED-STEPS JUNIT-FILE...: prints "N passed, N failed" for a CI run.

A step that failed with no failed test to show for it, such as the build, counts as one failure.
"""
import sys
from pathlib import Path
from xml.etree import ElementTree


def main() -> None:
    outcomes = [{child.tag for child in case}
                for path in map(Path, sys.argv[2:]) if path.exists()
                for case in ElementTree.parse(path).iter("testcase")]
    failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes)
    passed = sum(not tags & {"failure", "error", "skipped"} for tags in outcomes)
    print(f"{passed} passed, {max(failed, int(sys.argv[1]))} failed")


if __name__ == "__main__":
    main()
