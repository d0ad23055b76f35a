"""What a forked process does with a script. It imports little, as each such process imports it."""

import runpy
import sys


def run_script(path):
    sys.argv = [path]  # multiprocessing hands on pytest's own arguments
    runpy.run_path(path, run_name="__main__")
