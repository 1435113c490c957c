"""kiln-inspiral: pycbc_inspiral's command line and output file, with the filtering done by kilnd.

PyCBC reads and conditions the data, reads the bank and writes the triggers. It is only called:
it is under the GPL, and none of its code is here.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Sequence

from ..errors import Error


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and gives its exit status."""
    if not importlib.util.find_spec("pycbc"):
        sys.exit("kiln-inspiral needs PyCBC, which `pip install 'kiln-gpu[inspiral]'` adds")
    from ._job import run
    from ._options import parse

    try:
        return run(parse(arguments))
    except Error as error:
        sys.exit(f"kiln-inspiral: {error}")
    except KeyboardInterrupt:
        return 130
