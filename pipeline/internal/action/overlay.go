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

func (a RestartCfgAgent) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	broken, err := ChannelBroken(ctx, s, a.Host)
	return onlyIf(broken, onHost(ctx, s, a.Host, restartCfgAgent)), err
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

// Prepare keeps every field as it came, because PUT replaces the whole object.
// The profile's _revision makes NSX refuse the request if somebody else was first.
func (a SetMTU) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	nsx, err := s.NSXClient()
	if err != nil {
		return nil, err
	}
	before, err := nsx.Do(ctx, http.MethodGet, a.path(), nil)
	if err != nil {
		return nil, err
	}
	var profile map[string]json.RawMessage
	var now struct{ MTU int }
	if err := errors.Join(json.Unmarshal(before, &profile), json.Unmarshal(before, &now)); err != nil {
		return nil, fmt.Errorf("NSX's answer for profile %s is not an uplink profile: %w", a.Profile, err)
	}
	if now.MTU == 0 || now.MTU >= a.To {
		return nil, nil
	}
	profile["mtu"] = json.RawMessage(strconv.Itoa(a.To))
	body, err := json.Marshal(profile)
	return func(save Save) error {
		if err := save("UplinkHostSwitchProfile/"+a.Profile+".json", bytes.NewReader(before)); err != nil {
			return err
		}
		_, err := nsx.Do(ctx, http.MethodPut, a.path(), body)
		refusal, _ := errors.AsType[nsxclient.Refusal](err)
		if refusal.Status == http.StatusPreconditionFailed || refusal.Status == http.StatusConflict {
			return Changed("somebody else has just changed the profile")
		}
		return err
	}, err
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
