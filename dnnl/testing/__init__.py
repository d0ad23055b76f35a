"""Each op's cases, data and error bound, and one comparer: for pytest, benchdnn and benchmarks."""
