"""Finding binaries and debug files, and names for stripped code. The unit test source_map_test.c
compares the mapping itself with llvm-symbolizer's."""
import contextlib
import http.server
import json
import re
import shutil
import threading
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from harness import PROGRAMS, assert_one_line, compile_program, copied, run, stripped
from oracles import Symbols

SOURCE = PROGRAMS / "mapped.c"
HOT_LINE = SOURCE.read_text().split("1000 times")[0].count("\n") + 1
NO_PROXY = {"no_proxy": "*"}


def record(hone, program, profile="hone.prof"):
    run(hone.instrument(program, f"{program}.counting"), env={"HONE_PROFILE": profile})


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("builds")
    for name, flag in ("full", "-O2"), ("other", "-O1"):
        compile_program(folder / name, "mapped.c", "-g", flag)
        run("objcopy", "--only-keep-debug", folder / name, folder / f"{name}.debug")
    return folder


@pytest.fixture
def app(hone, builds):
    """A stripped program, with its profile in hone.prof."""
    record(hone, stripped(builds / "full", "app"))
    return Path("app").absolute()


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def by_build_id(folder, binary):
    digits = build_id(binary)
    return Path(folder, ".build-id", digits[:2], f"{digits[2:]}.debug")


def export(hone, *flags, **options):
    return hone("export", "--format", "lcov", "-o", "out.info", *flags, **options)


def assert_mapped(hone, *flags, **options):
    result = export(hone, *flags, **options)
    assert f"SF:{SOURCE}\n" in Path("out.info").read_text()
    assert f"\nDA:{HOT_LINE},1000\n" in Path("out.info").read_text()
    return result.stderr


def assert_unmapped(hone, cause, *flags, **options):
    Path("out.info").unlink(missing_ok=True)
    assert_one_line(export(hone, *flags, status=1, **options), cause)
    assert not Path("out.info").exists()


def functions(hone, *flags):
    (module,) = json.loads(hone("report", "--json", *flags).stdout)["modules"]
    return {function["name"]: function for function in module["functions"]}


def test_a_debug_file_is_found_by_build_id(hone, builds, app):
    assert_unmapped(hone, "no debug information")
    copied(builds / "other.debug", by_build_id("debug", app))
    assert_unmapped(hone, "another build", "--debug-dir", "debug")
    copied(builds / "full.debug", by_build_id("debug", app))
    assert assert_mapped(hone, "--debug-dir", "none", "--debug-dir", "debug") == ""
    assert functions(hone, "--debug-dir", "debug")["local_work"]["symbol"] == "local_work"


def test_a_debug_file_is_found_by_its_link_and_checksum(hone, builds, app):
    run("objcopy", f"--add-gnu-debuglink={builds / 'full.debug'}", app)
    for folder in ".", ".debug", "debug", f"debug{app.parent}":
        path = copied(builds / "full.debug", f"{folder}/full.debug")
        assert_mapped(hone, "--debug-dir", "debug")
        path.write_bytes(path.read_bytes() + b"\0")
        assert_unmapped(hone, "another build", "--debug-dir", "debug")
        path.unlink()


def test_the_file_that_dwz_shares_is_found(hone, builds, app):
    debug_file = copied(builds / "full.debug", by_build_id("debug", app))
    run("dwz", "-m", "shared.debug", "-M", "/none/.dwz/shared.debug", debug_file,
        copied(builds / "other.debug", "other.debug"))
    assert_unmapped(hone, "shared.debug", "--debug-dir", "debug")
    copied("shared.debug", "debug/.dwz/shared.debug")
    assert_mapped(hone, "--debug-dir", "debug")


def test_the_binary_is_matched_by_identity(hone, builds, app):
    assert_mapped(hone, "--binary", app, "--binary", builds / "full")
    assert "local_work" in functions(hone, "--binary", builds / "full")
    shutil.copy(builds / "other", app)
    assert_unmapped(hone, "not the build that was recorded")
    app.unlink()
    assert_unmapped(hone, "--binary")
    for folder, name in ("flat", "app"), ("root", app):
        copied(builds / "full", f"{folder}/{name}")
        assert assert_mapped(hone, "--binary", folder) == ""
    for useless in builds / "other", builds / "full.debug", builds, "none":
        notice = assert_mapped(hone, "--binary", useless, "--binary", "flat")
        assert notice.count("\n") == 1 and f"ignoring --binary: {useless}" in notice


@contextlib.contextmanager
def debuginfod(files):
    """Serves files by build-id on loopback. Gives the client's variables and the requests."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            body = next((path.read_bytes() for digits, path in files.items()
                         if self.path == f"/buildid/{digits}/debuginfo"), b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {**NO_PROXY, "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                   "DEBUGINFOD_CACHE_PATH": Path(f"cache{len(files)}").absolute()}, requests
        finally:
            server.shutdown()


def test_debuginfod_is_asked_only_where_it_is_set_up(hone, builds, app):
    with debuginfod({build_id(app): builds / "full.debug"}) as (variables, requests):
        for unset in {}, {"DEBUGINFOD_URLS": ""}:
            run("strace", "-f", "-o", "calls", "-e", "trace=network,openat", hone.path, "export",
                "--format", "lcov", "-o", "out.info", env=unset, status=1)
            assert not re.search(r"socket\(|libcurl|libdebuginfod", Path("calls").read_text())
        assert_mapped(hone, "--binary", builds / "full", env=variables)
        assert not requests
        assert_mapped(hone, env=variables)
        assert requests == [f"/buildid/{build_id(app)}/debuginfo"]
    with debuginfod({}) as (variables, requests):
        assert_unmapped(hone, "debuginfod", env=variables)


def test_a_missing_dwo_file_leaves_the_lines(hone):
    record(hone, compile_program("app", "mapped.c", "-g", "-gsplit-dwarf"))
    assert assert_mapped(hone) == ""
    (part,) = Path().glob("*.dwo")
    part.unlink()
    assert part.name in assert_mapped(hone)
    run("mkfifo", part)
    assert part.name in assert_mapped(hone)


def test_a_damaged_unit_is_left_out(hone):
    Path("first.c").write_text("int first(void) { return 1; }\n")
    run("gcc", "-g", "first.c", SOURCE, "-O2", "-o", "app")
    record(hone, "app")
    with open("app", "r+b") as file:
        table = ELFFile(file).get_section_by_name(".debug_line")
        file.seek(table["sh_offset"] + 4)
        file.write(b"\xff\xff")
        file.flush()
        assert "damaged in 1 of 2 units" in assert_mapped(hone)
        file.write(b"\xff" * (table["sh_size"] - 6))
    assert_unmapped(hone, "damaged")


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-no-pie", "-fno-pie", "-fcf-protection"]), ("gcc", ["-static"]),
    ("clang", ["-fuse-ld=lld", "-fno-plt"]), ("musl-gcc", ["-static"])])
def test_stripped_code_is_named_by_its_role(hone, compiler, flags):
    program = compile_program("full", "mapped.c", *flags, compiler=compiler)
    record(hone, stripped(program, "app"))
    start = {name: extent.start for name, extent in Symbols(program).ranges.items()}
    found = functions(hone)
    name_at = {int(str(function["address"]), 0): name for name, function in found.items()}
    assert name_at[start["main"]] == "main" and found["main"]["symbol"] is None
    assert name_at[start["prepare"]].startswith("init_array_")
    assert name_at[start["local_work"]] == f"fn_{start['local_work']:x}"
    assert {"_start", "_init", "_fini"} <= set(found)
    if "-static" not in flags:
        assert name_at[start["release"]] == f"free@thunk_{start['release']:x}"
