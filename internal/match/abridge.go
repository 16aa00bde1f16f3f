package match

import (
	"fmt"
	"strings"
)

// Abridge joins the first few items of a list for a message, and counts the rest.
func Abridge(items []string, separator string, shown int) string {
	shown = min(shown, len(items))
	return AndMore(items[:shown], separator, len(items)-shown)
}

// AndMore is Abridge for a caller that has kept only the first items, and the number of the others.
func AndMore(first []string, separator string, more int) string {
	if more == 0 {
		return strings.Join(first, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(first, separator), more)
}
