# Each target sets up .venv when it has to. Options, as in `make test ARGS="-k sum"`:
#   CUDA=cuda12     the CUDA extra to install; cuda13 at first, then the last one chosen
#   PYTHON=python3  use this interpreter as it is, with no set-up
#   ARGS=...        more arguments for pytest, the benchmark or `make docs`
#   WORKERS=2       how many processes run tests; one for each core by default

VENV := .venv
STAMP := $(VENV)/.installed-
INSTALLED := $(patsubst $(STAMP)%,%,$(wildcard $(STAMP)*))
CUDA := $(or $(INSTALLED),cuda13)
WORKERS := auto

ifdef PYTHON
export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
else
PYTHON := $(VENV)/bin/python
setup: $(STAMP)$(CUDA)
endif

# A BLAS thread for each core in each worker would make the reference several times slower.
export OPENBLAS_NUM_THREADS ?= 1
PYTEST = $(PYTHON) -m pytest $(ARGS)
SANITIZE = compute-sanitizer --error-exitcode 1 --tool
PATHS_OF = $(1:%=tests/cuda/test_%.py::test_a_path_matches_the_reference)
JOINS_OF = $(1:%=tests/cuda/test_%.py::test_two_splits_join_in_a_cluster)
EVERY_KERNEL = $(PYTEST) -m "" --exact-allocations tests/cuda/test_paths.py tests/cuda/test_attention.py \
    $(call PATHS_OF,attention_wgmma dmma implicit_gemm in_place weight_only_tma wgmma) \
    tests/cuda/test_wgmma.py::test_a_second_launch_takes_what_would_not_fill_a_wave \
    $(call JOINS_OF,weight_only_tma wgmma)

.DEFAULT_GOAL := help
.PHONY: help setup demo test slow lint docs packaging pretrained sweep huge sanitize benchmark

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

setup: ## install the project, its CUDA extra and the test tools in .venv

demo: setup ## run each primitive and check it against NumPy
	$(PYTHON) examples/demo.py

test: setup ## run the tests, on the GPU if there is one
	$(PYTEST) -n $(WORKERS) --dist worksteal

slow: setup ## run the tests that `make test` leaves out when there is no GPU
	$(PYTEST) -n $(WORKERS) --dist worksteal -m 'slow and not (sweep or huge)'

lint: setup ## check style, formatting and types
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

docs: setup ## regenerate the tables of the manual
	$(PYTHON) -m tools.docs $(ARGS)

packaging: setup ## install the project in clean environments and use it there
	$(PYTEST) -m packaging tests/packaging

pretrained: setup ## download pretrained models and run them on dnnl (needs transformers)
	$(PYTEST) -m pretrained tests/docs tests/compile

sweep: setup ## run the long sweeps
	$(PYTEST) -n $(WORKERS) --dist worksteal -m sweep

huge: setup ## test tensors past 2^32 elements (needs a GPU with 60 GB)
	$(PYTEST) -m huge

sanitize: setup ## run every kernel under compute-sanitizer (needs a GPU)
	$(SANITIZE) memcheck $(EVERY_KERNEL)
	$(SANITIZE) racecheck $(EVERY_KERNEL)

benchmark: setup ## measure speed (needs a GPU)
	$(PYTHON) -m tools.benchmark $(ARGS)

$(VENV)/bin/pip:
	@for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	    if $$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then \
	        echo "$$python -m venv $(VENV)"; exec $$python -m venv $(VENV); \
	    fi; \
	done; \
	echo "dnnl needs Python 3.11 or later on the PATH" >&2; exit 1

# The extras cannot live together: CuPy's builds have the same files, and load the newest NVRTC.
cuda12_PACKAGES := cupy-cuda12x nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12
cuda13_PACKAGES := cupy-cuda13x nvidia-cuda-nvrtc nvidia-cuda-runtime
$(STAMP)cuda12 $(STAMP)cuda13: pyproject.toml | $(VENV)/bin/pip
	$(if $(filter-out $(CUDA),$(INSTALLED)),$(PYTHON) -m pip uninstall -qy $($(INSTALLED)_PACKAGES))
	@rm -f $(STAMP)*
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --editable '.[$(CUDA),dev]'
	@touch $@
