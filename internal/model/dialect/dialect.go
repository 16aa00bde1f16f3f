// Package dialect reads annotations, keyferry's and its predecessors', into
// typed rules. It is the only package that knows how they are spelled.
package dialect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/model/match"
)

// Name identifies a dialect in --dialects and in a copy's marks.
type Name string

const (
	native     Name = "native"
	replikator Name = "replikator"
	syn        Name = "syn"
	certUtils  Name = "cert-utils"
	crossplane Name = "crossplane"
	mittwald   Name = "mittwald"
	reflector  Name = "reflector"
	kubed      Name = "kubed"
	reloader   Name = "reloader"
	openShift  Name = "openshift"
)

type dialect struct {
	name Name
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

// Set is the predecessors' dialects that are enabled. It is a flag.Value.
type Set []Name

// Default is the dialects of tools that are no longer maintained.
func Default() Set {
	return predecessorDialects(false)
}

// All is every dialect but openshift, which must be named, since on OpenShift the real operator acts on it.
func All() Set {
	return predecessorDialects(true)
}

func predecessorDialects(withOptIn bool) Set {
	var set Set
	for _, d := range dialects {
		if d.name != native && d.name != openShift && (withOptIn || !d.optIn) {
			set = append(set, d.name)
		}
	}
	return set
}

// Has reports whether a dialect is enabled. keyferry's own always is.
func (s Set) Has(name Name) bool {
	return name == native || slices.Contains(s, name)
}

// Set implements flag.Value.
func (s *Set) Set(text string) error {
	*s = nil
	for _, item := range match.Items(strings.ToLower(text)) {
		switch {
		case item == "all":
			*s = append(*s, All()...)
		case item == "default":
			*s = append(*s, Default()...)
		case All().Has(Name(item)), Name(item) == openShift:
			*s = append(*s, Name(item))
		default:
			return fmt.Errorf("unknown dialect %q; choose from default,all,%s,%s", item, All(), openShift)
		}
	}
	return nil
}

func (s Set) String() string {
	names := make([]string, len(s))
	for i, name := range s {
		names[i] = string(name)
	}
	return strings.Join(names, ",")
}
