# All that the identity behind `pulumi up` needs, in one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: raycomponents-deployer
rules:
  # What Pulumi creates, waits for and deletes.
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, secrets, serviceaccounts, services]
    verbs: &manage [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: *manage
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: *manage
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: *manage
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, roles]
    verbs: *manage
  - apiGroups: [monitoring.coreos.com]
    resources: [podmonitors]
    verbs: *manage
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch]
  # What the helpers get. Kubernetes lets nobody grant a right that they lack.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  - apiGroups: [apps]
    resources: [deployments/scale, statefulsets/scale]
    verbs: [patch]
  # For clusters that check owner references, such as OpenShift.
  - apiGroups: ["", apps]
    resources: [configmaps/finalizers, statefulsets/finalizers]
    verbs: [update]
