"""The device process. It runs each job that it is sent, and dies with its parent."""

import os
import sys
import threading
import traceback
from multiprocessing.connection import Connection

from gemmref.core.errors import UsageError
from gemmref.opencl.runtime import Runtime


def _exit_with_parent() -> None:
    os.read(0, 1)  # returns only when the parent's end closes, even while a kernel hangs
    os._exit(0)


def serve(connection: Connection) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    runtime = None
    while True:
        device, job, arguments = connection.recv()
        try:
            if device:
                runtime = runtime or Runtime.open(device)
                arguments = (runtime, *arguments)
            connection.send(job(*arguments))
        except UsageError as error:
            connection.send(error)
        except Exception:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
