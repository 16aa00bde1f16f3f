package annotations

import (
	"slices"

	"github.com/keyferry/keyferry/internal/object"
)

// keyferry's own annotations.
const (
	nativePrefix = "keyferry.io/"

	replicateToKey         = nativePrefix + "replicate-to"
	replicateToSelectorKey = nativePrefix + "replicate-to-selector"
	replicateToClustersKey = nativePrefix + "replicate-to-clusters"
	replicateAsKey         = nativePrefix + "replicate-as"
	replicateTypeKey       = nativePrefix + "replicate-type"
	keysKey                = nativePrefix + "keys"
	copyLabelsKey          = nativePrefix + "copy-labels"
	copyAnnotationsKey     = nativePrefix + "copy-annotations"
	deletionPolicyKey      = nativePrefix + "deletion-policy"
	deletionDelayKey       = nativePrefix + "deletion-delay"
	missingSourceDelayKey  = nativePrefix + "missing-source-delay"
	validateKey            = nativePrefix + "validate"
	rolloutOrderKey        = nativePrefix + "rollout-order"
	rolloutSoakKey         = nativePrefix + "rollout-soak"
	maxRestartsKey         = nativePrefix + "max-restarts"
	clusterKey             = nativePrefix + "cluster"
	acceptFromKey          = nativePrefix + "accept-from"
	pullFromKey            = nativePrefix + "pull-from"
	pullKeysKey            = nativePrefix + "pull-keys"
	templateKey            = nativePrefix + "template"
	generateKey            = nativePrefix + "generate"
	generationKey          = nativePrefix + "generation"
	rotateEveryKey         = nativePrefix + "rotate-every"
	keystoreKey            = nativePrefix + "keystore-pkcs12"
	keystorePasswordKey    = nativePrefix + "keystore-password-key"
	pkcs12ProfileKey       = nativePrefix + "pkcs12-profile"
	allowPullKey           = nativePrefix + "allow-pull"
	allowInjectKey         = nativePrefix + "allow-inject"
	grantPullKey           = nativePrefix + "grant-pull"
	grantInjectKey         = nativePrefix + "grant-inject"
	injectCAKey            = nativePrefix + "inject-ca"
	injectCAFromKey        = nativePrefix + "inject-ca-from"
	injectCAKeyKey         = nativePrefix + "inject-ca-key"
	injectCAPKCS12Key      = nativePrefix + "inject-ca-pkcs12"
	caOverlapKey           = nativePrefix + "ca-overlap"
	tlsFromKey             = nativePrefix + "tls-from"
	destinationCAFromKey   = nativePrefix + "destination-ca-from"
	kongSNIsKey            = nativePrefix + "kong-snis"
	pullSecretsKey         = nativePrefix + "pull-secrets"
	restartOnChangeKey     = nativePrefix + "restart-on-change"
	servingCertKey         = nativePrefix + "serving-cert"
	servingCertUsagesKey   = nativePrefix + "serving-cert-usages"
)

// usage says what an annotation governs, and which kinds of object may have it.
type usage struct {
	activity Activity
	kinds    []object.Kind
}

var (
	onSources       = []object.Kind{object.Secret, object.ConfigMap}
	onBundleTargets = []object.Kind{
		object.ConfigMap, object.Secret,
		object.ValidatingWebhookConfiguration, object.MutatingWebhookConfiguration, object.CustomResourceDefinition, object.APIService,
	}
	onSecrets    = []object.Kind{object.Secret}
	onNamespaces = []object.Kind{object.Namespace}
	onRoutes     = []object.Kind{object.Route}
	onAccounts   = []object.Kind{object.ServiceAccount}
	onServices   = []object.Kind{object.Service}
	onWorkloads  = object.WorkloadKinds()

	nativeKeys = map[string]usage{
		replicateToKey:         {Pushing, onSources},
		replicateToSelectorKey: {Pushing, onSources},
		replicateToClustersKey: {Pushing, onSources},
		replicateAsKey:         {Pushing, onSources},
		replicateTypeKey:       {Pushing, onSecrets},
		keysKey:                {Exporting, onSources},
		copyLabelsKey:          {Pushing, onSources},
		copyAnnotationsKey:     {Pushing, onSources},
		deletionPolicyKey:      {Pushing | Retaining, onSources},
		deletionDelayKey:       {Pushing | Retaining, onSources},
		missingSourceDelayKey:  {Pushing | Retaining, onSources},
		validateKey:            {Exporting, onSources},
		rolloutOrderKey:        {Rotating, onSources},
		rolloutSoakKey:         {Rotating, onSources},
		maxRestartsKey:         {Rotating, onSources},
		clusterKey:             {Pushing, onNamespaces},
		acceptFromKey:          {Pushing, onNamespaces},
		pullFromKey:            {Pulling, onSources},
		pullKeysKey:            {Pulling, onSources},
		templateKey:            {Building, onSources},
		generateKey:            {Building, onSecrets},
		generationKey:          {Building, onSecrets},
		rotateEveryKey:         {Building, onSecrets},
		keystoreKey:            {Building, onSecrets},
		keystorePasswordKey:    {Building, onSecrets},
		pkcs12ProfileKey:       {Building | Injecting, onSources},
		allowPullKey:           {Consenting, onSources},
		allowInjectKey:         {Consenting, onSources},
		grantPullKey:           {Granting, onNamespaces},
		grantInjectKey:         {Granting, onNamespaces},
		injectCAKey:            {Injecting, slices.Concat(onBundleTargets, onRoutes)},
		injectCAFromKey:        {Injecting, onBundleTargets},
		injectCAKeyKey:         {Injecting, onSources},
		injectCAPKCS12Key:      {Injecting, onSources},
		caOverlapKey:           {Injecting, onBundleTargets},
		tlsFromKey:             {Serving, onRoutes},
		destinationCAFromKey:   {Serving, onRoutes},
		kongSNIsKey:            {Serving, onSecrets},
		pullSecretsKey:         {Attaching, onAccounts},
		restartOnChangeKey:     {Restarting, onWorkloads},
		servingCertKey:         {Issuing, onServices},
		servingCertUsagesKey:   {Issuing, onServices},
	}
)
