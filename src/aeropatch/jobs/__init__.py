"""Jobs that combine the layers below. Each is one function of the Python API."""
