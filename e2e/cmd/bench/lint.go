package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/keyferry/keyferry/e2e/internal/cluster"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// lintManyManifests gives each tenant a file with a Namespace, a source, a template that reads it, a Certificate and a workload.
func lintManyManifests(b *bench) {
	const manifests, perFile = 10_000, 5
	folder, err := os.MkdirTemp("", "manifests")
	b.must(err)
	defer func() { b.must(os.RemoveAll(folder)) }()
	var paths []string
	for i := range manifests / perFile {
		deployment := newRealisticDeployment(fixture.Named("Deployment", target(i)+"/app").Annotated("keyferry.io/restart-on-change", "true"))
		deployment.APIVersion, deployment.Kind = "apps/v1", "Deployment"
		text, err := yaml.Marshal(deployment)
		b.must(err)
		paths = append(paths, filepath.Join(folder, target(i)+".yaml"))
		b.must(os.WriteFile(paths[i], fmt.Appendf(text, tenantManifests, target(i), randomText(1000)), 0o600))
	}

	var linting, decoding, peaks samples
	for run := range b.shortRuns() {
		alternate(run, func() {
			start := time.Now()
			lint, err := cluster.Spawn(cmp.Or(b.binary, "bin/keyferry"), "lint", "-f", folder)
			b.must(err)
			peaks = append(peaks, lint.LastPeakMiB())
			code := lint.Wait()
			linting = append(linting, time.Since(start).Seconds())
			if output := lint.Output(0); code != 0 || !strings.HasPrefix(output, fmt.Sprint("Checked ", manifests, " objects")) {
				b.fail(fmt.Sprintf("lint does not pass the manifests: %.2000s", output))
			}
		}, func() {
			start := time.Now()
			for _, path := range paths {
				b.must(decodeFile(path))
			}
			decoding = append(decoding, time.Since(start).Seconds())
		})
	}
	b.reportRatio("lint over 10,000 manifests", 3, comparison{linting, decoding})
	b.reportPeak("The same: memory", memoryLimit, peaks)
}

// decodeFile reads the objects as kubectl does, and keeps none.
func decodeFile(path string) error {
	text, err := os.ReadFile(path)
	for decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(text), len(text)); err == nil; {
		err = decoder.Decode(&unstructured.Unstructured{})
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

const tenantManifests = `---
apiVersion: v1
kind: Namespace
metadata:
  name: %[1]s
---
apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: %[1]s
  annotations:
    keyferry.io/allow-pull: %[1]s
stringData:
  password: %[2]q
---
apiVersion: v1
kind: Secret
metadata:
  name: url
  namespace: %[1]s
  annotations:
    keyferry.io/pull-from: db=db
    keyferry.io/template: |
      url: postgres://app:$(db.password|url)@db/app
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: web
  namespace: %[1]s
spec:
  secretName: web-tls
  dnsNames: [%[1]s.example.com]
  secretTemplate:
    annotations:
      keyferry.io/replicate-to: gateway
`
