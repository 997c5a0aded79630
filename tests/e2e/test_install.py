"""`make install`, `make uninstall` and `make deb`. All is installed into the tests' folders."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PROGRAMS, TESTS, Hone, files_under, run
from usage import COMMANDS, run_examples, skip_if_examples_cannot_run

SOURCE = TESTS.parent
OPTIMIZERS = ["hottest_edge", "next_tail", "peephole", "placement"]
IR = "define i32 @twice(i32 %a) {\n  %b = add i32 %a, %a\n  ret i32 %b\n}\n"


def make(*words, cwd=SOURCE, env=(), **options):
    return run("make", *words, cwd=cwd, env={"MAKEFLAGS": "", **dict(env)}, **options)


@pytest.fixture(scope="module")
def from_this_build(hone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", hone.path.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    """A folder with a prefix, a staged tree and the package, from a clone that is gone."""
    folder = tmp_path_factory.mktemp("products")
    clone = shutil.copytree(SOURCE, folder / "clone",
                            ignore=lambda parent, names: [
                                name for name in names
                                if name == ".git" or Path(parent, name, "CMakeCache.txt").exists()])
    options = {"cwd": clone, "timeout": 3600, "umask": 0o077}
    make("install", "PREFIX=~/first prefix", "CMAKE_FLAGS=-DHONE_LTO=OFF", env={"HOME": folder},
         **options)
    make("install", "PREFIX=/opt/hone", f"DESTDIR={folder}/stage", **options)
    make("deb", **options)
    (package,) = clone.glob("build/hone_*_amd64.deb")
    run("dpkg-deb", "-x", package.rename(folder / "hone.deb"), folder / "unpacked")
    (folder / "first prefix").rename(folder / "prefix")
    shutil.rmtree(clone)
    return folder


@pytest.fixture(params=["prefix", "unpacked/usr"])
def from_a_deleted_clone(request, products):
    return products / request.param


@pytest.fixture(params=["build", pytest.param("prefix", marks=pytest.mark.long),
                        pytest.param("unpacked/usr", marks=pytest.mark.long)])
def prefix(request):
    if request.param == "build":
        return request.getfixturevalue("from_this_build")
    return request.getfixturevalue("products") / request.param


def test_the_examples_build_with_cmake(prefix):
    """The package is found through a link, as /usr/lib is through /lib."""
    os.symlink(prefix / "lib", "lib")
    run("cmake", "-GNinja", "-S", prefix / "share/hone/examples", "-B", ".",
        f"-DCMAKE_PREFIX_PATH={os.getcwd()}")
    run("ninja")
    assert run("./server").stdout
    hone = Hone(prefix / "bin/hone")
    assert "intensity" in hone("analyze", "server", "--plugin", "./intensity.so").stdout
    for name in OPTIMIZERS:
        assert hone("run", "--tool", f"./{name}.so", "--help").stdout


def test_the_examples_build_with_pkg_config(prefix):
    def flags(package):
        return run("pkg-config", "--cflags", "--libs", package,
                   env={"PKG_CONFIG_LIBDIR": prefix / "lib/pkgconfig"}).stdout.split()

    examples = prefix / "share/hone/examples"
    for name in "renderer", "server":
        run("cc", examples / f"{name}.c", *flags("hone-metrics"), "-o", name)
    assert run("./server").stdout
    run("cc", "-shared", "-fPIC", examples / "optimizers/peephole.c", *flags("hone"), "-o", "a.so")
    passes = Hone(prefix / "bin/hone")("optimize", "--tool", "./a.so", "--list-passes").stdout
    assert "peephole" in passes
    run("cc", PROGRAMS / "inspector.c", *flags("hone"), f"-Wl,-rpath,{prefix}/lib", "-o", "inspect")
    assert "main" in run("./inspect", "server").stdout


@pytest.mark.long
def test_the_cmake_package_serves_cxx_and_checks_the_version(from_a_deleted_clone):
    Path("app.cc").write_text("""#include <hone/hone.h>
        #include <hone/metrics.h>
        HONE_METRIC(time_taken, hone_wall_ns);
        int main() { hone_bind(&time_taken, "*"); HONE_INTERVAL("a"); return !hone_opcode_name(1); }
        """)
    Path("CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.16)
        project(app CXX)
        find_package(hone ${WANTED} REQUIRED)
        add_executable(app app.cc)
        target_link_libraries(app hone::hone hone::metrics)
        add_custom_command(TARGET app POST_BUILD COMMAND hone::program instrument app -o counting)
        """)
    configure = ["cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={from_a_deleted_clone}"]
    assert "compatible" in run(*configure, "-DWANTED=99", status=1).stderr
    run(*configure, "-DWANTED=")
    run("ninja", "-Cbuild")
    run("build/counting")
    assert Path("hone.prof").exists()


def test_the_manual_is_whole(prefix):
    pages = {path.name.removesuffix(".gz") for path in (prefix / "share/man/man1").iterdir()}
    assert pages == {"hone.1", *(f"hone-{command}.1" for command in COMMANDS)}
    manual = prefix / "share/doc/hone"
    links = [page.parent / link for page in [manual / "README.md", *manual.glob("docs/*.md")]
             for link in re.findall(r"\]\(([\w./-]*[./][\w./-]*|LICENSE)[#)]", page.read_text())]
    assert len(links) > 100 and [link for link in links if not link.exists()] == []


def test_llvm_and_libclang_are_optional(prefix):
    for file in "bin/hone", "lib/libhone.so.1":
        assert not re.search("=> \\S*/lib(LLVM|clang)", run("ldd", prefix / file).stdout)
    Path("code.ll").write_text(IR), Path("app.c").write_text("int main(void) { return 0; }\n")
    hone, absent = Hone(prefix / "bin/hone"), {"HONE_LLVM": "absent", "HONE_LIBCLANG": "absent"}
    assert "install libllvm22" in hone("analyze", "code.ll", env=absent, status=1).stderr
    assert "install libclang1-22" in hone("cc", "gcc", "app.c", env=absent, status=1).stderr
    assert "twice" in hone("analyze", "code.ll").stdout


def test_without_sudo_the_missing_packages_are_named():
    for tool in "dpkg-query", "grep":
        os.symlink(shutil.which(tool), tool)
    as_user = ["unshare", "--user"] if os.geteuid() == 0 else []
    if as_user and subprocess.call([*as_user, "true"]):
        pytest.skip("there are no user namespaces")
    result = run(*as_user, "env", f"PATH={os.getcwd()}", SOURCE / "scripts/install-packages",
                 "dpkg", "absent", status=1)
    assert result.stderr.endswith("As root, run: apt-get install absent\n")


@pytest.mark.parametrize("words", [["PREFIX={}/a prefix"], ["PREFIX=/hone", "DESTDIR={}/stage"]])
def test_uninstalling_needs_no_build_and_spares_other_files(hone, words):
    values = dict(word.format(os.getcwd()).split("=", 1) for word in words)
    root = Path(values.get("DESTDIR", "") + values["PREFIX"])
    others = [root / "bin/other", root / "share/hone/tools/mine.c"]
    for path in others:
        path.parent.mkdir(parents=True)
        path.touch()
    run("cmake", "--install", hone.path.parent, "--prefix", values["PREFIX"],
        env={"DESTDIR": values.get("DESTDIR", "")})
    assert (root / "bin/hone").exists()
    uninstall = ["uninstall", "BUILD=absent", *map("=".join, values.items())]
    make(*uninstall)
    assert sorted(path for path in root.rglob("*") if not path.is_dir()) == others
    assert list(root.rglob("hone")) == [root / "share/hone"]
    assert "no hone" in make(*uninstall, status=2).stderr


@pytest.mark.long
@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_works(from_a_deleted_clone, request, command):
    skip_if_examples_cannot_run(request, command)
    run_examples(Hone(from_a_deleted_clone / "bin/hone"), command)


@pytest.mark.long
def test_the_program_alone_compiles_tools_and_plugins(from_a_deleted_clone, scenarios):
    hone = Hone(Path(shutil.copy(from_a_deleted_clone / "bin/hone", ".")).absolute())
    share = from_a_deleted_clone / "share/hone"
    ways = [hone("run", "--tool", tool, "--", scenarios, "once").stderr
            for tool in ("inscount", share / "tools/inscount.c")]
    assert all("instructions" in report for report in ways)
    assert "intensity" in hone("analyze", scenarios, "--plugin", share / "examples/intensity.c",
                               "--model", share / "models/zen3.model").stdout


@pytest.mark.long
def test_staging_gives_the_same_files_and_all_may_read_them(products):
    assert files_under(products / "stage/opt/hone") == files_under(products / "prefix")
    for tree in "prefix", "unpacked/usr":
        assert all(path.stat().st_mode & 0o066 == 0o044 for path in (products / tree).rglob("*"))


@pytest.mark.long
def test_the_package(products):
    def field(name):
        return run("dpkg-deb", "--field", products / "hone.deb", name).stdout

    assert {"libc6", "libdw1", "libelf1", "libzstd1"} <= set(field("Depends").split())
    assert not re.search("llvm|clang", field("Depends") + field("Recommends"))
    assert "libllvm22" in field("Suggests") and "libclang1-22" in field("Suggests")
    listing = run("dpkg-deb", "--contents", products / "hone.deb").stdout.splitlines()
    assert {line.split()[1] for line in listing} == {"root/root"}
    usr = products / "unpacked/usr"
    assert run(usr / "bin/hone", "--version").stdout == "hone " + field("Version")
    assert (SOURCE / "LICENSE").read_text() in (usr / "share/doc/hone/copyright").read_text()
    assert "ldconfig" in run("dpkg-deb", "--info", products / "hone.deb", "triggers").stdout
    assert (usr / "share/zsh/vendor-completions/_hone").exists()
    for file in "bin/hone", "lib/libhone.so.1":
        assert ".symtab" not in run("readelf", "-SW", usr / file).stdout
    assert [name for name, contents in files_under(usr).items()
            if bytes(products) in (contents or b"")] == []
