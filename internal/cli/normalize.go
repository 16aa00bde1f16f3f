package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// normalize rewrites the arguments as cobra needs them. The command moves to the front, so that its own flags may
// come before it. And the spellings of Go's flag package, such as -kubeconfig and --n, become the usual ones.
func normalize(args []string, root *cobra.Command) []string {
	flags := allFlagsOf(root)
	var command, rest []string
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			return slices.Concat(command, rest, args[i:])
		case strings.HasPrefix(arg, "-"):
			spelling, awaitsValue := respell(arg, flags)
			rest = append(rest, spelling)
			if awaitsValue && i+1 < len(args) {
				i++
				rest = append(rest, args[i])
			}
		case command == nil:
			command = []string{arg}
		default:
			rest = append(rest, arg)
		}
	}
	return slices.Concat(command, rest)
}

// respell returns a flag in its usual spelling, and whether the next argument is its value.
func respell(arg string, flags *pflag.FlagSet) (spelling string, awaitsValue bool) {
	name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	flag := flags.Lookup(name)
	if len(name) == 1 {
		flag = flags.ShorthandLookup(name)
	}
	switch {
	case flag == nil:
		return arg, false
	case hasValue:
		return "--" + flag.Name + "=" + value, false
	}
	return "--" + flag.Name, flag.NoOptDefVal == ""
}

func allFlagsOf(root *cobra.Command) *pflag.FlagSet {
	root.InitDefaultHelpFlag()
	flags := pflag.NewFlagSet("all", pflag.ContinueOnError)
	flags.AddFlagSet(root.LocalFlags())
	for _, cmd := range root.Commands() {
		flags.AddFlagSet(allFlagsOf(cmd))
	}
	return flags
}
