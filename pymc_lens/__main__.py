"""`python -m pymc_lens` is the `pymc-lens` command."""

from pymc_lens.pipeline.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
