"""`rankshift` and Python processes that start at once, where the start is not a test's subject.

Importing torch, MLflow and DVC takes most of a small study's time, and DVC starts a process for
each stage. Here a server imports them once, and forks for each call. The fork takes over the
caller's arguments, folder, environment, streams and process group, so it is a real process that
can be killed. Resource limits, and what libraries detect on import (variables, a terminal), don't
carry over. Reports are short: see `short_pages.py`.

`pipeline/test_cold_start.py` runs every stage through the installed command instead.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path

# What the libraries import only on first use.
LIBRARIES = (
    "dvc.cli.parser",
    "dvc.repo",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.pyfunc",
    "networkx",
    "pygit2",
    "ruamel.yaml",
    "scmrepo.git",
    "sqlalchemy.dialects.sqlite",
    "torch._dynamo",
)
CLIENT = """
import json, os, signal, socket, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)  # the fork gets it too, and decides
server = socket.socket(socket.AF_UNIX)
server.connect(os.path.join(os.path.dirname(__file__), "socket"))
socket.send_fds(server, [b"%d" % os.getpgrp()], [0, 1, 2])
server.recv(1)
arguments = ["-m", "rankshift", *sys.argv[1:]] if __file__.endswith("rankshift") else sys.argv[1:]
server.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\\n")
sys.exit(ord(server.recv(1) or b"\\xff"))
"""


@cache
def warm_scripts():
    """A folder with `rankshift`, and `warm-python` for -m and -c. It ends with this process."""
    folder = tempfile.TemporaryDirectory()  # pytest's paths are too long for a socket
    for script in (Path(folder.name, "rankshift"), Path(folder.name, "warm-python")):
        script.write_text(f"#!{sys.executable} -IS{CLIENT}")
        script.chmod(0o755)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(script.with_name("socket")))
        listener.listen()
        command = [sys.executable, __file__, folder.name]
        server = subprocess.Popen(command, stdin=listener, stdout=subprocess.DEVNULL)
    atexit.register(lambda: (server.kill(), server.wait(), folder.cleanup()))
    return script.parent


def warm_python():
    return warm_scripts() / "warm-python"


def run_command(connection, *_):
    group, streams, *_ = socket.recv_fds(connection, 32, 3)
    with suppress(PermissionError):  # DVC's queue has a session to itself
        os.setpgid(0, int(group))
    connection.send(b".")  # Only a caller that is still alive answers this.
    (option, code, *arguments), folder, variables = json.loads(connection.makefile().readline())
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv, status = [option, *arguments], 0
    try:
        if option == "-m":
            runpy.run_module(code, run_name="__main__", alter_sys=True)
        else:
            exec(code, {"__name__": "__main__"})
    except SystemExit as stop:
        status = stop.code or 0
    except Exception:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    connection.send(bytes([status]))


def prepare_libraries():
    """Builds what each fork would otherwise build on first use."""
    from PIL import Image
    from sqlalchemy.orm import configure_mappers

    from rankshift.config.study import Settings

    Image.init()
    configure_mappers()
    Settings.model_rebuild()


def serve(scripts):
    parent = os.getppid()
    gc.disable()  # imports leave next to no garbage
    from short_pages import short_pages

    import rankshift
    from rankshift.pipeline.commands import repro

    modules = [m.name for m in pkgutil.walk_packages(rankshift.__path__, "rankshift.")]
    for name in (*modules, *LIBRARIES):
        if name != "rankshift.__main__":
            importlib.import_module(name)
    prepare_libraries()
    short_pages().start()
    # The stages of `rankshift run`, and the processes of Dask's tasks, start warm too.
    repro.SCRIPTS, sys.executable = scripts, f"{scripts}/warm-python"
    gc.freeze()  # or each fork's collector would touch, and so copy, all that was imported
    gc.enable()

    class Server(socketserver.ForkingMixIn, socketserver.BaseServer):
        timeout = 0.05  # between reaping the forks that have ended
        socket = socket.socket(fileno=os.dup(0))
        fileno, get_request = socket.fileno, socket.accept

        def close_request(self, request):
            request.close()

    server = Server(None, run_command)
    while os.getppid() == parent:
        server.handle_request()
        server.collect_children()


if __name__ == "__main__":
    serve(sys.argv[1])
