name: raycomponents
description: Ray and MPI on Kubernetes, with no operator and no CRD
runtime:
  name: python
  options:
    virtualenv: .venv

# docs/reference.md describes every key.
config:
  namespace:
    description: Where entries go, unless they name their own. Empty means the provider's namespace
    type: string
    default: ""
  createNamespace:
    description: Create the namespaces that are missing. They stay after destroy
    default: ""
  podSecurity:
    description: The Pod Security standard that every pod meets, baseline or restricted
    type: string
    default: ""
  helper:
    description: Image, size and placement of helper pods
    default: {}
  rayClusters:
    description: Ray clusters, by name
    default: {}
  rayJobs:
    description: Ray jobs, by name
    default: {}
  rayServices:
    description: Ray Serve services, by name
    default: {}
  mpiJobs:
    description: MPI jobs, by name
    default: {}
  manifests:
    description: KubeRay and MPIJob files to run as they are
    default: []
  include:
    description: Files of shared settings, merged under this stack's own
    default: []
  presets:
    description: Named pieces that an entry or a role takes with extends
    default: {}
  secrets:
    description: Secret values by name, for configSecret
    default: {}
