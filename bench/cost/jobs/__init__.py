"""The programs that the benchmarks run and measure."""
