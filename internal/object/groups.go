package object

import (
	"k8s.io/apimachinery/pkg/util/sets"
)

// SetMember adds a member to a group or takes it out, and keeps no empty group.
func SetMember[Key, Member comparable](groups map[Key]sets.Set[Member], key Key, member Member, isMember bool) {
	switch {
	case isMember && groups[key] == nil:
		groups[key] = sets.New(member)
	case isMember:
		groups[key].Insert(member)
	case groups[key].Delete(member).Len() == 0:
		delete(groups, key)
	}
}
