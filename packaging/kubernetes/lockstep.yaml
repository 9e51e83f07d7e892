# A namespace for drafts, and the least that a user needs in order to run them there.
apiVersion: v1
kind: Namespace
metadata:
  name: lockstep
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# The user's kubectl acts as this account. The pods get no account's token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lockstep-user
  namespace: lockstep
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lockstep-user
  namespace: lockstep
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  # Only an event says that a quota or an admission rule has refused a Job's pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lockstep-user
  namespace: lockstep
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lockstep-user
subjects:
  - kind: ServiceAccount
    name: lockstep-user
    namespace: lockstep
---
# Files, events and model requests all travel through `kubectl exec`, so a pod needs no network.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: lockstep
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
