"""Every hard case behaves the same with each pass alone, and whatever the profile says."""
import shutil

import pytest

from hard_cases import Case, representatives
from harness import VARIANTS
from misleading import LIES, mislead
from trials import FULL_RECORDING, digest, pass_names, shuffled_passes

QUICK = representatives(VARIANTS)

pytestmark = pytest.mark.long


class Trial(Case):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.seen = set()
        flags = [word for file in self.files for word in ["--module", file.name]]
        self.hone.record(self.home / self.files[0], status=self.status,
                         flags=[*FULL_RECORDING, *flags, "-o", self.profile])

    def assert_same(self, passes, profile):
        folder = self.optimized_by(passes, profile)
        if (key := digest(*((folder / file).read_bytes() for file in self.files))) not in self.seen:
            print(f"running {folder / self.files[0]}, from --passes {passes} -p {profile}")
            assert self.output_of(folder) == self.expected
            self.seen.add(key)


# Go code is never counted, so no pass sees it.
@pytest.fixture(scope="module", params=[
    pytest.param(name, marks=[pytest.mark.xdist_group(variant.name),
                              *([] if name in QUICK else [pytest.mark.twin])])
    for name, variant in VARIANTS.items() if not name.startswith("go-runtime.")])
def trial(request, hone, hard_case, tmp_path_factory):
    folder = tmp_path_factory.mktemp(f"trial-{request.param}", numbered=False)
    failures = request.session.testsfailed
    yield Trial(hone, hard_case(request.param), folder)
    if request.session.testsfailed == failures:
        shutil.rmtree(folder)


def test_pipelines(hone, trial):
    for passes in "default", "all", shuffled_passes(hone, trial.name):
        trial.assert_same(passes, trial.profile)


def test_each_pass_alone(hone, trial):
    for name in pass_names(hone.path):
        trial.assert_same(name, trial.profile)


def test_wrong_profiles(hone, trial):
    for lie in LIES:
        trial.assert_same("all", mislead(hone, trial.profile, trial.folder / lie, lie, trial.name))
