"""The harness and simulations that the tests share with the benchmarks."""
