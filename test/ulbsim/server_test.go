package ulbsim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestSignatureVectors(t *testing.T) {
	manyIDs := "Action=RemoveTargets&LoadBalancerId=alb-1&ListenerId=als-1"
	for i := range 11 {
		manyIDs += fmt.Sprintf("&Ids.%d=t%d", i, i)
	}
	for query, want := range map[string]string{
		"Action=DescribeUHostInstance&Limit=10": "cba5cf5ec4d4233d206b1b54951e3787350a642f", // The vendor's.
		manyIDs:                                 "cf0c1f8a539185c38634cabf62fcb9f67add9764", // Ids.10 sorts before Ids.2.
	} {
		if got := Sign(form(t, query), PrivateKey); got != want {
			t.Errorf("%s: got %s, want %s", query, got, want)
		}
	}
}

func form(t *testing.T, query string) url.Values {
	params, err := url.ParseQuery(query)
	if err != nil {
		t.Fatal(err)
	}
	params.Set("PublicKey", PublicKey)
	params.Set("Region", Region)
	return params
}

// TestRules checks the refusals that a correct back end never meets, and so no other test does.
func TestRules(t *testing.T) {
	s := New(time.Now)
	s.Console(func(c *Cloud) {
		c.Hosts = []Host{{"uhost-1", "10.0.0.1"}}
		c.AddBalancer(Balancer{Kind: ULB4, Internal: true, Listeners: []*Listener{{Protocol: "TCP", Port: 80}}})
		for range 25 {
			c.AddEIP(EIP{})
		}
	})
	for _, c := range []struct {
		query, key  string
		code, items int
	}{
		{"Action=DescribeEIP", PrivateKey, 0, 20},
		{"Action=DescribeEIP&Offset=20", PrivateKey, 0, 5},
		{"Action=DescribeEIP", "wrong", 171, 0},
		{"Action=Dance", PrivateKey, 161, 0},
		{"Action=AllocateEIP&Bandwidth=2", PrivateKey, codeBadParam, 0},
		{"Action=CreateULB&ListenType=requestproxy", PrivateKey, codeBadParam, 0},
		{"Action=CreateULB&ULBName=" + strings.Repeat("x", 51), PrivateKey, 4114, 0},
		{"Action=CreateVServer&ULBId=ulb-1&ListenType=PacketsTransmit", PrivateKey, 4144, 0},
		{"Action=AllocateBackend&ULBId=ulb-1&VServerId=listener-2&ResourceType=UHost&ResourceId=uhost-1&Port=30080", PrivateKey, 4118, 0},
	} {
		params := form(t, c.query+"&ProjectId="+Project)
		params.Set("Signature", Sign(params, c.key))
		req, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(params.Encode())), httptest.NewRecorder()
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		s.ServeHTTP(w, req)
		var got reply
		if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil || got.RetCode != c.code || len(got.EIPSet) != c.items {
			t.Errorf("%s: got %s (%v), want code %d and %d items", c.query, w.Body, err, c.code, c.items)
		}
	}
}
