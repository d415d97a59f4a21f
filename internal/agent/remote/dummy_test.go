//go:build linux

package remote

import (
	"errors"
	"slices"
	"testing"

	"go.uber.org/zap"

	"purelb/announcer"
	"purelb/internal/model"
)

// linkKernel has links without addresses, and deletes none while refusal is set.
type linkKernel struct {
	announcer.Kernel
	links   []string
	refusal error
}

func (k *linkKernel) Read() (announcer.Links, error) { return nil, nil }
func (k *linkKernel) Follow(...int)                  {}

func (k *linkKernel) EnsureDummy(name string) (int, error) {
	if !slices.Contains(k.links, name) {
		k.links = append(k.links, name)
	}
	return 1, nil
}

func (k *linkKernel) RemoveDummy(name string) (bool, error) {
	if k.refusal == nil {
		k.links = slices.DeleteFunc(k.links, func(link string) bool { return link == name })
	}
	return k.refusal == nil, k.refusal
}

func TestAFormerLinkIsDeletedOnceTheKernelLetsIt(t *testing.T) {
	for _, names := range [][]string{{"a", "b"}, {"a", "b", "c"}, {"a", "b", "a"}} {
		kernel := &linkKernel{refusal: errors.New("device or resource busy")}
		l := &Loop{opts: Options{Kernel: kernel, Log: zap.NewNop()}, keeper: announcer.NewKeeper(kernel, func(announcer.Change) {})}
		for _, name := range names {
			l.useDummy(name, model.DefaultAgent().Dummy)
		}
		kernel.refusal = nil
		l.repair()
		if want := names[len(names)-1:]; !slices.Equal(kernel.links, want) {
			t.Errorf("after the names %q the links are %q, want %q", names, kernel.links, want)
		}
	}
}
