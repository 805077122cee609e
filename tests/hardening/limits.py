import contextlib
import resource

import psutil


@contextlib.contextmanager
def address_space(room):
    """Let this process map only ``room`` more bytes."""
    lifted = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + room, lifted[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, lifted)
