package match

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

const (
	regexpCharacters = `\.+*?()|[]{}^$`
	// maxProgramSize bounds a list's compiled size: a short "[a-z]{1000}" is a long program.
	maxProgramSize = 20_000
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

// Regexps parses a list of regular expressions that each match a whole namespace name.
func Regexps(text string, flavor Flavor) (List, error) {
	items := Items(Tighten(text, "|"))
	if err := CheckSize(items, regexpCharacters); err != nil {
		return List{}, err
	}
	var list List
	compiler := regexpCompiler{flavor: flavor, budget: maxProgramSize}
	for _, item := range items {
		if name := strings.TrimSuffix(strings.TrimPrefix(item, "^"), "$"); !strings.ContainsAny(name, `\.+*?()|[]^$`) {
			if err := Namespaces.Check(name); err != nil {
				return List{}, fmt.Errorf("%w; items are split at every comma", err)
			}
			list.include.addName(name)
			continue
		}
		matches, err := compiler.item(item)
		if err != nil {
			return List{}, fmt.Errorf("cannot use the regular expression %.80q: %w", item, err)
		}
		list.include.patterns = append(list.include.patterns, matches)
	}
	return list, nil
}

type regexpCompiler struct {
	flavor Flavor
	budget int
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
	c.budget -= programSize(tree)
	if c.budget < 0 {
		return nil, errors.New("the list's expressions are too large; use plain names or a selector")
	}
	return regexp.Compile(before + "(?:" + expression + ")" + after)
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
