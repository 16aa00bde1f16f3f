package lint

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/cli/manifest"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/plan"
	kfsync "github.com/keyferry/keyferry/sync"
)

// maxLooseKeys bounds the work, and the output, for a map that is full of them.
const maxLooseKeys = 100

// checkLoose checks the keys and values of the annotations whose object the files do not show. It cannot check whether that object
// is of the right kind, or what else it has, so it takes each key for one on the kind that it is meant for.
func (c Config) checkLoose(files *manifest.Files) []*manifest.Finding {
	enabled := kfsync.Parser(c.Config)
	every := enabled
	every.Dialects = annotations.AllDialects()
	var findings []*manifest.Finding
	for _, loose := range files.Loose {
		for kind, meta := range byKind(loose) {
			found := problemsIn(loose, enabled.Review(kind, meta, &metav1.ObjectMeta{}))
			for _, problem := range found {
				findings = append(findings, loose.LineOf(problem.Key).Says(manifest.Error, plan.InvalidAnnotation, "%s", problem.Text))
			}
			review := every.Review(kind, meta, &metav1.ObjectMeta{})
			for _, problem := range problemsIn(loose, review) {
				if !slices.Contains(found, problem) {
					findings = append(findings, loose.LineOf(problem.Key).Says(manifest.Note, plan.DialectOff, "with its dialect in --dialects, this is an error: %s", problem.Text))
				}
			}
			for _, remark := range review.Unsupported() {
				findings = append(findings, loose.LineOf(remark.Key).Says(manifest.Note, plan.UnsupportedAnnotation, "%s", remark.Text))
			}
		}
	}
	return findings
}

func byKind(loose *manifest.LooseAnnotations) map[object.Kind]*metav1.ObjectMeta {
	metas := map[object.Kind]*metav1.ObjectMeta{}
	for _, key := range slices.Sorted(maps.Keys(loose.Values))[:min(len(loose.Values), maxLooseKeys)] {
		kind, _ := annotations.KindMeantBy(key)
		if metas[kind] == nil {
			metas[kind] = &metav1.ObjectMeta{Namespace: unknownNamespace, Name: unknownName}
		}
		metav1.SetMetaDataAnnotation(metas[kind], key, loose.Values[key])
	}
	return metas
}

// problemsIn leaves out a problem between several annotations, which the chart may add to, and one in a value that is yet to be rendered.
func problemsIn(loose *manifest.LooseAnnotations, review *annotations.Review) []annotations.Problem {
	var problems []annotations.Problem
	for _, problem := range review.Invalid {
		if problem.Key != "" && (!problem.IsInValue || !loose.IsPlaceholder(problem.Key)) {
			problems = append(problems, *problem)
		}
	}
	return problems
}
