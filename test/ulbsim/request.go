package ulbsim

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	codeBadParam = 230
	codeInRule   = 4110
	codeQuota    = 4207
	codeNotFound = 4210
)

var actions = map[string]func(*Cloud, params) reply{
	"CreateULB":                   (*Cloud).createULB,
	"DescribeULBSimple":           (*Cloud).describeULBs,
	"UpdateULBAttribute":          func(c *Cloud, p params) reply { return mark(c.ulb(p), p) },
	"DeleteULB":                   (*Cloud).deleteULB,
	"CreateVServer":               (*Cloud).createVServer,
	"DescribeVServer":             (*Cloud).describeVServers,
	"UpdateVServerAttribute":      (*Cloud).updateVServer,
	"DeleteVServer":               func(c *Cloud, p params) reply { return deleteListener(c.ulb(p), p.need("VServerId")) },
	"BindSSL":                     (*Cloud).bindSSL,
	"UnbindSSL":                   (*Cloud).unbindSSL,
	"AllocateBackend":             (*Cloud).allocateBackend,
	"UpdateBackendAttribute":      (*Cloud).updateBackend,
	"ReleaseBackend":              (*Cloud).releaseBackend,
	"CreateLoadBalancer":          (*Cloud).createALB,
	"DescribeLoadBalancers":       (*Cloud).describeALBs,
	"UpdateLoadBalancerAttribute": func(c *Cloud, p params) reply { return mark(c.alb(p), p) },
	"DeleteLoadBalancer":          (*Cloud).deleteALB,
	"CreateListener":              (*Cloud).createListener,
	"DescribeListeners":           (*Cloud).describeListeners,
	"UpdateListenerAttribute":     (*Cloud).updateListener,
	"DeleteListener":              (*Cloud).deleteALBListener,
	"AddTargets":                  (*Cloud).addTargets,
	"RemoveTargets":               (*Cloud).removeTargets,
	"AllocateEIP":                 (*Cloud).allocateEIP,
	"DescribeEIP":                 (*Cloud).describeEIPs,
	"BindEIP":                     (*Cloud).bindEIP,
	"UnBindEIP":                   (*Cloud).unbindEIP,
	"ModifyEIPBandwidth":          (*Cloud).resizeEIP,
	"SetEIPPayMode":               (*Cloud).setEIPPayMode,
	"UpdateEIPAttribute":          (*Cloud).markEIP,
	"ReleaseEIP":                  (*Cloud).releaseEIP,
	"GrantFirewall":               (*Cloud).grantFirewall,
	"DescribeUHostInstance":       (*Cloud).describeHosts,
}

// act runs one call. Actions check before they change anything, and refuse by
// way of check, which unwinds to here.
func (c *Cloud) act(call Call) (r reply) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case *reply:
			r = *v
		default:
			panic(v)
		}
	}()
	action, ok := actions[call.Action]
	check(ok, 161, "no such action")
	return action(c, params{call.Params})
}

func fail(code int, message string) *reply { return &reply{RetCode: code, Message: message} }

func check(ok bool, code int, message string) {
	if !ok {
		panic(fail(code, message))
	}
}

type params struct{ url.Values }

func (p params) need(name string) string {
	check(p.Get(name) != "", codeBadParam, "missing "+name)
	return p.Get(name)
}

func (p params) text(name, fallback string) string {
	if p.Has(name) {
		return p.Get(name)
	}
	return fallback
}

// choice is strict about case. The first choice is the default.
func (p params) choice(name string, choices ...string) string {
	value := p.text(name, choices[0])
	check(slices.Contains(choices, value), codeBadParam, "bad "+name+" "+value)
	return value
}

func (p params) number(name string, fallback int) int {
	n, err := strconv.Atoi(p.text(name, strconv.Itoa(fallback)))
	check(err == nil, codeBadParam, "bad "+name)
	return n
}

func (p params) port(name string) int {
	n := p.number(name, 80)
	check(n >= 1 && n <= 65535, 4550, "port out of range")
	return n
}

func (p params) name(name, fallback string) string {
	value := p.text(name, fallback)
	check(len(value) <= 50, 4114, "name too long")
	check(!strings.ContainsFunc(value, func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.", r)
	}), 4997, "illegal character")
	return value
}

func (p params) list(name string) (items []string) {
	for i := 0; p.Has(fmt.Sprintf("%s.%d", name, i)); i++ {
		items = append(items, p.Get(fmt.Sprintf("%s.%d", name, i)))
	}
	return items
}

// matches reports whether a filter is absent or has this value.
func (p params) matches(name, value string) bool {
	return p.text(name, value) == value && (len(p.list(name)) == 0 || slices.Contains(p.list(name), value))
}

// page returns the asked part of items, newest first, as views.
func page[T, V any](c *Cloud, p params, defaultLimit int, items []T, view func(T) V) (views []V) {
	offset, limit := p.number("Offset", 0), min(p.number("Limit", defaultLimit), c.PageLimit)
	check(offset >= 0 && limit > 0, codeBadParam, "bad page")
	for i := offset; i < min(offset+limit, len(items)); i++ {
		views = append(views, view(items[len(items)-1-i]))
	}
	return views
}
