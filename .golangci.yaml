version: "2"
run:
  build-tags: [argo, e2e, faults, helm, monitoring, neighbours, node, programs, release, upgrade]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - importas
    - loggercheck
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - predeclared
    - promlinter
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        daemon:
          files: ["!$test", "!**/e2e/**", "!**/hack/**", "!**/internal/testing/**"]
          allow:
            - $gostd
            - github.com/keyferry/keyferry
            - github.com/prometheus/client_golang
            - github.com/spf13/cobra
            - github.com/spf13/pflag
            # client-go links it anyway. It decodes files as kubectl does.
            - golang.org/x/text
            - k8s.io/api
            - k8s.io/client-go
            - k8s.io/klog/v2
            # client-go links it anyway. It reads managedFields.
            - sigs.k8s.io/structured-merge-diff
            - sigs.k8s.io/yaml
            - software.sslmate.com/src/go-pkcs12
        # Only the commands know of the commands.
        functions:
          files: ["!$test", "**/sync/**", "**/informers/**", "**/workqueue/**", "**/metrics/**", "**/internal/{fill,generated,sources,trustbundle,ownsecret,plan,writer,events,annotations,brake,certs,config,fleet,heap,history,match,object,template}/**"]
          deny:
            - {pkg: github.com/keyferry/keyferry/internal/cli, desc: &direction "imports run one way; see docs/architecture.md"}
        # No queue imports another, or the runner.
        # A spoke judges its mirrors by the rules of waves.
        hub:
          files: ["!$test", "**/sync/hub/*.go"]
          list-mode: lax
          allow: [github.com/keyferry/keyferry/sync/rotation]
          deny:
            - {pkg: github.com/keyferry/keyferry/sync, desc: *direction}
        below-the-table:
          files: ["!$test", "**/sync/*/*.go", "!**/sync/hub/*.go", "**/informers/**", "**/workqueue/**", "**/metrics/**", "**/internal/{fill,generated,sources,trustbundle,ownsecret,plan,writer,events,annotations,brake,certs,config,fleet,heap,history,match,object,template}/**"]
          deny:
            - {pkg: github.com/keyferry/keyferry/sync, desc: *direction}
        # Plans, writes and Events know nothing of where data comes from.
        below-the-data:
          files: ["!$test", "**/informers/**", "**/workqueue/**", "**/metrics/**", "**/internal/{plan,writer,events,annotations,brake,certs,config,fleet,heap,history,match,object,template}/**"]
          deny:
            - {pkg: github.com/keyferry/keyferry/internal/fill, desc: *direction}
            - {pkg: github.com/keyferry/keyferry/internal/sources, desc: *direction}
            - {pkg: github.com/keyferry/keyferry/internal/trustbundle, desc: *direction}
            - {pkg: github.com/keyferry/keyferry/internal/ownsecret, desc: *direction}
        # Caches, queues and metrics know nothing of plans.
        below-the-plans:
          files: ["!$test", "**/informers/**", "**/workqueue/**", "**/metrics/**", "**/internal/{annotations,brake,certs,config,fleet,heap,history,match,object,template}/**"]
          deny:
            - {pkg: github.com/keyferry/keyferry/internal/plan, desc: *direction}
            - {pkg: github.com/keyferry/keyferry/internal/writer, desc: *direction}
            - {pkg: github.com/keyferry/keyferry/internal/events, desc: *direction}
        # What objects say does not depend on a cluster.
        below-the-cluster:
          files: ["!$test", "**/internal/{annotations,brake,certs,config,fleet,heap,match,object,template}/**"]
          deny:
            - {pkg: github.com/keyferry/keyferry/informers, desc: *direction}
            - {pkg: github.com/keyferry/keyferry/workqueue, desc: *direction}
            - {pkg: github.com/keyferry/keyferry/metrics, desc: *direction}
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, (io.Closer).Close, (net.Conn).Close]
    importas:
      no-unaliased: true
      alias:
        - {pkg: github.com/keyferry/keyferry/sync, alias: kfsync}
        - {pkg: k8s.io/api/core/v1, alias: corev1}
        - {pkg: k8s.io/apimachinery/pkg/api/errors, alias: apierrors}
        - {pkg: k8s.io/apimachinery/pkg/apis/meta/v1, alias: metav1}
        - {pkg: k8s.io/client-go/informers, alias: kubeinformers}
        - {pkg: k8s.io/client-go/util/workqueue, alias: kubeworkqueue}
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments:
            - allowed-packages: [github.com/keyferry/keyferry/internal/testing/fixture]
    staticcheck:
      dot-import-whitelist: [github.com/keyferry/keyferry/internal/testing/fixture]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [goimports]
  settings:
    goimports:
      local-prefixes: [github.com/keyferry/keyferry]
