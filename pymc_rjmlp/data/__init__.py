"""Validated, aligned and labelled inputs."""
