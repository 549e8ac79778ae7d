"""Speed, memory and accuracy. Run all with `make bench`, or one: `python -m benchmarks NAME`."""
