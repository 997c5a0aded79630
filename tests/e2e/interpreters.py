"""The benchmark's interpreters, with their inputs cut down by a factor."""
import re
from pathlib import Path

from harness import WORKLOADS, compile_program

PYTHON = Path("/usr/bin/python3.11")
PYTHON_ENVIRONMENT = {"PYTHONHOME": "/usr", "PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1"}
LUA_FLAGS = ["-I/usr/include/lua5.4", "-l:liblua5.4.a", "-lm"]


def build_sqlite(output):
    return compile_program(output, WORKLOADS / "src" / "sqlite.c", "-l:libsqlite3.a", "-lm")


def build_lua(output):
    return compile_program(output, WORKLOADS / "src" / "lua.c", *LUA_FLAGS)


def scaled(name, pattern, output, scale):
    text, changes = re.subn(pattern, lambda match: str(int(match[0]) // scale),
                            (WORKLOADS / "inputs" / name).read_text())
    assert changes, f"{name} has changed"
    Path(output).write_text(text)
    return Path(output).absolute()


def shop_script(output, scale):
    return scaled("shop.sql", r"\b(60000|22000|10000|2000)\b", output, scale)


def lua_script(output, scale):
    return scaled("mixed.lua", r"(?<=\nfor _ = 1, ROUNDS or )\d+", output, scale)


def python_script(output, scale):
    return scaled("mixed.py", r"(?<=\nfor _ in range\()\d+", output, scale)
