package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/testing/fixture"
)

// list joins n items, each with its number in place of "%d".
func list(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "%d", strconv.Itoa(i))
	}
	return strings.Join(items, ",")
}

func parseOne(key, value string) *Rules {
	return Parser{Dialects: AllDialects()}.Parse(object.ConfigMap, new(fixture.ConfigMap("src/s", nil, key, value).ObjectMeta))
}

func TestEachLimitTakesItsLargestInputAndRefusesTheNext(t *testing.T) {
	for says, c := range map[string]struct{ key, within, past string }{
		"names, and the limit is 10000":                 {replicateToKey, list(10_000, "team-%d"), list(10_001, "team-%d")},
		"patterns, and the limit is 100":                {replicateToKey, list(100, "team-%d-*"), list(101, "team-%d-*")},
		"characters of patterns, and the limit is 4096": {replicateToKey, list(10, "%d"+strings.Repeat("*", 408)), list(10, "%d"+strings.Repeat("*", 409))},
		"the limit is 1000 elements":                    {mittwaldTo, ".{400}", list(10, ".{990}")},
		"no name has":                                   {mittwaldTo, "(?i)[a-z]+", `(?i)[\x{100}-\x{10ffff}]`},
		"the limit is 4096":                             {replicateToKey + "-selector", "a in (" + list(1000, "%d") + ")", "a in (" + list(1100, "%d") + ")"},
		"sources, and the limit is 100":                 {"keyferry.io/inject-ca-from", list(100, "a/ca-%d"), list(101, "a/ca-%d")},
		"sources, and the limit is 20":                  {pullFromKey, list(20, "a/s-%d"), list(21, "a/s-%d")},
		"waves, and the limit is 10":                    {rolloutOrderKey, strings.Repeat("a;", 10), strings.Repeat("a;", 11)},
		"the limit is 64 KiB":                           {replicateToKey, list(1000, "%d"+strings.Repeat("a", 50)), list(2000, "%d"+strings.Repeat("a", 50))},
	} {
		t.Run(says, func(t *testing.T) {
			fixture.Equal(t, "the error within the limit", fmt.Sprint(parseOne(c.key, c.within).Err(AnyActivity)), "<nil>")
			fixture.Contains(t, fmt.Sprint(parseOne(c.key, c.past).Err(AnyActivity)), c.key, says)
		})
	}
}

func TestRulesHoldNoMoreThanTheLimitOnTheirSize(t *testing.T) {
	keys := append(slices.Sorted(maps.Keys(nativeKeys)), mittwaldTo, mittwaldToMatching, mittwaldAllowedNamespaces, reflectorAllowedNamespaces,
		replikatorPrefix+"replicate-to", replikatorPrefix+"replicate-keys", kubedSync, sourceMark, labelsMark)
	for _, value := range []string{
		"a", list(10_000, "%d"), list(5000, "%dabcdefgh"), list(100, "%d*[a-z]*[a-z]*"), list(30, "[ab]+%d(c|d)"), "(.?){240}",
		list(200, "a%d=b%d"), list(500, "k%d"), list(100, "a/ca-%d"), list(1000, "h%d.example.com"), list(20_000, "!%d"), "k: " + strings.Repeat("$(self.a|url)", 200),
	} {
		kept := make([]*Rules, 0, len(keys))
		total := fixture.HeapGrowth(func() {
			for _, key := range keys {
				// The rules must let go of the annotation, however long it is.
				kept = append(kept, parseOne(key, value+strings.Repeat(" ", 100<<10)))
			}
		})
		charged := 0
		for _, rules := range kept {
			fixture.AtMost(t, "size", rules.size, maxRulesSize)
			charged += rules.size
		}
		const overhead = 2 << 10
		fixture.AtMost(t, fmt.Sprintf("bytes held for %.30q", value), total, charged+overhead*len(keys))
	}
}
