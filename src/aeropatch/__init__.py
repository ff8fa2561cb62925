"""A test bench for aerial object detectors under printable adversarial patches."""
