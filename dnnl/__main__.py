"""`python -m dnnl`."""

import sys

from dnnl.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
