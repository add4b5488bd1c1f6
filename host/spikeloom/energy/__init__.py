"""The energy table: what inference and learning cost, measured on a bench or modelled."""
