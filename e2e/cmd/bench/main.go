// The benchmark runs the built daemon on a local control plane, beside a bare
// client that makes the same writes, and prints a table. docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
)

var workloads = []struct {
	name string
	run  func(*bench)
}{
	{"fanout", fanOut},
	{"namespace", newNamespace},
	{"unrelated", unrelatedSecrets},
	{"large", largeCopies},
	{"injection", caRotation},
	{"routes", routeRenewal},
	{"crds", largeCRDs},
}

func main() {
	runs := flag.Int("runs", 5, "how many runs each median is of")
	only := flag.String("only", "", "regular expression for the workloads to run: fanout, namespace, unrelated, large, injection, routes, crds")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	b := &bench{ctx: ctx, runs: *runs}
	for _, workload := range workloads {
		if regexp.MustCompile(*only).MatchString(workload.name) {
			fmt.Fprintf(os.Stderr, "Running %s ...\n", workload.name)
			b.guard(workload.run)
		}
	}
	fmt.Printf("\n%d cores, %s/%s, %s, medians of %d runs\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), b.runs)
	fmt.Println("| Workload | Result | Limit | Holds | Detail |\n|---|---|---|---|---|")
	for _, r := range b.rows {
		fmt.Printf("| %s | %.3g%s | %g%[3]s | %[5]s | %s |\n", r.workload, r.result, r.unit, r.limit, map[bool]string{true: "yes", false: "NO"}[!r.missed()], r.detail)
	}
	if slices.ContainsFunc(b.rows, row.missed) {
		b.fail("a limit was missed")
	}
}
