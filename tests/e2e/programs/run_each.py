"""Runs the commands that standard input lists, and prints the status and output of each."""
import json
import subprocess
import sys


def outcome(command):
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.DEVNULL, timeout=10, start_new_session=True)
    except (subprocess.TimeoutExpired, OSError) as error:
        return type(error).__name__
    return [result.returncode, result.stdout[:200].decode("latin-1")]


print(json.dumps({" ".join(command): outcome(command) for command in json.load(sys.stdin)}))
