package cluster

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
)

// AddWebhook has handler answer for each write of a Secret in the namespaces with that label.
// The caller closes the server, which listens on loopback.
func (c *Cluster) AddWebhook(ctx context.Context, label string, handler http.HandlerFunc) (*httptest.Server, error) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	_, err := c.Pipe(ctx, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    clientConfig: {url: %[2]q, caBundle: %[3]q}
    namespaceSelector: {matchExpressions: [{key: %[1]s, operator: Exists}]}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]
`, label, server.URL, base64.StdEncoding.EncodeToString(certificate)), "apply", "-f", "-")
	return server, err
}

// Hang is a webhook that never answers.
func Hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has gone.
	<-r.Context().Done()
}
