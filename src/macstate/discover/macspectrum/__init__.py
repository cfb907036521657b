"""Building a MacSpectrum reference from M0, M1 and M2 cells or samples."""
