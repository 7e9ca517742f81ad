"""Speed, memory and accuracy, measured beside the peers. `python -m benchmarks --help`."""
