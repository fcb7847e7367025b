"""Exact Bayesian selection of transcripts and multi-SNP patterns."""
