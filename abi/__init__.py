"""Checks that a build keeps the promises of earlier releases: see docs/compatibility.md."""
