// Package e2e tests the built daemon against a real API server. Run it through make.
package e2e
