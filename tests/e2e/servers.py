"""Debian's PostgreSQL and Redis, each on a free loopback port."""
import contextlib
import os
import secrets
import shutil
import signal
import socket
from pathlib import Path

import live
from harness import finish, run, started
from live import wait_until

POSTGRES = Path("/usr/lib/postgresql/15/bin")
HOST = "127.0.0.1"


class Server:
    """Clients connect only after the server has said that the port is its own."""

    def __init__(self):
        with socket.create_server((HOST, 0)) as listener:
            self.port = listener.getsockname()[1]

    @contextlib.contextmanager
    def running(self, *prefix):
        with open("log", "w") as log, \
                started(*prefix, *self.command, stdout=log, stderr=log) as process:
            wait_until(lambda: process.poll() is not None or self.READY in self.log(), "it is up")
            assert process.poll() is None, self.log()
            self.pid = live.children_of(process.pid)[0] if prefix else process.pid
            try:
                yield
            finally:
                os.kill(self.pid, self.SHUTDOWN)
                finish(process, None)
        assert process.returncode == 0, self.log()
        assert not any(word in self.log() for word in self.TROUBLE), self.log()

    @contextlib.contextmanager
    def processes(self):
        yield self.pid

    def log(self):
        return Path("log").read_text()


class Postgres(Server):
    MODULE, READY, SHUTDOWN = "postgres", "ready to accept connections", signal.SIGINT
    TROUBLE = ["ERROR", "PANIC", "terminated by", "let go", "left out"]
    WORK = "PortalRun"

    def __init__(self, guest):
        super().__init__()
        self.environment = {"PGHOST": HOST, "PGHOSTADDR": HOST, "PGPORT": self.port,
                            "PGUSER": "test", "PGDATABASE": "postgres",
                            "PGPASSWORD": secrets.token_hex()}
        (guest.folder / "password").write_text(self.environment["PGPASSWORD"])
        run(*guest.prefix, POSTGRES / "initdb", "--no-sync", "--username=test", "--auth=md5",
            "--pwfile=password", "data")
        self.command = [*guest.prefix, POSTGRES / "postgres", "-D", "data", "-F", "-h", HOST, "-p",
                        self.port, "-k", "", "-c", "dynamic_shared_memory_type=mmap"]

    def client(self, name, *arguments):
        return run(POSTGRES / name, *arguments, env=self.environment).stdout

    def fill(self):
        self.client("pgbench", "--initialize", "--quiet")

    def load(self, scale=1):
        total = 500 * scale
        report = self.client("pgbench", "--no-vacuum", "--client=2", f"--transactions={total // 2}")
        assert f"processed: {total}/{total}" in report and "failed transactions: 0 " in report
        return total

    def other_load(self, number):
        """Changes with the number, and leaves requests_served as it is. Returns its size."""
        scripts = ["select abalance from pgbench_accounts where aid = 7",
                   "select count(distinct md5(aid::text)) from pgbench_accounts where aid < 300",
                   "select jsonb_agg(to_jsonb(t) order by tid desc) from pgbench_tellers t",
                   "select sum(sqrt(n::numeric)) from generate_series(1, 300) n"]
        Path("script.sql").write_text(scripts[number % len(scripts)])
        report = self.client("pgbench", "--no-vacuum", "--client=2", "--transactions=500",
                             "--file=script.sql",
                             f"--protocol={['simple', 'prepared'][number % 2]}")
        assert "processed: 1000/1000" in report and "failed transactions: 0 " in report
        return 1000

    def requests_served(self):
        count, is_balanced = self.client("psql", "-XAtc", """
            select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts)
            from pgbench_history""").strip().split("|")
        assert is_balanced == "t"
        return int(count)

    @contextlib.contextmanager
    def processes(self):
        """Lasting backends are attached to by number. Those of the other load are followed."""
        lasting = [POSTGRES / "pgbench", "--no-vacuum", "--select-only", "--time=100000"]
        with started(*lasting, env={**self.environment, "PGAPPNAME": "lasting"}) as client:
            query = """select pid from pg_stat_activity
                       where application_name = 'lasting' and query like '%abalance%'"""
            backend = wait_until(lambda: self.client("psql", "-XAtc", query).strip(), "it works")
            yield f"{self.pid},{backend}"
            assert client.poll() is None, finish(client, None)


class Redis(Server):
    MODULE, READY, SHUTDOWN = "redis-check-rdb", "Ready to accept connections", signal.SIGTERM
    TROUBLE = ["BUG REPORT", "let go", "left out"]
    WORK = "incrDecrCommand"

    def __init__(self, guest):
        super().__init__()
        # Debian's redis-server is such a link, in a package that also starts a service.
        os.symlink(shutil.which("redis-check-rdb"), "redis-server")
        self.command = ["./redis-server", "--bind", HOST, "--port", self.port, "--save", ""]

    def client(self, name, *arguments):
        result = run(name, "-h", HOST, "-p", self.port, *arguments)
        assert result.stderr == ""
        return result.stdout

    def fill(self):
        self.client("redis-cli", "set", "count", 0)

    def load(self, scale=1):
        self.client("redis-benchmark", "-q", "-c", 8, "-n", 4000 * scale, "incr", "count")
        self.client("redis-benchmark", "-q", "-c", 8, "-n", 1000, "-t", "set,get,lpush,lpop,zadd")
        return 4000 * scale

    def other_load(self, number):
        commands = [["zadd", "sorted", "__rand_int__", "member:__rand_int__"],
                    ["hset", "hash", "field:__rand_int__", "value"],
                    ["eval", "local s = '' for i = 1, 20 do s = s .. i end return #s", 0],
                    ["pfadd", "distinct", "__rand_int__"]]
        self.client("redis-benchmark", "-q", "-c", 4, "-P", 16, "-n", 32000, "-r", 1000,
                    *commands[number % len(commands)])
        return 32000

    def requests_served(self):
        assert "errorstat_" not in self.client("redis-cli", "info", "errorstats")
        return int(self.client("redis-cli", "get", "count"))
