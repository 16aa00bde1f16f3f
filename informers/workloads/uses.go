package workloads

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/match"
	"github.com/keyferry/keyferry/internal/object"
)

// MaxKeysSize bounds the names of the single keys that one pod template uses, in bytes. docs/annotations.md states it.
const MaxKeysSize = 32 << 10

// Uses has each Secret and ConfigMap that reaches a container.
type Uses map[annotations.LocalRef]Use

// Use is what the pods take from one object.
type Use struct {
	// Keys is in order. It is nil if they take every key.
	Keys []string
	// IsOptional says that the pods start without the object.
	IsOptional bool
}

// usesOf returns nil past the limits.
func usesOf(spec *corev1.PodSpec) Uses {
	uses, volumes := Uses{}, map[string][]projection{}
	for _, volume := range spec.Volumes {
		volumes[volume.Name] = projectionsOf(volume)
	}
	budget := maxReferences
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		uses.addEnvironment(container)
		for _, mount := range container.VolumeMounts {
			for _, p := range volumes[mount.Name] {
				budget -= 1 + len(p.items)
				if budget < 0 {
					return nil
				}
				if keys, isMounted := p.keysUnder(mount.SubPath); isMounted {
					uses.add(p.ref, keys, p.optional)
				}
			}
		}
	}

	// The API server does not check all these names, and one that is not legal can name no object.
	maps.DeleteFunc(uses, func(ref annotations.LocalRef, _ Use) bool { return match.Objects.Check(ref.Name) != nil })
	size := 0
	for ref, use := range uses {
		slices.Sort(use.Keys)
		use.Keys = slices.Clone(slices.Compact(use.Keys))
		uses[ref] = use
		size += len(strings.Join(use.Keys, ","))
	}
	if len(uses) > annotations.MaxFollowed || size > MaxKeysSize {
		return nil
	}
	return uses
}

// maxReferences bounds the work for a template that mounts a volume with many sources many times.
const maxReferences = 100_000

func (u Uses) add(ref annotations.LocalRef, keys []string, optional *bool) {
	use, isKnown := u[ref]
	isOptional := optional != nil && *optional
	switch {
	case !isKnown:
		use = Use{Keys: keys, IsOptional: isOptional}
	case keys == nil || use.Keys == nil:
		use.Keys = nil
	default:
		use.Keys = append(use.Keys, keys...)
	}
	use.IsOptional = use.IsOptional && isOptional
	u[ref] = use
}

func secret(name string) annotations.LocalRef {
	return annotations.LocalRef{Kind: object.Secret, Name: name}
}

func configMap(name string) annotations.LocalRef {
	return annotations.LocalRef{Kind: object.ConfigMap, Name: name}
}

func (u Uses) addEnvironment(container corev1.Container) {
	for _, from := range container.EnvFrom {
		if ref := from.SecretRef; ref != nil {
			u.add(secret(ref.Name), nil, ref.Optional)
		}
		if ref := from.ConfigMapRef; ref != nil {
			u.add(configMap(ref.Name), nil, ref.Optional)
		}
	}
	for _, variable := range container.Env {
		from := cmp.Or(variable.ValueFrom, &corev1.EnvVarSource{})
		if ref := from.SecretKeyRef; ref != nil {
			u.add(secret(ref.Name), []string{ref.Key}, ref.Optional)
		}
		if ref := from.ConfigMapKeyRef; ref != nil {
			u.add(configMap(ref.Name), []string{ref.Key}, ref.Optional)
		}
	}
}

// projection is one object's part of a volume.
type projection struct {
	ref      annotations.LocalRef
	items    []corev1.KeyToPath
	optional *bool
}

func projectionsOf(volume corev1.Volume) []projection {
	var all []projection
	if s := volume.Secret; s != nil {
		all = append(all, projection{secret(s.SecretName), s.Items, s.Optional})
	}
	if c := volume.ConfigMap; c != nil {
		all = append(all, projection{configMap(c.Name), c.Items, c.Optional})
	}
	for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
		if s := source.Secret; s != nil {
			all = append(all, projection{secret(s.Name), s.Items, s.Optional})
		}
		if c := source.ConfigMap; c != nil {
			all = append(all, projection{configMap(c.Name), c.Items, c.Optional})
		}
	}
	return all
}

// keysUnder returns the keys that a mount with that subPath shows, or nil for all.
func (p projection) keysUnder(subPath string) (keys []string, isMounted bool) {
	subPath = path.Clean(subPath)
	isWhole := subPath == "."
	switch {
	case len(p.items) == 0 && isWhole:
		return nil, true
	case len(p.items) == 0:
		return []string{subPath}, true
	}
	for _, item := range p.items {
		if isWhole || strings.HasPrefix(path.Clean(item.Path)+"/", subPath+"/") {
			keys = append(keys, item.Key)
		}
	}
	return keys, len(keys) > 0
}

// Reading is how a container gets an object's data.
type Reading uint8

// The ways of reading, of which a container can have several.
const (
	// Mounted is a volume, whose files the kubelet refreshes.
	Mounted Reading = 1 << iota
	// SubPath is a file or folder of a volume, which stays as the volume was when it was mounted.
	SubPath
	// Environment is read just before the container starts.
	Environment
)

// ReadingsOf returns how each container of a pod reads each object, by the container's name.
func ReadingsOf(spec *corev1.PodSpec) map[string]map[annotations.LocalRef]Reading {
	volumes := map[string][]projection{}
	for _, volume := range spec.Volumes {
		volumes[volume.Name] = projectionsOf(volume)
	}
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	for _, ephemeral := range spec.EphemeralContainers {
		containers = append(containers, corev1.Container(ephemeral.EphemeralContainerCommon))
	}
	all := map[string]map[annotations.LocalRef]Reading{}
	for _, container := range containers {
		environment, readings := Uses{}, map[annotations.LocalRef]Reading{}
		environment.addEnvironment(container)
		for ref := range environment {
			readings[ref] = Environment
		}
		for _, mount := range container.VolumeMounts {
			reading := Mounted
			if mount.SubPath+mount.SubPathExpr != "" {
				reading = SubPath
			}
			for _, p := range volumes[mount.Name] {
				if _, isMounted := p.keysUnder(mount.SubPath); isMounted {
					readings[p.ref] |= reading
				}
			}
		}
		all[container.Name] = readings
	}
	return all
}
