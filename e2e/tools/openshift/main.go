// openshift reads a Route as JSON from standard input, and prints each field that OpenShift's API server would refuse.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	routev1 "github.com/openshift/api/route/v1"
	"github.com/openshift/library-go/pkg/route"
	"github.com/openshift/library-go/pkg/route/defaulting"
	"github.com/openshift/library-go/pkg/route/validation"
)

func main() {
	var r routev1.Route
	if err := json.NewDecoder(os.Stdin).Decode(&r); err != nil {
		log.Fatal(err)
	}
	defaulting.SetDefaults_RouteSpec(&r.Spec)
	// The clients are for externalCertificate, which is off here.
	for _, refusal := range validation.ValidateRoute(context.Background(), &r, nil, nil, route.RouteValidationOptions{}) {
		fmt.Printf("%s: %s\n", refusal.Field, refusal.Detail)
	}
}
