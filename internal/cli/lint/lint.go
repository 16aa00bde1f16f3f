// Package lint checks files with the daemon's parser and graph, and needs no cluster.
// What the files do not tell is unknown, and never an error.
package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/config"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	kfsync "github.com/keyferry/keyferry/sync"
)

// Config is what the checks go by.
type Config struct {
	*config.Config
	// KnowsSourceNamespaces says that --source-namespaces was given. If not, the daemon may have any value.
	KnowsSourceNamespaces bool
	// DefaultNamespace is for the objects that name none. Without it, their namespace is unknown.
	DefaultNamespace string
}

// The parser needs names, so these stand in for those that a file does not tell.
const (
	unknownNamespace = "its-namespace"
	unknownName      = "its-name"
)

// subject is an object with what the parser says about it.
type subject struct {
	*manifest.Declared
	ref object.Ref
	// isKnown says that the file tells the object's name, its namespace and all its rules.
	isKnown bool
	// review is nil for a kind on which keyferry reads no annotation.
	review *annotations.Review
}

// Check makes all the checks.
func Check(files *manifest.Files, c Config) *Report {
	files.Place()
	subjects := c.review(files)
	ofLinks, links := c.checkLinks(subjects)
	return newReport(Summary{Counts: files.Counts, LinkCounts: links}, slices.Concat(files.Findings, c.checkEach(subjects), c.checkLoose(files), ofLinks))
}

// CheckEach leaves out the links between objects, for a caller that has the cluster to judge them by.
func CheckEach(files *manifest.Files, c Config) []*manifest.Finding {
	return slices.Concat(files.Findings, c.checkEach(c.review(files)), c.checkLoose(files))
}

func (c Config) review(files *manifest.Files) []subject {
	parser := kfsync.Parser(c.Config)
	var subjects []subject
	for _, d := range files.Objects {
		s := subject{Declared: d, ref: d.Ref, isKnown: d.HasName() && !d.HasPlaceholders() && !d.IsInDoubt}
		if !d.HasName() {
			s.ref.Namespace, s.ref.Name = unknownNamespace, unknownName
		}
		if d.Ref.Kind.Resource().IsClusterScoped {
			s.ref.Namespace = ""
		} else {
			s.ref.Namespace = cmp.Or(s.ref.Namespace, c.DefaultNamespace, unknownNamespace)
		}
		s.isKnown = s.isKnown && s.ref.Namespace != unknownNamespace
		if d.IsRead {
			var podTemplate metav1.ObjectMeta
			if len(d.Elsewhere) > 0 {
				podTemplate.Annotations = d.Elsewhere[0].Annotations
			}
			s.review = parser.Review(s.ref.Kind, s.meta(), &podTemplate)
		}
		// With --namespaces, the daemon reads nothing else.
		if len(c.Namespaces) == 0 || s.ref.Namespace == unknownNamespace || slices.Contains(c.Namespaces, s.home()) {
			subjects = append(subjects, s)
		}
	}
	return subjects
}

// home is the namespace that the object is in, or that it is.
func (s subject) home() string {
	if s.ref.Kind == object.Namespace {
		return s.ref.Name
	}
	return s.ref.Namespace
}

func (s subject) meta() *metav1.ObjectMeta {
	meta := &metav1.ObjectMeta{Namespace: s.ref.Namespace, Name: s.ref.Name, Labels: s.Metadata.Labels, Annotations: s.Metadata.Annotations}
	if s.losesDollars() {
		meta.Annotations = maps.Clone(meta.Annotations)
		meta.Annotations[annotations.TemplateAnnotation] = strings.ReplaceAll(meta.Annotations[annotations.TemplateAnnotation], "$$", "$")
	}
	return meta
}

// losesDollars reports whether Flux's postBuild, which makes one "$" of two, changes the object's template.
func (s subject) losesDollars() bool {
	return s.IsSubstituted && strings.Contains(s.Metadata.Annotations[annotations.TemplateAnnotation], "$$")
}

// says returns a finding at the line of an annotation, or without one at the object's.
func (s subject) says(annotation string, severity manifest.Severity, reason plan.Reason, message string) *manifest.Finding {
	return s.saysAt(s.LineOf(annotation), severity, reason, message)
}

// invalid returns the error for a Problem of the parser.
func (s subject) invalid(err error) *manifest.Finding {
	return s.says(annotations.KeyOf(err), manifest.Error, plan.InvalidAnnotation, err.Error())
}

func (s subject) saysAt(location manifest.Location, severity manifest.Severity, reason plan.Reason, message string) *manifest.Finding {
	finding := location.Says(severity, reason, "%s", message)
	finding.Object = s.Ref
	if s.isKnown {
		finding.Object = s.ref
	}
	return finding
}

func (c Config) checkEach(subjects []subject) []*manifest.Finding {
	var findings []*manifest.Finding
	for _, s := range subjects {
		findings = append(findings, c.checkMisplaced(s)...)
		if s.review != nil {
			findings = append(findings, c.checkRules(s)...)
		}
	}
	return findings
}

func (c Config) checkRules(s subject) []*manifest.Finding {
	var findings []*manifest.Finding
	for _, problem := range s.review.Invalid {
		if problem.IsInValue && s.IsPlaceholder(problem.Key) {
			findings = append(findings, s.says(problem.Key, manifest.Note, plan.NotRendered,
				"a value that is encrypted or has a placeholder such as ${NAME} is not checked; to check it, pipe the rendered file to -f -"))
			continue
		}
		if problem.Key == annotations.TemplateAnnotation && s.losesDollars() {
			findings = append(findings, s.says(problem.Key, manifest.Error, plan.InvalidAnnotation, problem.Text+"; Flux's postBuild makes one $ of two, so there write $$$$("))
			continue
		}
		// checkMisplaced has the line of an annotation that is written as a label.
		if _, isAnnotation := c.Dialects.UsageOf(problem.Label); !isAnnotation {
			findings = append(findings, s.invalid(problem))
		}
	}
	for _, remark := range s.review.Ineffective {
		findings = append(findings, s.says(remark.Key, manifest.Note, plan.NoEffect, remark.Text))
	}
	remarks := plan.Subject{}.Diagnostics(&s.review.Diagnostics)
	if rules := s.review.Rules; rules != nil && rules.Parts().Template != nil {
		remarks = append(remarks, plan.Subject{}.Unescaped(rules.Parts().Template)...)
	}
	for _, remark := range remarks {
		findings = append(findings, s.says(remark.Annotation, manifest.Note, remark.Reason, remark.Message))
	}
	return slices.Concat(findings, s.checkWideConsents(), s.checkMaker())
}

// checkMaker finds what does not go with the tool that makes the object.
func (s subject) checkMaker() []*manifest.Finding {
	switch rules := s.review.Rules; {
	case s.LosesOtherKeys && len(s.review.Fills) > 0:
		message := fmt.Sprintf("the controller of %s removes the keys that keyferry adds to its Secret; give this one keyferry.io/allow-pull, "+
			"and move the annotations that add keys to a Secret of your own, which has keyferry.io/pull-from", s.Kind.WithArticle())
		return []*manifest.Finding{s.saysAt(s.At(s.Metadata.PathOf("annotations")...), manifest.Error, plan.UnsupportedTarget, message)}
	case rules != nil && len(rules.Pushes()) > 0 && s.HasHashedName():
		return []*manifest.Finding{s.saysAt(s.At("metadata", "name"), manifest.Note, plan.HashedName, manifest.HashedSource)}
	}
	return nil
}

// checkWideConsents passes over consents to inject, since certificates are as a rule public.
func (s subject) checkWideConsents() []*manifest.Finding {
	const message = "%s lets every namespace pull the data, also those that do not exist yet; name the namespaces, unless the data is public"
	var findings []*manifest.Finding
	if s.review.Grants.IsToEveryone() {
		findings = append(findings, s.says(annotations.GrantPullAnnotation, manifest.Note, plan.WideConsent, fmt.Sprintf(message, annotations.GrantPullAnnotation)))
	}
	if s.review.Rules == nil || s.review.Rules.IsCopy() {
		return findings
	}
	for _, consent := range s.review.Rules.Consents() {
		if key := consent.Annotation(); !consent.IsForCertificates && consent.IsEveryone() {
			findings = append(findings, s.says(key, manifest.Note, plan.WideConsent, fmt.Sprintf(message, cmp.Or(key, "the consent for "+string(consent.Dialect)))))
		}
	}
	return findings
}
