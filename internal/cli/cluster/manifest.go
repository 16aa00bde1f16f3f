// Package cluster has the commands that add, list and resume the clusters of a hub.
package cluster

import (
	"fmt"
	"io"
	"strings"

	"github.com/keyferry/keyferry/internal/fleet"
	"github.com/keyferry/keyferry/internal/match"
)

// manifest takes the cluster's name, the list that it accepts, and the name of its Lease. The daemon has no right on RBAC, so an administrator applies it.
const manifest = `apiVersion: v1
kind: Namespace
metadata:
  name: %[1]q
  annotations:
    keyferry.io/cluster: "true"
    keyferry.io/accept-from: %[2]q
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: %[3]s
  namespace: %[1]q
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: %[3]s
  namespace: %[1]q
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [%[3]s]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: %[3]s
  namespace: %[1]q
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[3]s}
subjects:
  - {kind: ServiceAccount, name: %[3]s, namespace: %[1]q}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: %[3]s
  namespace: %[1]q
`

// WriteManifest prints what a cluster needs on the hub.
func WriteManifest(w io.Writer, name, acceptFrom string) error {
	if err := match.Namespaces.Check(name); err != nil {
		return fmt.Errorf("a cluster has the name of its namespace: %w", err)
	}
	if _, err := match.Namespaces.Selection(acceptFrom); err != nil {
		return fmt.Errorf("--accept-from %w; it names the hub's namespaces whose sources may go to the cluster, such as platform", err)
	}
	_, err := fmt.Fprintf(w, manifest, name, strings.Join(match.Items(acceptFrom), ","), fleet.LeaseName)
	return err
}
