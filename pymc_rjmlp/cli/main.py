"""The command `rjmlp`: arguments in, an exit status out."""

import atexit
import gc
from collections.abc import Sequence
from importlib import import_module

from pymc_rjmlp.batch.interrupts import unswallowed_interrupts
from pymc_rjmlp.cli.parser import build_parser
from pymc_rjmlp.cli.terminal import Terminal

MISTAKE, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(argv))
    atexit.register(gc.freeze)  # or Python's last collection walks all that PyMC has imported
    command = options.pop("command")
    with Terminal(options.pop("quiet", False)) as terminal:
        try:
            with unswallowed_interrupts():
                return import_module(f"pymc_rjmlp.cli.{command}").run(options, terminal)
        except (ValueError, OSError) as error:
            terminal.warn(f"rjmlp {command}: error: {error}")
        except MemoryError:
            terminal.warn(
                f"rjmlp {command}: error: memory ran out. Use fewer SNPs, traits or cores."
            )
        except KeyboardInterrupt:
            terminal.warn(f"\nrjmlp {command}: interrupted. Earlier results are as they were.")
            return INTERRUPTED
    return MISTAKE
