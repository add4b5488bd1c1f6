"""Networks to and from other tools, through the Neuromorphic Intermediate Representation (NIR)."""
