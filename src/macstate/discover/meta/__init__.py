"""The parts of the meta-analysis."""
