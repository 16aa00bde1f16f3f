package propagation

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"github.com/keyferry/keyferry/internal/annotations"
	"github.com/keyferry/keyferry/internal/object"
	"github.com/keyferry/keyferry/internal/sources"
)

// maxDockerConfig bounds what is parsed for one merge. docs/annotations.md states it.
const maxDockerConfig = 256 << 10

// merge joins the keys of the sources. Two values conflict only if the filter lets their key through.
func merge(inputs []sources.Input, filter *annotations.Filter) (object.Data, error) {
	merged, from := object.Data{}, map[string]object.Ref{}
	for _, input := range inputs {
		exported, _ := sources.Export(input.Object)
		for _, key := range exported.Keys() {
			value, other := exported[key], merged[key]
			_, isTaken := from[key]
			switch {
			case !isTaken:
				merged[key], from[key] = value, input.Source
			case other.Reveal() == value.Reveal(), filter != nil && len(annotations.OutputsOf(key, *filter)) == 0:
			case key == corev1.DockerConfigJsonKey:
				var err error
				merged[key], err = mergeDockerConfigs(other, value)
				if err != nil {
					return nil, fmt.Errorf("the %s of %s cannot be merged with those before it: %w", key, input.Source, err)
				}
			default:
				return nil, fmt.Errorf("%s and %s have different values for the key %q; exclude it in keyferry.io/pull-keys, or name one source and use a template", from[key], input.Source, key)
			}
		}
	}
	return merged, nil
}

type jsonObject = map[string]json.RawMessage

// The errors name no registry, since that is part of a Secret's value.
var (
	errNoDockerConfig = errors.New("one of them is no JSON object with the registries under auths; correct it")
	errTwoEntries     = errors.New("they have different entries for one registry or setting; take it out of one")
)

// mergeDockerConfigs joins the registries under auths, and whatever else the two have at their top.
func mergeDockerConfigs(first, second object.Value) (object.Value, error) {
	const registries = "auths"
	if len(first.Reveal())+len(second.Reveal()) > maxDockerConfig {
		return object.Value{}, fmt.Errorf("they have more than %d KiB together, which is the limit", maxDockerConfig>>10)
	}
	config, auths := jsonObject{}, jsonObject{}
	for _, value := range []object.Value{first, second} {
		var top, entries jsonObject
		isObject := json.Unmarshal([]byte(value.Reveal()), &top) == nil
		if !isObject || top[registries] != nil && json.Unmarshal(top[registries], &entries) != nil {
			return object.Value{}, errNoDockerConfig
		}
		delete(top, registries)
		if !addEntries(config, top) || !addEntries(auths, entries) {
			return object.Value{}, errTwoEntries
		}
	}
	config[registries], _ = json.Marshal(auths) // It has all been parsed.
	text, _ := json.Marshal(config)
	return object.NewValue(string(text)), nil
}

// addEntries reports false if the two have different entries under one name.
func addEntries(to, from jsonObject) bool {
	for name, entry := range from {
		if other, isTaken := to[name]; isTaken && !isSameJSON(other, entry) {
			return false
		}
		to[name] = entry
	}
	return true
}

func isSameJSON(a, b json.RawMessage) bool {
	var first, second any
	return json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}
