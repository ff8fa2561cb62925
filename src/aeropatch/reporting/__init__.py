"""Pages and figures. They display saved results and never run a detector."""
