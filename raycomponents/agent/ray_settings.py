"""What the components and the agents in Ray pods must agree on."""

FIRST_RAY_WITH_TOKENS = (2, 52)

PROBE_PORT = 8266
GATEWAY_PORT = 8265
AUTOSCALER_METRICS_PORT = 44217

POOL_VARIABLE = "RAYCOMPONENTS_POOL"
STORAGE_ID_VARIABLE = "RAYCOMPONENTS_STORAGE_ID"
STORAGE_FOLDER_VARIABLE = "RAYCOMPONENTS_STORAGE_FOLDER"

# Stands for the pod's name in a node's own Service and Ingress.
NODE_PLACEHOLDER = "{node}"

HEAD_TYPE = "head"


def floor_type(group: str) -> str:
    """To Ray's autoscaler, floor pods are a type of their own, which it never launches or finds idle."""
    return f"{group}.floor"
