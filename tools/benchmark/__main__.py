"""The command line."""

import argparse
import importlib
import json
import os
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

from tools.benchmark import charts, report

SECTIONS = [
    "first",
    "host",
    "fresh",
    "training",
    "random",
    "drawn",
    "misaligned",
    "aspect",
    "post_ops",
    "atomic",
    "small",
    "batches",
    "shapes",
    "rows",
    "network",
    "main",
    "matmuls",
    "layers",
    "models",
]
# These time no kernel, or are checked against PyTorch as they run.
_UNCHECKED = "first", "host", "fresh", "training", "batches", "drawn", "matmuls", "layers", "models"


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.benchmark", description=__package__)
    parser.add_argument("--out", type=Path, default=Path("build/benchmark"), help="a folder")
    parser.add_argument("--compile", action="store_true", help="add torch.compile: takes minutes")
    parser.add_argument("--suite", type=Path, help="a batch file to use as the main suite")
    parser.add_argument("--seed", type=int, default=0, help="of the drawn problems and matmuls")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, metavar="SECTION",
                        help=f"some of: {', '.join(SECTIONS)}")  # fmt: skip
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty:
        for cache in ("DNNL_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
            os.environ[cache] = empty  # so that a first result compiles everything
        results = _run(options)
    text = report.markdown(results)
    (options.out / "results.md").write_text(text, "utf-8")
    print(text)
    charts.draw(report.measured(results), options.out)
    if report.failures(results, "failure"):
        sys.exit("dnnl failed on some problems")


def _run(options: argparse.Namespace) -> report.Results:
    import dnnl

    try:
        dnnl.Engine("gpu")
        import cupy
        import torch

        for package in ("matplotlib", *("timm", "transformers") * ("models" in options.only)):
            importlib.import_module(package)
    except (dnnl.DeviceError, ImportError) as error:
        needs = "a GPU, CuPy, PyTorch and Matplotlib, and for its models timm and transformers"
        sys.exit(f"the benchmark needs {needs}: {error}")

    from tools.benchmark import clocks, compiled, fresh_arrays, measure, sections, workload
    from tools.benchmark.batch_sizes import batch_sizes
    from tools.benchmark.quantized import quantized_times
    from tools.benchmark.random_matmuls import matmul_times

    suites = {path.stem: workload.suite(path) for path in workload.SUITES.glob("*.txt")}
    problems = workload.suite(options.suite) if options.suite else suites["workloads"]
    of_networks = [] if options.suite else suites["rows"] + suites["network"]
    peers = [name for name in report.PEERS if options.compile or name != "torch.compile"]
    rows = {
        "first": lambda: sections.first_results(problems + of_networks),
        "host": sections.host_times,
        "fresh": fresh_arrays.calls,
        "training": fresh_arrays.training_step,
        "main": lambda: sections.against_peers(problems, peers),
        "random": lambda: sections.alone(suites["random"]),
        "drawn": lambda: sections.drawn(options.seed),
        "rows": lambda: sections.against_peers(suites["rows"], peers),
        "network": lambda: sections.against_peers(suites["network"], peers),
        "shapes": lambda: sections.alone(suites["network-shapes"]),
        "misaligned": lambda: sections.alone(problems, shift=1),
        "aspect": sections.aspect_ratios,
        "post_ops": lambda: sections.with_post_ops(problems),
        "atomic": lambda: sections.with_atomics(problems),
        "small": sections.small_tensors,
        "batches": lambda: batch_sizes(problems),
        "matmuls": lambda: matmul_times(options.seed),
        "layers": lambda: chain(compiled.layer_times(peers), quantized_times()),
        "models": lambda: compiled.model_times(peers),
    }
    torch.manual_seed(0)
    versions = f"PyTorch {torch.__version__}, CuPy {cupy.__version__}"
    results: report.Results = {
        "machine": f"{torch.cuda.get_device_name()}, {versions}",
        "copy_bandwidth": clocks.copy_bandwidth(),
    }
    options.out.mkdir(parents=True, exist_ok=True)
    for name in (each for each in SECTIONS if each in options.only):
        start = time.perf_counter()
        for row in rows[name]():  # saved at once, since a run is long
            results.setdefault(name, []).append(row)
            _save(results, options.out)
        timed = results.get(name, []) if name not in _UNCHECKED else []
        lines = [row["problem"] for row in timed if "failure" not in row]
        wrong = measure.wrong_results(lines, shift=int(name == "misaligned"))
        for index, line in enumerate(row["problem"] for row in timed):
            if line in wrong:
                timed[index] = {"problem": line, "failure": wrong[line]}
        _save(results, options.out)
        print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return results


def _save(results: report.Results, folder: Path) -> None:
    (folder / "results.json").write_text(json.dumps(results, indent=1), "utf-8")


if __name__ == "__main__":
    main()
