package marks

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"purelb/internal/base"
	"purelb/internal/base/safetext"
)

const (
	domain = "purelb.io/"
	// maxMistakes bounds what one object can add to an Event or a report.
	maxMistakes = 5
)

// knownAnnotations holds those that mean something on one kind of object.
type knownAnnotations struct {
	// byUsers gives the values that each allows, or nil for any.
	byUsers map[string][]string
	// accepted are never suggested: we write them ourselves, or they have no effect and do no harm.
	accepted []string
}

var onService = knownAnnotations{
	byUsers: map[string][]string{
		AnnotationServiceGroup:   nil,
		AnnotationAddresses:      nil,
		AnnotationDHCPHostname:   nil,
		AnnotationSharing:        nil,
		AnnotationMultiPool:      {"true", "false"},
		AnnotationReevaluate:     {"true", "false"},
		AnnotationPreferredNodes: nil,
		AnnotationNodeAffinity:   {affinityToEndpoints},
	},
	accepted: []string{
		AnnotationAllocatedBy, AnnotationAllocatedFrom, AnnotationPoolType, AnnotationSkipDAD, AnnotationAllocation, AnnotationCloudRecord,
		AnnotationAnnouncing + "IPv4", AnnotationAnnouncing + "IPv6", AnnotationRebalanced,
		"purelb.io/allow-local", // PureLB needs it for the Local policy, which we always allow.
	},
}

// byKind has the kinds that users annotate. onOthers is for the rest.
var (
	byKind = map[string]knownAnnotations{
		"Service":      onService,
		"Node":         {byUsers: map[string][]string{AnnotationDrained: {"true", "false"}}},
		"ServiceGroup": {byUsers: map[string][]string{AnnotationAutoAssign: {"true", "false"}}},
	}
	onOthers = knownAnnotations{accepted: []string{AnnotationLastGood, AnnotationPropagatedBy}}
)

// CheckAnnotations returns the purelb.io annotations of an object of this kind whose key or value is not known.
func CheckAnnotations(kind string, annotations map[string]string) []base.Problem {
	if k, ok := byKind[kind]; ok {
		return k.check(annotations)
	}
	return onOthers.check(annotations)
}

// CheckService is CheckAnnotations for a Service that gets its address from a pool. It also returns the
// annotations of other programs that have no effect there.
func CheckService(svc *corev1.Service) []base.Problem {
	problems := append(onService.check(svc.Annotations), checkKubeVIP(svc)...)
	if _, problem := PreferredNodes(svc.Annotations); problem != nil {
		problems = append(problems, problem.At("metadata.annotations."+AnnotationPreferredNodes))
	}
	if _, problem := DHCPHostname(svc); problem != nil {
		problems = append(problems, *problem)
	}
	// Some clouds enforce this older form. kube-proxy reads only the field.
	if key := corev1.AnnotationLoadBalancerSourceRangesKey; svc.Annotations[key] != "" && len(svc.Spec.LoadBalancerSourceRanges) == 0 {
		problems = append(problems, base.Problemf("move the ranges to spec.loadBalancerSourceRanges",
			"this annotation has no effect, so every client can connect").At("metadata.annotations."+key))
	}
	return problems
}

func (k knownAnnotations) check(annotations map[string]string) (mistakes []base.Problem) {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if !strings.HasPrefix(key, domain) || slices.Contains(k.accepted, key) || len(mistakes) == maxMistakes {
			continue
		}
		field, value := "metadata.annotations."+safetext.Short(key), annotations[key]
		// An empty value is how templates leave an annotation unset.
		switch values, isKnown := k.byUsers[key]; {
		case !isKnown:
			mistakes = append(mistakes, base.Problemf(k.fixKey(key), "this annotation is not known, and has no effect").At(field))
		case values != nil && value != "" && !slices.Contains(values, value):
			fix := base.Suggest("", value, values, `write "`+strings.Join(values, `" or "`)+`", or remove it`)
			mistakes = append(mistakes, base.Problemf(fix, "%s is not a known value", safetext.Quote(value)).At(field))
		}
	}
	return mistakes
}

// fixKey says what to do about an unknown key. It compares names without the domain, which would make them all look alike.
func (k knownAnnotations) fixKey(key string) string {
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		if _, counts := byKind[kind].byUsers[key]; counts {
			return "it belongs on a " + kind
		}
	}
	if len(k.byUsers) == 0 {
		return "remove it"
	}
	names := base.Map(slices.Sorted(maps.Keys(k.byUsers)), func(other string) string { return strings.TrimPrefix(other, domain) })
	return base.Suggest(domain, strings.TrimPrefix(key, domain), names, "remove it, or use "+domain+strings.Join(names, ", "+domain))
}
