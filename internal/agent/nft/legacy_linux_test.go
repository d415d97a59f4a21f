package nft

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
)

// unprivileged is a machine's files as a user other than root sees them.
type unprivileged struct{ files fs.FS }

func (u unprivileged) Open(name string) (fs.File, error) {
	if strings.HasPrefix(name, "proc/net/") {
		return nil, fs.ErrPermission
	}
	return u.files.Open(name)
}

func TestLegacyIPTablesIsFoundWithoutRoot(t *testing.T) {
	inUse := fstest.MapFS{"proc/net/ip_tables_names": {Data: []byte("filter\nnat\n")}, "sys/module/iptable_nat/refcnt": {}}
	for name, c := range map[string]struct {
		root fs.FS
		want bool
	}{
		"in use":               {inUse, true},
		"in use, without root": {unprivileged{inUse}, true},
		"unused":               {fstest.MapFS{"sys/module/iptable_nat/refcnt": {}}, false},
		"unused, without root": {unprivileged{fstest.MapFS{}}, false},
	} {
		if got := families[0].hasLegacyNAT(c.root); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestOnlyKubeProxysLegacyRulesCountAsIts(t *testing.T) {
	defer run(t, "iptables-legacy", "--table=nat", "--delete-chain")
	for _, chain := range []string{"DOCKER", kubeProxyChain} {
		run(t, "iptables-legacy", "--table=nat", "--new", chain)
		if got := ProxyUsesLegacy(); got != (chain == kubeProxyChain) {
			t.Errorf("with the chain %s, got %t", chain, got)
		}
	}
}
