package annotations

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// The marks are a stored format: every later release must read them.
const (
	managedByLabel = "app.kubernetes.io/managed-by"
	manager        = "keyferry"

	markPrefix        = "state.keyferry.io/"
	sourceMark        = markPrefix + "source"
	placeMark         = markPrefix + "place"
	dialectMark       = markPrefix + "dialect"
	policyMark        = markPrefix + "deletion-policy"
	delayMark         = markPrefix + "deletion-delay"
	missingDelayMark  = markPrefix + "missing-source-delay"
	labelsMark        = markPrefix + "labels"
	annotationsMark   = markPrefix + "annotations"
	mergedKeysMark    = markPrefix + "merged-keys"
	pulledKeysMark    = markPrefix + "pulled-keys"
	templateKeysMark  = markPrefix + "template-keys"
	generatedKeysMark = markPrefix + "generated-keys"
	generationMark    = markPrefix + "generation"
	generatedInMark   = markPrefix + "generated-in"
	injectedKeysMark  = markPrefix + "injected-keys"
	keystoreKeyMark   = markPrefix + "keystore-key"
	removalsMark      = markPrefix + "key-removals"
	issuedForMark     = markPrefix + "issued-for"
	caMark            = markPrefix + "ca"
	historyOfMark     = markPrefix + "history-of"
	forwardMark       = markPrefix + "forward"
	mirrorMark        = markPrefix + "mirror"
	leftOutMark       = markPrefix + "left-out"
	filledMark        = markPrefix + "filled"
	pullSecretsMark   = markPrefix + "pull-secrets"
	usedDataMark      = markPrefix + "used-data"
	rolloutMark       = markPrefix + "rollout"
	// ReportMark and RivalMark go on a cluster's Lease.
	ReportMark = markPrefix + "report"
	RivalMark  = markPrefix + "rival"
	// FailuresMark goes on an Event.
	FailuresMark = markPrefix + "failures"

	// RestartedAtMark goes on a pod template, and so starts a rollout.
	RestartedAtMark = markPrefix + "restarted-at"
)

// maxDialectMark is longer than the name of any dialect.
const maxDialectMark = 40

// Marks is what keyferry records on a copy, less the Lists.
type Marks struct {
	Source    object.Ref
	Dialect   Dialect
	Retention Retention
}

// Lists is the marks that say what came from a copy's source. They can be
// as long as any annotation, so they are read from the content and not kept in the Rules.
type Lists struct {
	Labels, Annotations []string
	// Merged says that only Keys came from the source.
	Merged bool
	Keys   []string
}

// ListsOf reads the lists on a copy.
func ListsOf(content object.Content) Lists {
	keys, merged := content.Annotations[mergedKeysMark]
	return Lists{
		Labels: match.Items(content.Annotations[labelsMark]), Annotations: match.Items(content.Annotations[annotationsMark]),
		Merged: merged, Keys: match.Items(keys),
	}
}

// ByCopy is a source's push.
var ByCopy = Method{Name: "copy", Activity: Pushing}

func (r *Rules) fillByCopy() *Fill {
	if r.Copy == nil {
		return nil
	}
	return &Fill{Method: ByCopy, Links: []Link{{Source: r.Copy.Source, Key: AllKeys, Consent: OfSelection}}}
}

func readMarks(r *reader) {
	annotations := r.meta.Annotations
	if !r.has(sourceMark) {
		return
	}
	source, err := parsePath(r.self.Kind, "")(annotations[sourceMark])
	if err != nil || source == r.self {
		return
	}
	dialect := cmp.Or(annotations[dialectMark], string(native))
	marks := &Marks{
		Source:    source,
		Dialect:   Dialect(strings.Clone(dialect[:min(len(dialect), maxDialectMark)])),
		Retention: readRetentionMarks(annotations),
	}
	if annotations[placeMark] == r.self.Path() {
		r.declared.Copy = marks
	} else {
		r.declared.Clone = marks
	}
}

// readRetentionMarks takes a mark that cannot be read for Keep, so that no data is lost.
func readRetentionMarks(annotations map[string]string) Retention {
	readDelay := func(mark string) (Delay, error) {
		if text, stated := annotations[mark]; stated {
			return parseDelay(text)
		}
		return Delay{}, nil
	}
	policy, policyErr := parsePolicy(cmp.Or(annotations[policyMark], string(Delete)))
	delay, delayErr := readDelay(delayMark)
	missingSourceDelay, missingErr := readDelay(missingDelayMark)
	if cmp.Or(policyErr, delayErr, missingErr) != nil {
		return Retention{Policy: Keep}
	}
	return Retention{Policy: policy, Delay: delay, MissingSourceDelay: missingSourceDelay}
}

// Write sets the marks on the editable content of the copy self.
func (m *Marks) Write(content object.Content, self object.Ref) {
	content.Labels[managedByLabel] = manager
	setMark(content, sourceMark, m.Source.Path(), true)
	setMark(content, placeMark, self.Path(), true)
	setMark(content, dialectMark, string(m.Dialect), true)
	setMark(content, policyMark, string(cmp.Or(m.Retention.Policy, Delete)), true)
	setMark(content, delayMark, m.Retention.Delay.Duration.String(), m.Retention.Delay.Stated)
	setMark(content, missingDelayMark, m.Retention.MissingSourceDelay.Duration.String(), m.Retention.MissingSourceDelay.Stated)
}

// Write sets the lists on editable content.
func (l Lists) Write(content object.Content) {
	setMark(content, labelsMark, strings.Join(l.Labels, ","), len(l.Labels) > 0)
	setMark(content, annotationsMark, strings.Join(l.Annotations, ","), len(l.Annotations) > 0)
	setMark(content, mergedKeysMark, strings.Join(l.Keys, ","), l.Merged)
}

func setMark(content object.Content, key, value string, present bool) {
	if present {
		content.Annotations[key] = value
	} else {
		delete(content.Annotations, key)
	}
}

// EraseMarksAndListed removes from editable content the marks of a copy, and the labels and annotations that they list.
func EraseMarksAndListed(content object.Content) {
	lists := ListsOf(content)
	for _, key := range lists.Labels {
		delete(content.Labels, key)
	}
	for _, key := range lists.Annotations {
		delete(content.Annotations, key)
	}
	EraseMarks(content)
}

// EraseMarks removes from editable content the marks of a copy, and nothing else.
func EraseMarks(content object.Content) {
	if content.Labels[managedByLabel] == manager {
		delete(content.Labels, managedByLabel)
	}
	for _, key := range []string{sourceMark, placeMark, dialectMark, policyMark, delayMark, missingDelayMark, labelsMark, annotationsMark, mergedKeysMark, generatedInMark, forwardMark, removalsMark} {
		delete(content.Annotations, key)
	}
}

// PulledKeys returns the keys that an earlier pull wrote into an object, whether keyferry or mittwald made it. It is nil if none did.
func PulledKeys(content object.Content) []string {
	for _, mark := range []string{pulledKeysMark, mittwaldKeys} {
		if keys, marked := content.Annotations[mark]; marked {
			return append([]string{}, match.Items(keys)...)
		}
	}
	if _, pulled := content.Annotations[mittwaldVersion]; pulled {
		return []string{}
	}
	return nil
}

// CountKeyRemoval counts, on editable content, a change that does nothing but remove keys. The API
// server records the time of a write only if it adds or changes a field, and keyferry verify needs that time.
func CountKeyRemoval(content, before object.Content) {
	count, _ := strconv.Atoi(before.Annotations[removalsMark]) // Without a readable mark, the count starts again.
	isRemoval := len(content.Data) < len(before.Data)
	for key, value := range content.Data {
		isRemoval = isRemoval && before.Data[key] == value
	}
	if isRemoval {
		count++
	}
	setMark(content, removalsMark, strconv.Itoa(count), count != 0)
}
