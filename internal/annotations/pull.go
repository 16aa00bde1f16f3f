package annotations

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/template"
)

// Pull asks for another object's data.
type Pull struct {
	Source object.Ref
	// Merge lets the target keep its own keys.
	Merge bool

	// name is set for a source that only feeds the template.
	name    string
	dialect Dialect
	// forInjection says that only certificates are taken.
	forInjection bool
	// ignoresAllowPull says that only a consent to inject allows this request, and allow-pull does not. cert-utils' injection is such a request.
	ignoresAllowPull bool
}

func (p Pull) writtenIn() Dialect { return p.dialect }

// ByPull takes the keys of another object as they are.
var ByPull = Method{Name: "pull", Activity: Pulling}

// fillByPull has one link for each source, however many dialects ask for it.
func (r *Rules) fillByPull() *Fill {
	var links []Link
	for _, pull := range r.Pulls() {
		switch i := slices.IndexFunc(links, func(link Link) bool { return link.Source == pull.Source }); {
		case pull.name != "":
		case i >= 0:
			links[i].Pulls = append(links[i].Pulls, pull)
		// A dialect that names another source makes the object invalid.
		case len(links) == 0 || pull.dialect == native:
			links = append(links, Link{Source: pull.Source, Key: AllKeys, Filter: r.PullKeys, Pulls: []Pull{pull}})
		}
	}
	if len(links) == 0 {
		return nil
	}
	return &Fill{Method: ByPull, Links: links}
}

// parsePulls reads items of the form [name=][configmap:][namespace/]object.
func (r *reader) parsePulls(text string) ([]Pull, error) {
	items := match.Items(match.Tighten(text, "/", "=", ":"))
	if len(items) > maxPullSources {
		return nil, fmt.Errorf("has %d sources, and the limit is %d; merge some in a target of their own", len(items), maxPullSources)
	}
	var pulls []Pull
	for _, item := range items {
		pull, err := r.parsePull(item)
		if err != nil {
			return nil, err
		}
		if pull.name != "" && slices.ContainsFunc(pulls, func(other Pull) bool { return other.name == pull.name }) {
			return nil, fmt.Errorf("has the name %q twice; give each source its own", pull.name)
		}
		pulls = append(pulls, pull)
	}
	return pulls, nil
}

func (r *reader) parsePull(item string) (pull Pull, err error) {
	pull.Merge = true
	if name, rest, isNamed := strings.Cut(item, "="); isNamed {
		if !template.IsName(name) || name == template.Self {
			return pull, fmt.Errorf("gives a source the name %.80q; use letters, digits, '-' and '_', and not %s", name, template.Self)
		}
		pull.name, item = strings.Clone(name), rest
	}
	kind := r.self.Kind
	if strings.Contains(item, ":") {
		kind, item, err = cutKind(item, "namespace/name")
	}
	switch {
	case err != nil:
		return pull, err
	case kind == object.Secret && r.self.Kind == object.ConfigMap:
		return pull, errors.New("names a Secret, whose data never goes into a ConfigMap; make the target a Secret")
	}
	pull.Source, err = parsePath(kind, r.self.Namespace)(item)
	return pull, err
}

// ConsentFor returns the annotations with which the source, or a grant, would allow the target this pull.
func (p Pull) ConsentFor(target object.Ref, grantsApply bool) string {
	onSource, onNamespace := allowPullKey, grantPullKey
	if p.forInjection {
		onSource, onNamespace = allowInjectKey, grantInjectKey
	}
	switch {
	case p.dialect == crossplane:
		return crossplaneToPrefix + target.Namespace + "=" + target.Path()
	case p.dialect == mittwald:
		return fmt.Sprintf("%s=true and %s=%s", mittwaldAllowed, mittwaldAllowedNamespaces, target.Namespace)
	case p.dialect == reflector:
		return fmt.Sprintf("%s=true and %s=%s", reflectorAllowed, reflectorAllowedNamespaces, target.Namespace)
	case !grantsApply:
		return onSource + "=" + pathOf(target)
	}
	return fmt.Sprintf("%s=%s, or its Namespace has %s=%s", onSource, pathOf(target), onNamespace, grantItem(p.Source, target))
}

// Permit is one consent of a source, or one grant of its Namespace.
type Permit struct {
	Audience
	Dialect Dialect
	// IsForCertificates lets only certificates leave.
	IsForCertificates bool
	// IsGrant says that the permit is on the source's Namespace.
	IsGrant bool
}

// Fits reports whether the permit is of the sort that the pull needs. Its audience must have the target too.
func (p Permit) Fits(pull Pull) bool {
	if p.IsForCertificates {
		return p.Dialect == pull.dialect && pull.forInjection
	}
	// grant-pull covers every injection.
	return p.Dialect == pull.dialect && (!pull.ignoresAllowPull || p.IsGrant)
}

func (p Permit) writtenIn() Dialect { return p.Dialect }

// Filter is a key filter that names its annotation when it fails.
type Filter struct {
	annotation string
	keys       match.KeyFilter
	// keystores are the keys that keyferry has built from tls.key.
	keystores []string
}

// ForKeystores returns the filter for data that has keystores under these keys.
func (f Filter) ForKeystores(keys ...string) Filter {
	f.keystores = keys
	return f
}

// DescribeWithheld says which keystores the filter selects and yet holds back. It is nil if there are none.
func (f Filter) DescribeWithheld(data object.Data) *Remark {
	withheld := f.keys.Withheld(data, f.keystores)
	if len(withheld) == 0 {
		return nil
	}
	return &Remark{Key: f.annotation, Text: fmt.Sprintf("%s leaves tls.key out, and so also %s, with the same private key; to pass that on, name it in the filter",
		f.annotation, strings.Join(withheld, ", "))}
}

// Apply returns what passes the filter.
func (f Filter) Apply(data object.Data) (object.Data, error) {
	passed, err := f.keys.Apply(data.Without(f.keys.Withheld(data, f.keystores)...))
	if err != nil {
		return nil, invalidValue(f.annotation, err)
	}
	return passed, nil
}

// Check fails if the filter seems to mistype one of the data's keys.
func (f Filter) Check(data object.Data) error {
	if _, err := f.keys.Missing(data); err != nil {
		return invalidValue(f.annotation, err)
	}
	return nil
}

// DescribeMissing says which keys the filter names and the data lacks. It is nil if there are none.
func (f Filter) DescribeMissing(data object.Data) *Remark {
	missing, _ := f.keys.Missing(data) // Check reports the error.
	if len(missing) == 0 {
		return nil
	}
	return &Remark{Key: f.annotation, Text: fmt.Sprintf("%s names keys that the source lacks: %s", f.annotation, strings.Join(missing, ", "))}
}

// ApplyFilters returns what passes the filters, one after the other. It fails if one seems to mistype a key of whole, which is the data's object.
func ApplyFilters(whole, data object.Data, filters ...Filter) (_ object.Data, err error) {
	for _, filter := range filters {
		if err := filter.Check(whole); err != nil {
			return nil, err
		}
		data, err = filter.Apply(data)
		if err != nil {
			return nil, err
		}
	}
	return data, nil
}

// InputsOf returns the keys that pass the filters under that name.
func InputsOf(name string, filters ...Filter) []string {
	names := []string{name}
	for _, filter := range slices.Backward(filters) {
		var inputs []string
		for _, name := range names {
			inputs = append(inputs, filter.keys.InputsOf(name)...)
		}
		names = inputs
	}
	return names
}

// OutputsOf returns the names under which a key passes the filters, one after the other.
func OutputsOf(key string, filters ...Filter) []string {
	names := []string{key}
	for _, filter := range filters {
		var outputs []string
		for _, name := range names {
			outputs = append(outputs, filter.keys.OutputsOf(name)...)
		}
		names = outputs
	}
	return names
}

// InputsOf returns the keys that would pass the filter under that name.
func (f Filter) InputsOf(name string) []string {
	return f.keys.InputsOf(name)
}
