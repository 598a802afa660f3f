"""The installed command, watched for what it contacts, listens on and leaves behind."""

import os
import signal
import time
from contextlib import suppress
from ipaddress import ip_address

import psutil

from benchmarks.command import MAPSTRATA

# Every Python process of a run loads this. It stops and notes any attempt to reach another host, and notes
# what our own threads import, since that can collide with an import of the main thread.
WATCHMAN = """
import os, sys, threading

def watch(event, args):
    if event == "import" and threading.current_thread().name.startswith("mapstrata-"):
        with open(os.environ["THREAD_IMPORTS"], "a") as log:
            print(args[0], file=log)
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event == "socket.getaddrinfo":
        host = args[0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open(os.environ["CONTACTS"], "a") as log:
            print(event, host, sys.argv[0], file=log)
        raise OSError("this test allows loopback only")

sys.addaudithook(watch)
"""


class Command:
    """A running `mapstrata`, with every process and listening address that it was seen to have."""

    def __init__(self, folder, *arguments, environment=None):
        (folder / "site").mkdir(exist_ok=True)
        (folder / "site/sitecustomize.py").write_text(WATCHMAN)
        for ours in ("pipeline.py", "flows.py"):
            (folder / ours).write_text("raise SystemExit('a file of the user was imported')")
        self.folder, self.children, self.addresses = folder, set(), set()
        environment = (
            os.environ
            | (environment or {})
            | {"PYTHONPATH": str(folder / "site"), "CONTACTS": str(folder / "contacts")}
            | {"THREAD_IMPORTS": str(folder / "thread-imports")}
        )
        with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as error:
            self.process = psutil.Popen(
                [MAPSTRATA, *map(str, arguments)],
                cwd=folder,
                env=environment,
                stdout=out,
                stderr=error,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def watch(self, until=lambda: False):
        deadline = time.monotonic() + 400
        while self.process.poll() is None and not until():
            if time.monotonic() > deadline:
                self.process.kill()
            with suppress(psutil.Error):
                self.children.update(self.process.children(recursive=True))
                for process in [self.process, *self.process.children(recursive=True)]:
                    self.addresses.update(c.laddr.ip for c in process.net_connections("tcp") if c.status == "LISTEN")
            time.sleep(0.4)

    def finish(self):
        self.watch()
        alive = psutil.wait_procs(self.children, timeout=5)[1]
        assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
        for log in (self.folder / "contacts", self.folder / "thread-imports"):
            assert not log.exists(), log.read_text()
        assert all(ip_address(address.removeprefix("::ffff:")).is_loopback for address in self.addresses)
        out, error = ((self.folder / name).read_text() for name in ("stdout", "stderr"))
        assert not any(noise in error for noise in ("Traceback", "INFO", "WARNING", "Warning")), error
        return self.process.returncode, out, error
