"""The device process. It calls each function that it is sent, and dies with its parent."""

import os
import sys
import threading
import traceback
from multiprocessing.connection import Connection

from gemmref.core.errors import UsageError
from gemmref.core.result import CaseStopped, Unchecked
from gemmref.device.compiling import Compiling, listeners
from gemmref.worker.backends import open_backend


def _exit_with_parent() -> None:
    os.read(0, 1)  # returns only when the parent's end closes, even while a kernel hangs
    os._exit(0)


def serve(connection: Connection) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    listeners.append(connection.send)
    connection.send(Compiling.NO)  # the parent counts the start as compiling
    while True:
        device, function, arguments = connection.recv()
        try:
            connection.send(function(open_backend(device), *arguments) if device else function(*arguments))
        except (UsageError, CaseStopped) as error:
            connection.send(error)
        except MemoryError:
            connection.send(Unchecked("the host ran out of memory"))
        except Exception:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
