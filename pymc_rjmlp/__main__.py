"""`python -m pymc_rjmlp` is the command `rjmlp`."""

from pymc_rjmlp.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
