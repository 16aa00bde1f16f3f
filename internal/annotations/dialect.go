// Package annotations reads annotations, keyferry's and its predecessors', into
// typed rules. It is the only package that parses them. Others name an annotation only in their messages.
package annotations

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
)

// Dialect identifies a dialect in --dialects and in a copy's marks.
type Dialect string

const (
	native     Dialect = "native"
	replikator Dialect = "replikator"
	syn        Dialect = "syn"
	certUtils  Dialect = "cert-utils"
	crossplane Dialect = "crossplane"
	mittwald   Dialect = "mittwald"
	reflector  Dialect = "reflector"
	kubed      Dialect = "kubed"
	reloader   Dialect = "reloader"
	openShift  Dialect = "openshift"
)

type dialect struct {
	name Dialect
	// domains, with their subdomains, hold the dialect's labels, annotations and finalizers.
	domains []string
	// keys are the annotations that users write. A key that is nearly one of them is invalid.
	keys map[string]usage
	read func(*reader)
	// optIn is for tools that may still be running in the cluster.
	optIn bool
}

// dialects is in order of precedence.
var dialects = []dialect{
	{name: native, domains: []string{"keyferry.io"}, keys: nativeKeys, read: readNative},
	{name: replikator, domains: []string{"replikator.pecke.tt", "gpuninja.com", "gpu-ninja.com"}, keys: replikatorKeys, read: readReplikator},
	{name: syn, domains: []string{"service.syn.tools"}, read: readSyn},
	{name: certUtils, domains: []string{"cert-utils-operator.redhat-cop.io"}, keys: certUtilsKeys, read: readCertUtils},
	{name: crossplane, domains: []string{"propagate.crossplane.io"}, keys: crossplaneKeys, read: readCrossplane},
	{name: mittwald, domains: []string{"replicator.v1.mittwald.de"}, keys: mittwaldRuleKeys, read: readMittwald, optIn: true},
	{name: reflector, domains: []string{"reflector.v1.k8s.emberstack.com"}, keys: reflectorKeys, read: readReflector, optIn: true},
	{name: kubed, domains: []string{"kubed.appscode.com"}, keys: kubedKeys, read: readKubed, optIn: true},
	// It has no domains, because its annotations on a source are meant to be copied.
	{name: reloader, keys: reloaderKeys, read: readReloaderSource, optIn: true},
	// It has no domains, so that keyferry has nothing to say about the objects of a real OpenShift.
	{name: openShift, keys: openShiftKeys, read: readOpenShiftInjection, optIn: true},
}

// Dialects is the predecessors' dialects that are enabled. It is a flag.Value.
type Dialects []Dialect

// DefaultDialects is the dialects of tools that are no longer maintained.
func DefaultDialects() Dialects {
	return predecessorDialects(false)
}

// AllDialects is every dialect but openshift, which must be named, since on OpenShift the real operator acts on it.
func AllDialects() Dialects {
	return predecessorDialects(true)
}

func predecessorDialects(withOptIn bool) Dialects {
	var set Dialects
	for _, d := range dialects {
		if d.name != native && d.name != openShift && (withOptIn || !d.optIn) {
			set = append(set, d.name)
		}
	}
	return set
}

// Has reports whether a dialect is enabled. keyferry's own always is.
func (s Dialects) Has(name Dialect) bool {
	return name == native || slices.Contains(s, name)
}

// Set implements flag.Value.
func (s *Dialects) Set(text string) error {
	*s = nil
	for _, item := range match.Items(strings.ToLower(text)) {
		switch {
		case item == "all":
			*s = append(*s, AllDialects()...)
		case item == "default":
			*s = append(*s, DefaultDialects()...)
		case AllDialects().Has(Dialect(item)), Dialect(item) == openShift:
			*s = append(*s, Dialect(item))
		default:
			return fmt.Errorf("unknown dialect %q; choose from default,all,%s,%s", item, AllDialects(), openShift)
		}
	}
	return nil
}

func (s Dialects) String() string {
	names := make([]string, len(s))
	for i, name := range s {
		names[i] = string(name)
	}
	return strings.Join(names, ",")
}
