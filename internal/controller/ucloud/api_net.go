package ucloud

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ucloud/ucloud-sdk-go/services/uhost"
	"github.com/ucloud/ucloud-sdk-go/services/unet"

	"purelb/internal/base"
)

// boundType is the resource type of a load balancer in calls about EIPs and firewalls.
const boundType = "ulb"

// eip is a public address as the cloud reports it.
type eip struct {
	id string
	cloudMarks
	eipSpec
	addr    netip.Addr
	status  string
	boundTo string
	created time.Time
}

func (e *eip) free() bool { return e.boundTo == "" && e.status == "free" }

// eips returns the EIP with this ID, or all if id is empty, oldest first.
func (c *cloud) eips(ctx context.Context, id string) ([]*eip, error) {
	all, err := listAll("DescribeEIP", (*eip).resourceID, func(action string, offset int) ([]*eip, int, error) {
		var resp unet.DescribeEIPResponse
		err := c.call(ctx, action, &unet.DescribeEIPRequest{EIPIds: []string{id}, Offset: &offset, Limit: new(pageSize)}, &resp)
		return base.Map(resp.EIPSet, fromEIP), resp.TotalCount, err
	})
	slices.SortStableFunc(all, func(a, b *eip) int { return a.created.Compare(b.created) })
	return all, err
}

func fromEIP(s unet.UnetEIPSet) *eip {
	e := &eip{
		id: s.EIPId, cloudMarks: cloudMarks{s.Name, s.Remark}, status: s.Status, boundTo: s.Resource.ResourceID, created: time.Unix(int64(s.CreateTime), 0),
		eipSpec: eipSpec{payMode: s.PayMode, share: s.ShareBandwidthSet.ShareBandwidthId, chargeType: s.ChargeType, bandwidth: s.Bandwidth},
	}
	if len(s.EIPAddr) > 0 {
		e.addr, _ = ipv4(s.EIPAddr[0].IP)
		e.operator = s.EIPAddr[0].OperatorName
	}
	return e
}

func (c *cloud) eip(ctx context.Context, id string) (*eip, error) {
	return lookUp(ctx, c.eips, id)
}

func (c *cloud) allocateEIP(ctx context.Context, m cloudMarks, s eipSpec) (string, error) {
	var resp unet.AllocateEIPResponse
	err := c.call(ctx, "AllocateEIP", &unet.AllocateEIPRequest{
		Name: &m.name, Remark: &m.remark, OperatorName: &s.operator, Bandwidth: &s.bandwidth,
		PayMode: &s.payMode, ChargeType: &s.chargeType, Quantity: nonZero(s.quantity), ShareBandwidthId: &s.share,
	}, &resp)
	var id string
	if len(resp.EIPSet) > 0 {
		id = resp.EIPSet[0].EIPId
	}
	return createdID("AllocateEIP", id, err)
}

func (c *cloud) bindEIP(ctx context.Context, id, lb string) error {
	return c.write(ctx, "BindEIP", &unet.BindEIPRequest{EIPId: &id, ResourceType: new(boundType), ResourceId: &lb})
}

func (c *cloud) unbindEIP(ctx context.Context, id, lb string) error {
	return c.write(ctx, "UnBindEIP", &unet.UnBindEIPRequest{EIPId: &id, ResourceType: new(boundType), ResourceId: &lb})
}

func (c *cloud) releaseEIP(ctx context.Context, id string) error {
	return c.write(ctx, "ReleaseEIP", &unet.ReleaseEIPRequest{EIPId: &id})
}

func (c *cloud) markEIP(ctx context.Context, id string, m cloudMarks) error {
	return c.write(ctx, "UpdateEIPAttribute", &unet.UpdateEIPAttributeRequest{EIPId: &id, Name: &m.name, Remark: &m.remark})
}

func (c *cloud) resizeEIP(ctx context.Context, id string, mbps int) error {
	return c.write(ctx, "ModifyEIPBandwidth", &unet.ModifyEIPBandwidthRequest{EIPId: &id, Bandwidth: &mbps})
}

func (c *cloud) setEIPPayMode(ctx context.Context, id, mode string, mbps int) error {
	return c.write(ctx, "SetEIPPayMode", &unet.SetEIPPayModeRequest{EIPId: &id, PayMode: &mode, Bandwidth: &mbps})
}

func (c *cloud) grantFirewall(ctx context.Context, firewall, lb string) error {
	return c.write(ctx, "GrantFirewall", &unet.GrantFirewallRequest{FWId: &firewall, ResourceType: new(boundType), ResourceId: &lb})
}

// hostsByAddress maps the private addresses of the VPC's virtual machines to their IDs.
func (c *cloud) hostsByAddress(ctx context.Context) (map[netip.Addr]string, error) {
	hosts, err := listAll("DescribeUHostInstance", func(h uhost.UHostInstanceSet) string { return h.UHostId }, func(action string, offset int) ([]uhost.UHostInstanceSet, int, error) {
		var resp uhost.DescribeUHostInstanceResponse
		err := c.call(ctx, action, &uhost.DescribeUHostInstanceRequest{VPCId: &c.vpc, Offset: &offset, Limit: new(pageSize)}, &resp)
		return resp.UHostSet, resp.TotalCount, err
	})
	ids := map[netip.Addr]string{}
	for i := range hosts {
		for _, ip := range hosts[i].IPSet {
			if addr, ok := ipv4(ip.IP); ok && ip.Type == "Private" {
				ids[addr] = hosts[i].UHostId
			}
		}
	}
	return ids, err
}
