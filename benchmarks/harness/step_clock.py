"""Inside a `fastps reconstruct` process: count the processor time of decoding, the method and encoding.

Each is timed on the thread that asks for it, so what other threads do for it counts as time outside.
"""

import atexit
import time
from functools import wraps

from fastps.batch.captures import Reconstruct
from fastps.io.results.folders import Draft


def install() -> None:
    """The process will print the sum, in seconds, as its last line."""
    spans = []

    def count(owner, name, sign):
        step = getattr(owner, name)

        @wraps(step)
        def timed(*arguments, **options):
            start = time.thread_time()
            try:
                return step(*arguments, **options)
            finally:
                spans.append(sign * (time.thread_time() - start))

        setattr(owner, name, timed)

    for name in ("read", "compute", "write"):  # writing draws the method's bands
        count(Reconstruct, name, +1)
    count(Draft, "publish", -1)  # it ends writing, with the report and the renaming
    atexit.register(lambda: print(sum(spans)))
