"""A server on this machine's own address, which logs what it is asked and finds nothing."""

import subprocess
import sys
from contextlib import contextmanager

# In a process of its own, since GDAL holds Python's lock while it waits for an answer.
_SERVER = """
import socket, sys
with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    while True:
        with server.accept()[0] as client:
            with open(sys.argv[1], "a") as log:
                print(client.recv(9999), file=log)
            client.sendall(b"HTTP/1.0 404 Not Found\\r\\nContent-Length: 0\\r\\n\\r\\n")
"""


@contextmanager
def logging_server(log):
    """Its host and port. The file `log` gains a line for each connection."""
    with subprocess.Popen([sys.executable, "-c", _SERVER, log], stdout=subprocess.PIPE) as process:
        try:
            yield f"127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()
