"""A server in a thread of the test's own process."""

import threading
import time
from contextlib import contextmanager

from spikeloom.link.serving import open_listener
from spikeloom_fw.driver import Driver
from spikeloom_fw.listeners import serve
from spikeloom_fw.server import Server


@contextmanager
def served(port, sampler=None, listen="tcp://127.0.0.1:0", token=None, **server_options):
    """Serve a firmware port, and yield the URL. Afterwards the address is free again."""
    listener, address = open_listener(listen, token)
    server = Server(Driver(port, sampler), **server_options)
    listening = threading.Thread(target=listener.run, args=(server,), daemon=True)
    listening.start()
    threading.Thread(target=serve, args=(server, []), daemon=True).start()
    try:
        yield str(address)
    finally:
        server.stopping = True
        listening.join()
        while getattr(listener, "_connections", 0):  # one that is waiting for a request would still answer it
            time.sleep(0.01)
