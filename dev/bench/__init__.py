"""Times raycomponents beside KubeRay and mpi-operator. Run it with `make bench`."""
