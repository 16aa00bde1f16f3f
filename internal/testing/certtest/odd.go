package certtest

import "embed"

//go:embed odd/*.pem
var odd embed.FS

// Odd returns a certificate that Go cannot make, as PEM. odd/generate.sh has their names.
func Odd(name string) string {
	return string(must(odd.ReadFile("odd/" + name + ".pem")))
}
