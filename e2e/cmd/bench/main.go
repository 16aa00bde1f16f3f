// The benchmark runs the built daemon on a local control plane, beside a bare
// client that makes the same writes, and prints a table. README.md beside it has the method.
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
	"strings"
	"syscall"
)

var workloads = []struct {
	name string
	run  func(*bench)
}{
	{"calibration", calibration},
	{"fanout-1000", func(b *bench) { b.compareFanOut(1000) }},
	{"fanout-10k", func(b *bench) { b.compareFanOut(10_000) }},
	{"delay", delayedFanOut},
	{"second", secondSource},
	{"waves", threeWaves},
	{"histories", sourcesWithWaves},
	{"verify", verifyManyPods},
	{"fleet", acrossClusters},
	{"spokes", manySpokes},
	{"wide", wideSource},
	{"namespace", newNamespace},
	{"unrelated", unrelatedSecrets},
	{"large", largeCopies},
	{"injection", caRotation},
	{"routes", routeRenewal},
	{"issuing", issuing},
	{"services", idleServices},
	{"templates", templatesAgainstPulls},
	{"lint", lintManyManifests},
	{"crds", largeCRDs},
	{"deployments", idleDeployments},
	{"copies", manyCopies},
	{"stand-in", func(b *bench) { b.copiesFromStandIn(2000, memoryLimit) }},
	{"million", func(b *bench) { b.copiesFromStandIn(20_000, 1536) }},
	{"access", accessOfManyCopies},
	{"cut-off", cutOff},
	{"everything", everyQueue},
	{"pulls", largePulls},
	{"annotations", costlyAnnotations},
	{"webhook", hangingWebhook},
	{"shapes", growingShapes},
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == bareInformerCommand {
		runBareInformer(os.Args[2:])
		return
	}
	runs := flag.Int("runs", 2, "how many runs each figure is of")
	binary := flag.String("binary", "", "the keyferry to measure (default: bin/keyferry)")
	var names []string
	for _, workload := range workloads {
		names = append(names, workload.name)
	}
	only := flag.String("only", "", "regular expression for the workloads to run: "+strings.Join(names, ", "))
	noTimes := flag.Bool("no-times", false, "check only memory and counts of requests")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	b := &bench{ctx: ctx, runs: *runs, binary: *binary, leavesTimesOut: *noTimes}
	b.twin = &bench{ctx: ctx, runs: *runs, binary: *binary, twin: b}
	selected := regexp.MustCompile(*only)
	if !slices.ContainsFunc(names, selected.MatchString) {
		b.fail(fmt.Sprintf("the regular expression %q matches none of the workloads: %s", *only, strings.Join(names, ", ")))
	}
	for _, workload := range workloads {
		if selected.MatchString(workload.name) {
			fmt.Fprintf(os.Stderr, "Running %s ...\n", workload.name)
			b.guard(workload.run)
		}
	}
	fmt.Printf("\n%d cores, %s/%s, %s, %d runs\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), b.runs)
	fmt.Println("| Workload | Result | Limit | Holds | Detail |\n|---|---|---|---|---|")
	for _, r := range b.rows {
		fmt.Println(r)
	}
	if slices.ContainsFunc(b.rows, row.isOverBudget) {
		b.fail("a figure is over its budget")
	}
}
