package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

// auditPolicy logs what keyferry's ServiceAccount asks for. By default it leaves out the watches and the Lease.
func (c *Cluster) auditPolicy() string {
	verbs, resources := "get, list, create, update, patch, delete", `{group: ""}, {group: apps}, {group: route.openshift.io}`
	switch {
	case c.AuditReadsOnly:
		verbs = "get, list"
	case c.AuditAll:
		verbs, resources = "", ""
	}
	return `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: None
    nonResourceURLs: ["*"]
  - level: Metadata
    users: ["system:serviceaccount:keyferry-system:keyferry"]
    verbs: [` + verbs + `]
    resources: [` + resources + `]
`
}

// Requests returns keyferry's requests so far as the server saw them: "verb resource namespace/name".
func (c *Cluster) Requests() ([]string, error) {
	log, err := os.ReadFile(c.file("audit.log"))
	if err != nil {
		return nil, err
	}
	var requests []string
	// The last line may still be under way.
	for line := range bytes.Lines(log[c.auditStart : bytes.LastIndexByte(log, '\n')+1]) {
		var event struct {
			Verb, RequestURI string
			ObjectRef        struct{ Resource, Namespace, Name string }
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		// Before keyferry resumes a watch, it asks for one item to learn the server's revision.
		if strings.HasSuffix(event.RequestURI, "?limit=1") {
			event.Verb = "watch"
		}
		requests = append(requests, fmt.Sprintf("%s %s %s/%s", event.Verb, event.ObjectRef.Resource, event.ObjectRef.Namespace, event.ObjectRef.Name))
	}
	return requests, nil
}
