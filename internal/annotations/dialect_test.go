package annotations

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// These literals are the stored format. A later release must read them as they are.
func TestStoredMarksAreRead(t *testing.T) {
	meta := fixture.Secret("team-a/s", nil,
		"state.keyferry.io/source", "src/s",
		"state.keyferry.io/place", "team-a/s",
		"state.keyferry.io/dialect", "mittwald",
		"state.keyferry.io/deletion-policy", "Keep",
		"state.keyferry.io/deletion-delay", "1h0m0s",
		"state.keyferry.io/labels", "a,b",
		"state.keyferry.io/annotations", "c",
		"state.keyferry.io/merged-keys", "k1,k2",
	).ObjectMeta
	marks := Parser{Dialects: AllDialects()}.Parse(object.Secret, &meta).Copy
	fixture.Equal(t, "marks", marks, &Marks{
		Source:    object.Ref{Kind: object.Secret, Namespace: "src", Name: "s"},
		Dialect:   mittwald,
		Retention: Retention{Policy: Keep, Delay: Delay{Duration: time.Hour, Stated: true}},
	})
	lists := ListsOf(object.Content{Annotations: meta.Annotations})
	fixture.Equal(t, "lists", lists, Lists{Labels: []string{"a", "b"}, Annotations: []string{"c"}, Merged: true, Keys: []string{"k1", "k2"}})
	written := object.Content{}.Editable()
	marks.Write(written, object.Ref{Namespace: "team-a", Name: "s"})
	lists.Write(written)
	fixture.Equal(t, "marks written again", written.Annotations, meta.Annotations)

	meta.Annotations = fixture.Map{"state.keyferry.io/pulled-keys": "a,b", "state.keyferry.io/filled": "caCertificate=1f,certificate=2e"}
	fixture.Equal(t, "pulled keys", PulledKeys(object.Content{Annotations: meta.Annotations}), []string{"a", "b"})
	filled := AllDialects().ParseRoute(&meta).Filled
	fixture.Equal(t, "filled fields", filled, Filled{CAField: "1f", CertificateField: "2e"})
	key, value := filled.Mark()
	fixture.Equal(t, "filled fields written again", value, meta.Annotations[key])
}

func TestParsingKeepsWhatPolicyLeavesOut(t *testing.T) {
	source := fixture.Secret("a/s", nil, kubedSync, "", pullFromKey, "b/s", allowPullKey, "*", mittwaldTo, "(")
	replica := source.Annotated(sourceMark, "c/s", placeMark, "a/s")
	for name, test := range map[string]struct {
		enabled        Dialects
		object         fixture.Object
		pushes, pulls  int
		frozen         bool
		disabledPushes int
	}{
		"every dialect enabled": {enabled: AllDialects(), object: source, pushes: 2, pulls: 1, frozen: true},
		"no dialect enabled":    {object: source, pulls: 1, disabledPushes: 2},
		"a copy":                {enabled: AllDialects(), object: replica},
	} {
		t.Run(name, func(t *testing.T) {
			rules := Parser{Dialects: test.enabled}.Parse(object.Secret, &test.object.ObjectMeta)
			declared := []int{len(rules.pushes), len(rules.pulls), len(rules.consents), len(rules.diagnostics.problems)}
			fixture.Equal(t, "declared pushes, pulls, consents and problems", declared, []int{2, 1, 1, 1})
			inEffect := []int{len(rules.Pushes()), len(rules.Pulls()), len(rules.DisabledPushes())}
			fixture.Equal(t, "pushes, pulls and disabled pushes", inEffect, []int{test.pushes, test.pulls, test.disabledPushes})
			fixture.Equal(t, "whether pushing is frozen", rules.Err(Pushing) != nil, test.frozen)
		})
	}
}

func TestDamagedRetentionMarksMeanKeep(t *testing.T) {
	for _, mark := range []string{policyMark, delayMark, missingDelayMark} {
		fixture.Equal(t, mark, readRetentionMarks(fixture.Map{mark: "?"}).Policy, Keep)
	}
}

func TestEveryAnnotationAndMarkIsDocumented(t *testing.T) {
	want := slices.Concat(slices.Collect(maps.Keys(nativeKeys)), fixture.Literals(t, "marks.go", `markPrefix \+ "([a-z-]+)"`, markPrefix))
	slices.Sort(want)
	fixture.Equal(t, "keys in the tables", fixture.Literals(t, "../../docs/annotations.md", "(?m)^\\| `((?:state\\.)?keyferry\\.io/[a-z0-9-]+)`", ""), want)
}

// FuzzParse sets one annotation, of any dialect, on a source that uses them all.
func FuzzParse(f *testing.F) {
	keys := slices.Concat(slices.Sorted(maps.Keys(nativeKeys)), []string{
		replikatorPrefix + "replicate-to", replikatorPrefix + "replicate-keys", crossplaneToPrefix + "x", crossplaneNameKey,
		mittwaldTo, mittwaldToMatching, mittwaldFrom, mittwaldAllowedNamespaces, reflectorAllowedNamespaces, reflectorAutoNamespaces,
		reflectorAutoNamespaces + "-selector", reflectorReflects, kubedSync, sourceMark, delayMark, filledMark,
	})
	for i := range keys {
		for _, value := range []string{"", "team-*, !team-b", "a=b\r\nc", "configmap:a/b#c", "^((?!a|b).)*$", "^(?!(?:a|b)$).*", "x in (y)", "“a”", "[\\", "1h"} {
			f.Add(uint8(i), value, uint16(0))
		}
		for j, value := range []string{"a", "a,", "*,", "a=b,", "a|", "(?i)[\\x{100}-\\x{10ffff}]", ".{990},", "(", "x,y!=z,", "a/b,", "a;", "x=y;"} {
			f.Add(uint8(i), value, uint16(20))
			// 256 KiB are slow to parse, and most keys refuse them by their length alone, so each key gets a third of the shapes.
			if (i+j)%3 == 0 {
				f.Add(uint8(i), value, uint16(math.MaxUint16))
			}
		}
	}
	f.Fuzz(func(t *testing.T, index uint8, text string, repeats uint16) {
		// The fuzzer makes few long inputs by itself.
		value := strings.Repeat(text, min(1+int(repeats), validation.TotalAnnotationSizeLimitB/max(1, len(text))))
		key := keys[int(index)%len(keys)]
		parse := func(value string) *Rules {
			meta := &metav1.ObjectMeta{Namespace: "src", Name: "s", Annotations: fixture.Map{
				replikatorPrefix + "enabled": "true", mittwaldAllowed: "true", reflectorAllowed: "true", reflectorAuto: "true", key: value,
			}}
			AllDialects().ParseRoute(meta)
			if admission, _ := ParseNamespace(meta); admission.Stated && strings.Count(admission.Remedy("a", "b"), "'")%2 != 0 {
				t.Fatalf("%q breaks out of the suggested command", value)
			}
			return Parser{Dialects: AllDialects()}.Parse(object.ConfigMap, meta)
		}
		describe := func(rules *Rules) (selected []bool) {
			for _, push := range rules.Pushes() {
				selected = append(selected, push.Selects("team-a", fixture.Map{"x": "y"}), push.Selects("b", nil))
			}
			return append(selected, rules.Err(AnyActivity) == nil)
		}
		var rules *Rules
		fixture.Bounded(t, len(value), func() { rules = parse(value) })
		if err := rules.Err(AnyActivity); err != nil && strings.ContainsAny(err.Error(), "\x1b\r\n") {
			t.Fatalf("control characters in %q", err)
		}
		fixture.Equal(t, "the meaning of a padded value", describe(parse(" \t"+value+"\r\n")), describe(rules))
	})
}

func TestNoKnownKeyOrMarkIsTakenForAMisspeltOne(t *testing.T) {
	keys := slices.Concat(mittwaldMarks, reflectorMarks, kubedMarks, []string{
		sourceMark, policyMark, delayMark, missingDelayMark, mittwaldKeepOwners, kubedSyncContexts, crossplaneToPrefix + "x", "from.propagate.crossplane.io/uid",
	})
	for _, known := range knownKeys {
		if slices.Contains(known.kinds, object.Secret) {
			keys = append(keys, known.key)
		}
	}
	for _, key := range keys {
		fixture.Equal(t, "dialect in which "+key+" is misspelt", misspeltIn(key, object.Secret), "")
	}
}

func TestMisspeltKeysOfADisabledDialectHideNoOthers(t *testing.T) {
	meta := fixture.Secret("a/s", nil, kubedSync+"a", "", kubedSync+"b", "", kubedSync+"c", "", kubedSync+"d", "", "to.propagate.crosplane.io/x", "").ObjectMeta
	fixture.Equal(t, "error", Parser{Dialects: DefaultDialects()}.Parse(object.Secret, &meta).Err(AnyActivity).Error(),
		`"to.propagate.crosplane.io/x" is not a known annotation; did you mean to.propagate.crossplane.io/x?`)
}
