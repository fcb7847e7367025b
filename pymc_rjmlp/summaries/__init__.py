"""Functions of a fit: inclusion, credible sets, diagnostics and prediction."""
