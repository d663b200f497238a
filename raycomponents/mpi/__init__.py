"""MPI jobs."""
