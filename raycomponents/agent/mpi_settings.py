"""What the MPI component, its supervisor and mpi.sh must agree on."""

# The launcher's annotations.
HOSTS_WITH_SLOTS = "raycomponents/hosts-with-slots"
HOSTS_WITH_COLONS = "raycomponents/hosts-with-colons"
ATTEMPT = "raycomponents/attempt"
WAITING = "raycomponents/waiting"

# mpi.sh exits with this when the image lacks something, which no retry would mend.
UNFIT_IMAGE = 78
