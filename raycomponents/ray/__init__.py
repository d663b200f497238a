"""Ray clusters, jobs and services."""
