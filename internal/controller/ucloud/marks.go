package ucloud

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// maxName is the shortest limit that the API is documented to have.
	maxName = 50
	// remarkSuffix tells our resources from those of UK8S's own plugin.
	remarkSuffix = ".purelb"
)

// remarkUID is compiled at its first use, which most processes never reach.
var remarkUID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`UID-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})`)
})

// cloudMarks are the name and remark of a load balancer or an EIP.
type cloudMarks struct{ name, remark string }

// marksFor returns the marks of what is made for svc.
func marksFor(svc *corev1.Service, clusterID string) cloudMarks {
	stem, suffix := svc.Name+"."+svc.Namespace, clusterSuffix(clusterID)
	if room := maxName - len(suffix); len(stem) > room {
		sum := sha256.Sum256([]byte(stem))
		hash := fmt.Sprintf("-%x", sum[:4])
		stem = stem[:room-len(hash)] + hash
	}
	return cloudMarks{name: stem + suffix, remark: "UID-" + string(svc.UID) + remarkSuffix}
}

// keptMarks replace ours on a resource that is given up. They are not empty
// because the API cannot clear a field.
func keptMarks(svc *corev1.Service) cloudMarks {
	return cloudMarks{name: fmt.Sprintf("%.*s", maxName, "kept-"+svc.Name), remark: "kept-from-" + svc.Name + "." + svc.Namespace}
}

func clusterSuffix(clusterID string) string { return ".svc." + clusterID }

// of reports whether the remark names the Service with this UID.
func (m cloudMarks) of(uid types.UID) bool {
	return uid != "" && strings.Contains(m.remark, string(uid))
}

// owner returns the UID of the Service that the remark names, if any.
func (m cloudMarks) owner() types.UID {
	if match := remarkUID().FindStringSubmatch(m.remark); match != nil {
		return types.UID(match[1])
	}
	return ""
}

// ofAnother reports whether the remark names a Service other than uid.
func (m cloudMarks) ofAnother(uid types.UID) bool { return !m.of(uid) && m.owner() != "" }

// managed reports whether a controller, of this cluster or another, made the resource.
func (m cloudMarks) managed(clusterID string) bool {
	return m.owner() != "" || m.inCluster(clusterID) || strings.Contains(m.name, clusterSuffix("uk8s-"))
}

func (m cloudMarks) inCluster(clusterID string) bool {
	return strings.HasSuffix(m.name, clusterSuffix(clusterID))
}

func listenerName(f frontend, uid types.UID) string {
	return fmt.Sprintf("%s_%d_%s", f.protocol, f.port, uid)
}

// ofPlugin reports whether UK8S's own plugin made the resource for this Service.
func (m cloudMarks) ofPlugin(uid types.UID) bool {
	return m.of(uid) && !strings.Contains(m.remark, string(uid)+remarkSuffix)
}
