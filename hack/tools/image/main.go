// The command image writes keyferry's image as an OCI layout, from binaries that are built already.
// It needs no container engine, and the same binaries always give the same digest.
//
// Usage: image DIRECTORY VERSION ARCHITECTURE=BINARY...
package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: image DIRECTORY VERSION ARCHITECTURE=BINARY...")
	}
	if err := write(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func write(directory, version string, binaries []string) error {
	var index v1.ImageIndex = empty.Index
	for _, item := range binaries {
		architecture, binary, _ := strings.Cut(item, "=")
		image, err := build(architecture, binary, version)
		if err != nil {
			return err
		}
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	// Tools take each entry of a layout's own index for one image, so the platforms are one level down.
	path, err := layout.Write(directory, empty.Index)
	if err != nil {
		return err
	}
	return path.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": version}))
}

// build makes what the Dockerfile does.
func build(architecture, binary, version string) (v1.Image, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	layer, err := layerOf(program)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{OS: "linux", Architecture: architecture, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		User:       "65532:65532",
		Entrypoint: []string{"/keyferry"},
		Labels: map[string]string{
			"org.opencontainers.image.title":    "keyferry",
			"org.opencontainers.image.version":  version,
			"org.opencontainers.image.licenses": "Apache-2.0",
		},
	}})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

func layerOf(program []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	add := func(name string, mode int64, content []byte) error {
		if err := files.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(content))}); err != nil {
			return err
		}
		_, err := files.Write(content)
		return err
	}
	if err := errors.Join(
		add("etc/", 0o755, nil), add("etc/ssl/", 0o755, nil), add("etc/ssl/certs/", 0o755, nil),
		add("etc/ssl/certs/ca-certificates.crt", 0o644, publicRoots()),
		add("keyferry", 0o755, program),
		files.Close(),
	); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// publicRoots is Mozilla's list, for a Kong Admin API with a public certificate. PEM cannot carry a root's constraints, so those that have any are left out.
func publicRoots() []byte {
	var roots []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return roots
}
