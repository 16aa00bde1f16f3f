package rotation_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/keyferry/keyferry/internal/testing/certtest"
	. "github.com/keyferry/keyferry/internal/testing/fixture"
)

func TestEachWaveSoaksBeforeTheNext(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		c.expectValues("one one one")
		c.Requests()
		c.SetData(c.source, two)
		c.expectValues("two one one")
		Contains(t, c.Metrics(), `keyferry_waiting_copies{name="s",namespace="src",object_namespace="src"} 2`)
		Contains(t, c.Status(), "held ", "LaterWave: the target gets the new value when it is the turn of wave 2 (env=staging)",
			"wave 1 (team-a): the value is in 1 of 1 target; it soaks until 2000-01-01T00:01:3", "wave 3 (the other namespaces): the value is in 0 of 1 target")

		c.pass(soakTime - 4*tick)
		c.expectValues("two one one")
		c.pass(3 * tick)
		c.expectValues("two two one")
		c.pass(soakTime)
		c.expectValues("two two two")
		c.pass(oneWave)
		// Each wave opens and begins to soak, and at the end the value is stable.
		historyWrites := slices.Repeat([]string{"update secrets " + historyOfSource.Path()}, 2*len(teams)+1)
		// The one read is that of the status command.
		c.ExpectRequests(slices.Concat([]string{"get secrets system/keyferry-restart-key"}, historyWrites, []string{"update secrets team-a/s", "update secrets team-b/s", "update secrets team-c/s"})...)
		Lacks(t, c.Metrics(), "keyferry_waiting_copies{")
		Contains(t, c.Status(), "wave 2 (env=staging): 1 target, and the value is stable")
		Equal(t, "whether status exits with 0", c.Preview().Settled(), true)
		c.ExpectSilence()
	})
}

func TestSoakIsFiveMinutesByDefault(t *testing.T) {
	run(t, func(c *cluster) {
		delete(c.source.Annotations, soak)
		c.start()
		c.SetData(c.source, two)
		c.pass(5*time.Minute - 3*tick)
		c.expectValues("two one one")
		c.pass(3 * tick)
		c.expectValues("two two one")
	})
}

func TestWaveThatWaitsCostsNoRequests(t *testing.T) {
	run(t, func(c *cluster) {
		c.start(soak, "1h")
		c.deploy("team-a/web")
		c.SetData(c.source, two)
		c.pass(patience)
		c.ExpectSilence()
	})
}

func TestTargetsGetTheStableValueUntilTheirTurn(t *testing.T) {
	run(t, func(c *cluster) {
		first, second := certtest.NewCA().PEM, certtest.NewCA().PEM
		c.source.Data = Map{"k": one["k"], "ca.crt": first}
		pulled, url := Secret("other/pulled", nil, pullFrom, "src/s", "keyferry.io/pull-keys", "k"), Secret("team-b/url", nil, pullFrom, "db=src/s", "keyferry.io/template", "k: x://$(db.k|url)")
		bundle := ConfigMap("other/trust", nil, "keyferry.io/inject-ca-from", "src/s")
		webhook := c.CreateWith(Named("ValidatingWebhookConfiguration", "hook").Annotated("keyferry.io/inject-ca-from", "src/s"), `"webhooks":[{"name":"a","clientConfig":{"url":"https://a"}}]`)
		c.Create(pulled, bundle)
		c.start(allowPull, "*", "keyferry.io/allow-inject", "*, /hook")
		c.SetData(c.source, Map{"k": two["k"], "ca.crt": second})
		c.expectValues("two one one")

		c.Delete(c.source.In("team-b"))
		c.SetData(c.source.In("team-c"), three)
		c.SetData(pulled, three)
		c.Namespaces("team-new")
		c.Create(url)
		c.expectValues("two one one")
		c.ExpectData(c.source.In("team-new"), c.source.Data)
		c.ExpectData(pulled, one)
		c.ExpectData(url, Map{"k": "x://" + one["k"]})

		c.pass(oneWave)
		c.ExpectData(url, Map{"k": "x://" + two["k"]})
		c.ExpectData(pulled, one)
		c.ExpectData(bundle, Map{"ca.crt": first})
		c.ExpectCABundles(webhook, first)
		c.pass(oneWave)
		c.ExpectData(pulled, two)
		c.ExpectData(bundle, Map{"ca.crt": second})
		c.ExpectCABundles(webhook, second+first)
	})
}

func TestBadValueStopsAtTheCanary(t *testing.T) {
	pause := func(c *cluster, a *app) { c.edit(a, func(d *appsv1.Deployment) { d.Spec.Paused = true }) }
	for name, test := range map[string]struct {
		// before and after are around the change of the data.
		before, after func(c *cluster, canary *app)
		value         Map
		want, says    string
	}{
		"its pod never gets ready": {value: bad, want: "bad one one", says: "the restart does not finish for Deployment team-a/web; if the value is at fault, correct it, or run: keyferry rollback secret/s -n src"},
		"its pod crashes late":     {value: late, want: "late one one", says: "too few pods are available in Deployment team-a/web"},
		"a second bad value follows": {
			value: late, want: "bad one one", says: "Deployment team-a/web",
			before: func(c *cluster, _ *app) { c.deployUsing("team-a/tolerant", "s", optIn, "true") },
			after: func(c *cluster, _ *app) {
				c.pass(oneWave)
				c.SetData(c.source, bad)
			},
		},
		"the first wave has a typo": {
			before: func(c *cluster, _ *app) { c.Annotate(c.source, order, "team-x; env=staging") },
			value:  two, want: "one one one", says: "wave 1 (team-x), and keyferry holds 3 targets, since it has none of the source's targets",
		},
		"the order has a comma": {
			before: func(c *cluster, _ *app) {
				c.Annotate(c.source, order, "team-a, env=staging")
				c.ExpectWarning(c.source, "EmptyWave", `"team-a" is read as a label`, `write ";"`)
			},
			value: two, want: "one one one", says: "it has none of the source's targets",
		},
		"the only copy is refused": {
			before: func(c *cluster, _ *app) { c.refuseWrites(func(path string) bool { return path == "team-a/s" }) },
			value:  two, want: "one one one", says: "none of its targets has the value; remove what blocks Secret team-a/s",
		},
		"the only copy's name is taken": {
			before: func(c *cluster, _ *app) { c.Must(Secret("team-a/s", three).Put(c.T.Context(), c.Client)) },
			value:  two, want: "three one one", says: "none of its targets has the value",
		},
		"the only workload was down": {
			before: func(_ *cluster, a *app) { a.isDown = true },
			value:  two, want: "two one one", says: "nothing vouches for the value: Deployment team-a/web",
		},
		"the only workload has no replicas": {
			before: func(c *cluster, a *app) { c.edit(a, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) }) },
			value:  two, want: "two one one", says: "nothing vouches",
		},
		"the workload is paused": {before: pause, value: two, want: "two one one", says: "keyferry cannot restart Deployment team-a/web"},
		"its annotation becomes invalid": {
			after: func(c *cluster, a *app) { c.edit(a, func(d *appsv1.Deployment) { d.Annotations[optIn] = "" }) },
			value: two, want: "two one one", says: "keyferry cannot tell which data runs in Deployment team-a/web",
		},
		"the restart key is lost": {
			after: func(c *cluster, _ *app) { c.Delete(Named("Secret", "system/keyferry-restart-key")) },
			value: bad, want: "bad one one", says: "Deployment team-a/web",
		},
		"the restart key is unusable": {
			after: func(c *cluster, _ *app) { c.SetData(Named("Secret", "system/keyferry-restart-key"), nil) },
			value: two, want: "two one one", says: "the restart has not begun",
		},
		"replicate-to matches nothing for a moment": {
			after: func(c *cluster, _ *app) {
				c.Annotate(c.source, to, "nobody")
				c.pass(oneWave)
				c.Annotate(c.source, to, "team-*")
			},
			value: bad, want: "bad one one", says: "Deployment team-a/web",
		},
		"one release changes the value and the template": {
			after: func(c *cluster, a *app) {
				c.edit(a, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = "newer" })
			},
			value: bad, want: "bad one one", says: "Deployment team-a/web",
		},
		"the leader is killed before the restart": {
			after: func(c *cluster, _ *app) {
				c.Stop()
				c.pass(2 * oneWave)
				c.Start()
			},
			value: bad, want: "bad one one", says: "Deployment team-a/web",
		},
		"the history is deleted": {
			after: func(c *cluster, _ *app) { c.Delete(historyOfSource) },
			value: bad, want: "bad one one", says: "Deployment team-a/web",
		},
		"the value lacks a key that a template needs": {
			before: func(c *cluster, _ *app) {
				c.Annotate(c.source, allowPull, "team-a")
				c.Create(Secret("team-a/url", nil, pullFrom, "db=src/s", "keyferry.io/template", "k: $(db.k)"))
			},
			value: Map{"renamed": "x"}, want: "- one one", says: "the value does not suit Secret team-a/url",
		},
		"a workload further down a chain fails": {
			before: func(c *cluster, a *app) {
				c.edit(a, func(d *appsv1.Deployment) { delete(d.Annotations, optIn) })
				c.Annotate(c.source, allowPull, "team-a")
				c.Create(Secret("team-a/pulled", nil, pullFrom, "src/s", allowPull, "team-a"), Secret("team-a/further", nil, pullFrom, "pulled"))
				c.Pass(tick)
				c.deployUsing("team-a/deep", "further", optIn, "true")
			},
			value: bad, want: "bad one one", says: "Deployment team-a/deep",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, func(c *cluster) {
				c.start()
				canary := c.deploy("team-a/web")
				if test.before != nil {
					test.before(c, canary)
					c.pass(3 * tick)
				}
				c.SetData(c.source, test.value)
				c.Pass(time.Second)
				if test.after != nil {
					test.after(c, canary)
				}
				c.expectStop(test.want, test.says)
			})
		})
	}
}

func TestWorkloadThatWasDownIsLeftOutOnlyIfTheValueIsNotToBlame(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		c.deploy("team-a/web")
		broken := c.deploy("team-a/broken")
		broken.isDown = true
		c.pass(2 * tick)
		c.SetData(c.source, two)
		c.pass(3 * oneWave)
		c.expectValues("two two two")

		t.Log("It recovers, and then fails on the next value. So it counts for the one after that too, also by way of the stable value.")
		broken.isDown = false
		c.pass(3 * tick)
		c.SetData(c.source, three)
		c.pass(patience)
		broken.isDown = true
		c.pass(patience)
		c.SetData(c.source, two)
		c.pass(2 * patience)
		c.SetData(c.source, value("four"))
		c.expectStop("four two two", "Deployment team-a/broken")
	})
}

func TestBlockedCopyBesideAGoodOneHoldsUpNoWave(t *testing.T) {
	run(t, func(c *cluster) {
		c.Create(Secret("other/s", three))
		c.start(to, "team-*, other", order, "other, team-[ab]")
		c.refuseWrites(func(path string) bool { return path == "team-a/s" })
		c.SetData(c.source, two)
		c.pass(soakTime / 2)
		c.Start()
		c.pass(soakTime/2 + 2*tick)
		c.expectValues("one two two")
	})
}

func TestFailureStartsTheSoakAgain(t *testing.T) {
	for name, isSeen := range map[string]bool{"seen": true, "between two leaders": false} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.start()
				canary := c.deploy("team-a/web")
				c.SetData(c.source, two)
				c.pass(soakTime)
				if !isSeen {
					c.Stop()
				}
				canary.isDown = true
				c.pass(tick)
				canary.isDown = false
				c.pass(tick)
				c.Start()
				c.pass(soakTime - 3*tick)
				c.expectValues("two one one")
				c.pass(3 * tick)
				c.expectValues("two two one")
			})
		})
	}
}

func TestWaveThatFailsLaterHoldsTheFurtherOnes(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		canary := c.deploy("team-a/web")
		c.SetData(c.source, two)
		c.pass(oneWave)
		c.expectValues("two two one")
		canary.isDown = true
		c.expectStop("two two one", "stops at wave 1 (team-a), and keyferry holds 1 target")
		canary.isDown = false
		c.pass(oneWave)
		c.expectValues("two two two")
		Lacks(t, c.Metrics(), "RolloutHeld")
	})
}

func TestChangeOfLeaderLosesNoProgress(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		c.deploy("team-a/web")
		c.Stop()
		c.SetData(c.source, two)
		c.pass(2 * oneWave)
		for range 3 {
			c.Start()
			c.expectValues("two one one")
			c.pass(soakTime/3 - tick)
		}
		c.pass(oneWave - soakTime)
		c.expectValues("two two one")
	})
}

func TestAnotherValueStartsAtTheFirstWave(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		last := c.Get(c.source.In("team-c"))
		c.SetData(c.source, two)
		c.pass(oneWave)
		c.expectValues("two two one")
		c.SetData(c.source, three)
		c.pass(soakTime / 2)
		c.expectValues("three one one")

		t.Log("An edit that leaves the data alone does not start again.")
		c.Edit(c.source, func(o *Object) { *o = o.Labelled("owner", "platform") })
		c.pass(soakTime / 2)
		c.expectValues("three three one")

		t.Log("The stable value needs no soak, and goes only to the waves that had the other.")
		c.SetData(c.source, one)
		c.expectValues("one one one")
		c.ExpectUnchanged(last)
	})
}

func TestLastWaveIsNotTakenBackToAValueThatItHasLeft(t *testing.T) {
	run(t, func(c *cluster) {
		c.start()
		c.SetData(c.source, two)
		c.pass(2*soakTime + 3*tick)
		c.expectValues("two two two")
		c.SetData(c.source, three)
		c.expectValues("three two two")
	})
}

func TestKeyThatIsWithheldNowGoesToNoNewTarget(t *testing.T) {
	run(t, func(c *cluster) {
		c.source.Data = Map{"k": one["k"], "private": "x"}
		c.start()
		c.Annotate(c.source, "keyferry.io/keys", "k")
		c.pass(tick)
		c.Namespaces("team-new")
		c.pass(tick)
		c.ExpectData(c.source.In("team-a"), one)
		c.ExpectData(c.source.In("team-c"), c.source.Data)
		c.ExpectAbsent(c.source.In("team-new"))
		c.pass(2 * oneWave)
		c.ExpectData(c.source.In("team-new"), one)
	})
}

func TestWaysToSendAValueOn(t *testing.T) {
	for name, change := range map[string]func(*Object){
		"without the order": func(o *Object) { delete(o.Annotations, order) },
		"without a soak":    func(o *Object) { o.Annotations[soak] = "0s" },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.start()
				c.SetData(c.source, two)
				c.expectValues("two one one")
				c.Edit(c.source, change)
				c.expectValues("two two two")
				Lacks(t, c.Metrics(), "keyferry_waiting_copies{")
			})
		})
	}
}

func TestNamespaceThatCannotBeReadHoldsTheLaterWaves(t *testing.T) {
	run(t, func(c *cluster) {
		c.Config.Controllers, c.Config.Namespaces = []string{"*"}, append([]string{"src", "other"}, teams...)
		refusing := RefuseIn(&c.Fake.Fake)
		c.start(to, "team-*, other", order, "team-a, other; team-b", soak, "0s")
		refusing.Set("other")
		c.Start()
		c.SetData(c.source, two)
		c.expectStop("two one one", "cannot read Namespace other")
		refusing.Set()
		c.pass(6 * time.Minute)
		c.expectValues("two two two")
		c.Annotate(c.source, order, "env=staging")
		c.ExpectWarning(c.source, "InvalidAnnotation", "wave 1", "--namespaces")
	})
}

func TestMistakeInTheAnnotationsFreezesEveryTarget(t *testing.T) {
	for _, test := range []struct{ key, value, says string }{
		{order, "", "is empty"},
		{order, "team-a;;team-b", "wave 2, which is empty"},
		{order, "team-.*", `did you mean "team-*"?`},
		{order, "team-a; env=(", "wave 2"},
		{order, "!team-a", "wave 1"},
		{order, strings.Repeat("team-a;", 11), "the limit is 10"},
		{soak, "10", "such as"},
		{soak, "-1m", soak},
		{"keyferry.io/rollout-ordre", "team-a", "did you mean " + order},
		{"keyferry.io/max-restarts", "none", `"0" for no limit`},
	} {
		t.Run(test.key+"="+test.value, func(t *testing.T) {
			run(t, func(c *cluster) {
				pulled := Secret("other/pulled", nil, pullFrom, "src/s")
				c.Create(pulled)
				c.start(allowPull, "other")
				c.Edit(c.source, func(o *Object) { *o = o.Annotated(test.key, test.value).Holding(two) })
				c.Pass(3 * oneWave)
				c.expectValues("one one one")
				c.ExpectData(pulled, one)
				c.ExpectWarning(c.source, "InvalidAnnotation", test.says)
			})
		})
	}
}

func TestWavesAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{"team-a;env=staging", " team-a ;\r\n env = staging ;\n", "nobody,\n team-a; env in (staging, dev)", "team-*, !team-[bc]; team-[ab]", "team-a; team-b; team-c"} {
		t.Run(text, func(t *testing.T) {
			run(t, func(c *cluster) {
				c.start(order, text, soak, " 90s\n")
				c.SetData(c.source, two)
				c.pass(oneWave)
				c.expectValues("two two one")
				c.pass(2 * oneWave)
				Contains(t, c.Status(), "the value is stable")
				c.ExpectNoWarning(c.source)
			})
		})
	}
}
