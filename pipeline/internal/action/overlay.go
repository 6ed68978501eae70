package action

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// ShowChannels lists an ESXi host's hyperbus connections.
const ShowChannels = "nsxcli -c get hyperbus connection info"

// ChannelBroken reports whether one of them is down.
func ChannelBroken(ctx context.Context, s *access.Systems, host string) (bool, error) {
	channels, err := s.Run(ctx, host, ShowChannels)
	return strings.Contains(channels, "COMMUNICATION_ERROR"), err
}

// RestartCfgAgent opens an ESXi host's hyperbus channels again.
type RestartCfgAgent struct {
	disruptive
	Host string `json:"host"`
}

const restartCfgAgent = "/etc/init.d/nsx-cfgagent restart"

func (a RestartCfgAgent) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	return ChannelBroken(ctx, s, a.Host)
}

func (a RestartCfgAgent) Do(ctx context.Context, s *access.Systems, _ Save) error {
	_, err := s.Run(ctx, a.Host, restartCfgAgent)
	return err
}

func (a RestartCfgAgent) Met(ctx context.Context, s *access.Systems) error {
	broken, err := ChannelBroken(ctx, s, a.Host)
	if !broken {
		return err
	}
	return errors.New("a hyperbus connection still has COMMUNICATION_ERROR")
}

func (a RestartCfgAgent) Commands(s *access.Systems) []string {
	return []string{s.Remote(a.Host, restartCfgAgent)}
}

// SetMTU raises an uplink profile's MTU.
type SetMTU struct {
	disruptive
	Profile string `json:"profile"`
	To      int    `json:"to"`
}

func (a SetMTU) path() string { return "host-switch-profiles/" + url.PathEscape(a.Profile) }

func (a SetMTU) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	nsx, err := s.NSXClient()
	if err != nil {
		return false, err
	}
	profile, err := nsxclient.Get[struct{ MTU int }](ctx, nsx, a.path())
	if err != nil {
		return false, err
	}
	return profile.MTU != 0 && profile.MTU < a.To, nil
}

// Do sends back every field as it came, because PUT replaces the whole object.
// The profile's _revision makes NSX refuse the request if somebody else was first.
func (a SetMTU) Do(ctx context.Context, s *access.Systems, save Save) error {
	nsx, err := s.NSXClient()
	if err != nil {
		return err
	}
	before, err := nsx.Do(ctx, http.MethodGet, a.path(), nil)
	if err != nil {
		return err
	}
	profile := map[string]json.RawMessage{}
	if err := json.Unmarshal(before, &profile); err != nil || profile["mtu"] == nil {
		return fmt.Errorf("NSX's answer for profile %s is not an uplink profile", a.Profile)
	}
	if err := save("UplinkHostSwitchProfile/"+a.Profile+".json", bytes.NewReader(before)); err != nil {
		return err
	}
	profile["mtu"] = json.RawMessage(strconv.Itoa(a.To))
	body, err := json.Marshal(profile)
	if err != nil {
		return err
	}
	_, err = nsx.Do(ctx, http.MethodPut, a.path(), body)
	refusal, _ := errors.AsType[nsxclient.Refusal](err)
	if refusal.Status == http.StatusPreconditionFailed || refusal.Status == http.StatusConflict {
		return Changed("somebody else has just changed the profile")
	}
	return err
}

// Curl is the command that reads one of NSX's objects. It asks for the password.
func Curl(s *access.Systems, path string) string {
	nsx := cmp.Or(s.NSX, &format.Endpoint{})
	return text.Command("curl", "-u", nsx.Username, strings.TrimSuffix(nsx.URL, "/")+nsxclient.Path(path))
}

func (a SetMTU) Commands(s *access.Systems) []string {
	curl := Curl(s, a.path())
	return []string{
		fmt.Sprintf("%s | jq .mtu=%d >profile.json", curl, a.To),
		curl + " -X PUT -H 'Content-Type: application/json' -d @profile.json",
	}
}
