"""Real servers, files and stand-ins that the tests and the benchmarks set up."""
