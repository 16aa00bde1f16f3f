apiVersion: apps/v1
kind: Deployment
metadata:
  name: keyferry
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: keyferry
  template:
    metadata:
      labels:
        app.kubernetes.io/name: keyferry
    spec:
      serviceAccountName: keyferry
      nodeSelector:
        kubernetes.io/os: linux
      # No runAsUser: the image has one, and OpenShift assigns its own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: keyferry
      containers:
        - name: keyferry
          # There is no public image, and this name can never be pulled from a
          # stranger. `make deploy IMAGE=...` puts yours here.
          image: keyferry.invalid/keyferry:dev
          args:
            - --leader-elect
            - --max-deletes=10
          env:
            # Go collects garbage more eagerly near this limit, and keyferry sizes its caches by it.
            - name: GOMEMLIMIT
              valueFrom:
                resourceFieldRef:
                  resource: limits.memory
                  divisor: "1"
          ports:
            - name: metrics
              containerPort: 8080
            - name: probes
              containerPort: 8081
          livenessProbe:
            httpGet:
              path: /healthz
              port: probes
          readinessProbe:
            httpGet:
              path: /readyz
              port: probes
            periodSeconds: 5
          # docs/operations.md says how large a cluster this is enough for.
          resources:
            requests:
              cpu: 20m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: keyferry
  namespace: keyferry-system
  labels:
    app.kubernetes.io/name: keyferry
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: keyferry
