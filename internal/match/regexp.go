package match

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

const regexpCharacters = `\.+*?()|[]{}^$`

var (
	// beyondASCII finds the characters and classes that no name has. Some take seconds to parse.
	beyondASCII = regexp.MustCompile(`[^ -~]|\\[pP]|\\x\{`)
	// The two usual forms need no program: names with "|" between them, and a name with ".*" in it.
	alternatives = regexp.MustCompile(`^\^?(?:([a-z0-9|-]+)|\((?:\?:)?([a-z0-9|-]+)\))\$?$`)
	likeGlob     = regexp.MustCompile(`^\^?((?:[a-z0-9-]|\.\*)+)\$?$`)
)

// temperedDot is ^((?!X).)*$, which matches the names that do not contain X.
var temperedDot = regexp.MustCompile(`^\^?\((?:\?:)?\(\?!(.*)\)\.\)[*+]\$?$`)

// Flavor is what a tool's regular expressions can do beyond Go's.
type Flavor int

const (
	// LeadingStar reads "*" at the start of an item as "anything".
	LeadingStar Flavor = iota
	// Lookahead allows an item to start with negative lookaheads.
	Lookahead
)

// Regexps parses a list of regular expressions that each match a whole name.
func (n Names) Regexps(text string, flavor Flavor) (List, error) {
	items := Items(Tighten(text, "|"))
	if err := CheckSize(items, regexpCharacters); err != nil {
		return List{}, err
	}
	var names []string
	var patterns []pattern
	compiler := regexpCompiler{flavor: flavor}
	for _, item := range items {
		if name := strings.TrimSuffix(strings.TrimPrefix(item, "^"), "$"); !strings.ContainsAny(name, `\.+*?()|[]^$`) {
			if err := n.Check(name); err != nil {
				return List{}, fmt.Errorf("%w; items are split at every comma", err)
			}
			names = append(names, name)
			continue
		}
		if alternatives := plainAlternatives(item); alternatives != nil {
			names = append(names, alternatives...)
			continue
		}
		p, err := compiler.pattern(item)
		if err != nil {
			return List{}, fmt.Errorf("cannot use the regular expression %.80q: %w", item, err)
		}
		p.text = strings.Clone(item)
		patterns = append(patterns, p)
	}
	return List{include: itemSet{names: newNameSet(names), patterns: patterns}}, nil
}

// plainAlternatives returns the names in an item such as ^(dev|qa)$, and nil for any other item.
func plainAlternatives(item string) []string {
	parts := alternatives.FindStringSubmatch(item)
	if parts == nil {
		return nil
	}
	names := strings.Split(parts[1]+parts[2], "|")
	if slices.ContainsFunc(names, func(name string) bool { return !Namespaces.legal(name) }) {
		return nil
	}
	return names
}

type regexpCompiler struct {
	flavor Flavor
	// These count what has been compiled so far.
	programs, instructions int
}

func (c *regexpCompiler) size() int {
	return c.programs*regexpSize + c.instructions*instructionSize
}

func (c *regexpCompiler) pattern(item string) (pattern, error) {
	if found := beyondASCII.FindString(item); found != "" {
		return pattern{}, fmt.Errorf("%q is for characters that no name has; write ASCII, as in [a-z0-9-]", found)
	}
	if parts := likeGlob.FindStringSubmatch(item); parts != nil {
		return Namespaces.glob(strings.ReplaceAll(parts[1], ".*", "*")), nil
	}
	before := c.size()
	matches, err := c.item(item)
	return pattern{matches: matches, size: c.size() - before + len(item)}, err
}

func (c *regexpCompiler) item(item string) (func(string) bool, error) {
	var vetoes []*regexp.Regexp
	switch c.flavor {
	case LeadingStar:
		if bare := strings.TrimPrefix(item, "^"); strings.HasPrefix(bare, "*") {
			item = "." + bare
		}
	case Lookahead:
		var err error
		vetoes, item, err = c.lookaheads(item)
		if err != nil {
			return nil, err
		}
	}
	whole, err := c.compile("^", item, "$")
	if err != nil {
		return nil, err
	}
	return func(name string) bool {
		return whole.MatchString(name) && !slices.ContainsFunc(vetoes, func(veto *regexp.Regexp) bool { return veto.MatchString(name) })
	}, nil
}

// lookaheads turns an item's leading negative lookaheads into expressions that must not match.
func (c *regexpCompiler) lookaheads(item string) (vetoes []*regexp.Regexp, rest string, err error) {
	if parts := temperedDot.FindStringSubmatch(item); parts != nil {
		veto, err := c.compile("", parts[1], "")
		return []*regexp.Regexp{veto}, ".*", err
	}
	rest = strings.TrimPrefix(item, "^")
	for strings.HasPrefix(rest, "(?!") {
		body := rest[len("(?!"):]
		end := indexOutsideGroups(body, ')')
		if end < 0 {
			return nil, "", errors.New("a lookahead is not closed")
		}
		veto, err := c.compile("^", body[:end], "")
		if err != nil {
			return nil, "", err
		}
		vetoes, rest = append(vetoes, veto), body[end+1:]
	}
	if len(vetoes) > 0 && indexOutsideGroups(rest, '|') >= 0 {
		return nil, "", errors.New("the lookahead covers only the first alternative; put the others in items of their own")
	}
	return vetoes, rest, nil
}

// compile parses the expression alone first, so that it cannot close the group around it.
func (c *regexpCompiler) compile(before, expression, after string) (*regexp.Regexp, error) {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if syntaxErr, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, fmt.Errorf(`%s at %.20q; "any name" is written ".*"`, syntaxErr.Code, syntaxErr.Expr)
	} else if err != nil {
		return nil, err
	}
	c.programs++
	c.instructions += programSize(tree)
	if c.instructions > maxProgramSize {
		return nil, fmt.Errorf("the list's expressions are too large, since the limit is %d elements with every repetition written out; use plain names or a selector", maxProgramSize)
	}
	// Without the outer group, Go would build a second, larger program for an expression that starts with "^".
	return regexp.Compile("(" + before + "(?:" + expression + ")" + after + ")")
}

func programSize(tree *syntax.Regexp) int {
	size := 1 + len(tree.Rune)
	for _, sub := range tree.Sub {
		size += programSize(sub)
	}
	return size * max(1, tree.Min, tree.Max)
}

// indexOutsideGroups finds wanted where it is not escaped, in a class or in parentheses.
func indexOutsideGroups(expression string, wanted byte) int {
	depth, inClass := 0, false
	for i := 0; i < len(expression); i++ {
		switch character := expression[i]; {
		case character == '\\':
			i++
		case inClass:
			inClass = character != ']'
		case character == wanted && depth == 0:
			return i
		case character == '[':
			inClass = true
		case character == '(':
			depth++
		case character == ')':
			depth--
		}
	}
	return -1
}
